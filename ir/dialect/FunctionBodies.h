// What passes and generators need to know about the body of a `tw.apply`.

#pragma once

#include "ir/dialect/Dialect.h"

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

/// What a run reports when the divisor of `division` is zero. That is the one way for a map to
/// fail, so a check is a division by its condition, and says in a `tw.cause` what it demands.
StringRef causeOf(Operation *division);
void setCause(MapOp division, StringRef cause);

/// A cast between f32 and a 16-bit float that the model did not ask for: it is there because an
/// operator computes in f32. It rounds no more than any other map, so a kernel may leave it out.
bool isImplicitCast(Operation *op);
void setImplicitCast(MapOp cast, bool isImplicit);

/// A map of f32 that the model declares in 16 bits, and that needs only about 16 correct bits.
bool isCoarse(MapOp map);
void markCoarse(MapOp map);

/// A copy of `op`, with its attributes and any body, that has the given result type and operands.
Value cloneOnto(OpBuilder &builder, Operation *op, TensorType type, mlir::ValueRange operands);

/// Gives `to`, which has no body yet, a copy of `function` whose ops all have the location of `to`.
void copyFunction(mlir::Region &function, ApplyOp to);

} // namespace tw
