// The body of a loop or a branch is built with free use of the values around it, and then closed.

#pragma once

#include "ir/dialect/Dialect.h"

namespace tw {

/// Makes the `bodies` of one op use nothing but their arguments. Each value from outside is
/// appended to `operands`, and becomes an argument of every body.
void closeBodies(ArrayRef<mlir::Block *> bodies, SmallVector<Value> &operands);

/// Gives each body in `graph` its own copies of the constants and views that it takes as operands.
/// This must wait until the graph is complete, since no gradient reaches a value through its copy.
void copyIntoBodies(GraphOp graph);

} // namespace tw
