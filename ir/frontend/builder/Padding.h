// Padding that repeats the tensor's own elements.

#pragma once

#include "ir/frontend/builder/Formula.h"

namespace tw {

/// How `a b c` goes on to the right.
enum class Border : uint8_t {
  /// `c c c`
  Edge,
  /// `b a b`
  Reflect,
  /// `c b a`
  Mirror,
  /// `a b c`
  Wrap,
};

/// The element that an axis of `size` repeats at the i64 `position`, which may lie outside it.
Formula sourceOf(const Formula &position, const Expr &size, Border border);

/// Adds `before` and `after` elements to each axis. A negative number first takes elements away.
Expected<Value> padFromBorder(GraphBuilder &graph, Value input, Border border,
                              ArrayRef<Expr> before, ArrayRef<Expr> after);

} // namespace tw
