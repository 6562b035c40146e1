// Builds a `tw.apply` from ordinary operations on scalars. Those are built in the graph, on
// stand-ins for the function's arguments, and `applyAtEachPosition` then copies them into a body.
// So there is no scope to open or close, and a function may use any value of the graph.

#pragma once

#include "ir/frontend/builder/GraphBuilder.h"

namespace tw {

/// A scalar that stands for an argument of a function, or for what a loop in one carries.
Value standIn(GraphBuilder &graph, DType dtype);

/// One of two lists of scalars, which have the same types. What only one of them needs runs only
/// if it is chosen.
Expected<SmallVector<Value>> scalarBranch(GraphBuilder &graph, Value condition,
                                          ArrayRef<Value> ifTrue, ArrayRef<Value> ifFalse);

/// The stand-ins `carried` start as `initial`, and become `next` for as long as `condition` holds.
/// It gives their last values.
Expected<SmallVector<Value>> scalarLoop(GraphBuilder &graph, ArrayRef<Value> carried,
                                        ArrayRef<Value> initial, Value condition,
                                        ArrayRef<Value> next);

/// The scalar `result` at each position, where the stand-ins `parameters` are the elements of
/// `operands`.
Expected<Value> applyAtEachPosition(GraphBuilder &graph, ArrayRef<Value> parameters,
                                    ArrayRef<Value> operands, Value result);

/// True of the ops that the first three functions add. A finished graph must need none of them.
inline bool isDraft(Operation *op) { return isa<mlir::UnrealizedConversionCastOp>(op); }

} // namespace tw
