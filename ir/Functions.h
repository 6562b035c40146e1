// What passes and generators need to know about the body of a `tw.apply`.

#pragma once

#include "ir/Dialect.h"

namespace tw {

/// True of the ops that give each element of their result from the same element of each operand.
inline bool isElementwise(Operation *op) { return isa<MapOp, ApplyOp>(op); }

/// True if `op` is or holds a loop or a division that can fail. Such an op must not run on numbers
/// that the program never gave it, such as the zeros that fill up a tile.
bool isPartial(Operation *op);
inline bool isPartialFunction(Value value) {
  auto op = value.getDefiningOp<ApplyOp>();
  return op && isPartial(op);
}

/// Gives `to`, which has no body yet, a copy of `function` that is all of its own node.
void copyFunction(mlir::Region &function, ApplyOp to);

} // namespace tw
