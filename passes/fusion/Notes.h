// What fusion can say about a kernel, for `tenweld explain`. A note lives in the launch's location,
// so it lasts through the passes that rebuild or merge launches.

#pragma once

#include "ir/dialect/Dialect.h"

namespace tw::fusion {

struct Note {
  /// The writing and reading of the tensors that the kernel computes and does not store.
  Expr savedBytes;
  /// Why the kernel's last op is not computed by those that use it. Empty if none does.
  StringRef obstacle;
  /// That op's.
  Location location;
};

Location withNote(Location location, const Note &note);

/// One for each of the kernels that were merged into the launch, if notes were taken.
SmallVector<Note, 1> notesOf(LaunchOp launch);

} // namespace tw::fusion
