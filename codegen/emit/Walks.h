// Scatters and scans on any target. A generator shares out the rows, and these take their steps.

#pragma once

#include "codegen/emit/Point.h"
#include "ir/analysis/Walk.h"

namespace tw::emit {

/// Some steps of one row's walk, or of one vector of rows.
struct Stretch {
  /// Has the row's indices bound.
  Point row;
  Val begin, end;
};

/// At each step, applies the update and does `walk.stores`.
void emitUpdates(const Walk &walk, const Stretch &stretch);

/// At each step, folds in one more element and does `walk.stores`.
void emitPrefix(const Walk &walk, const Stretch &stretch, const Expr &mostSteps);

} // namespace tw::emit
