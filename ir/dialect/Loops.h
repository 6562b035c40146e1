// What passes need to know about a graph's loops.

#pragma once

#include "ir/dialect/Dialect.h"

namespace tw {

/// The lists of ops that a pass treats alike: the bodies of loops and branches, inner ones first,
/// and then the graph's own. Each has arguments that it knows nothing about, and a terminator that
/// takes its results.
SmallVector<mlir::Block *> bodiesOf(GraphOp graph);
/// The same for a module, which may have no graph.
SmallVector<mlir::Block *> bodiesOf(ModuleOp module);

/// What a kernel may name: the graph's dimensions, and then those of its steps, its loops' counters
/// and its launches' parameters.
SmallVector<std::string> kernelSymbolsOf(GraphOp graph);

/// The values of `expr` at the first and the last step of the loop around `op`, between which all
/// its others lie. Outside a loop that is `expr` alone. Empty if it does not move steadily.
Shape extremesOf(const Expr &expr, Operation *op);
/// How often `op` runs each time that the body around its `tw.loop` does.
Expr timesRun(Operation *op);

} // namespace tw
