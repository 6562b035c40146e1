// What passes need to know about a graph's loops, and about values that share their memory.

#pragma once

#include "ir/Dialect.h"

namespace tw {

/// The lists of ops that a pass treats alike: the body of each loop, and then the graph's own. Each
/// has arguments that it knows nothing about, and a terminator that takes its results.
SmallVector<mlir::Block *> bodiesOf(GraphOp graph);
/// The same for a module, which may have no graph.
SmallVector<mlir::Block *> bodiesOf(ModuleOp module);

/// What a kernel may name: the graph's dimensions, and then its loops' counters.
SmallVector<std::string> kernelSymbolsOf(GraphOp graph);

/// The values of `expr` at the first and the last step of the loop around `op`, between which all
/// its others lie. Outside a loop that is `expr` alone. Empty if it does not move steadily.
Shape extremesOf(const Expr &expr, Operation *op);
/// How often `op` runs in one call.
Expr timesRun(Operation *op);

/// After fusion, the value in whose memory `value` lives. It looks through reshapes, through a
/// launch's `into`, and from a loop's arguments and results to its operands.
Value storageOf(Value value);
/// After fusion, the storage of each carried value that has elements and is not updated in place,
/// and that of its successor. The two change places after each step.
SmallVector<std::pair<Value, Value>> swapsOf(LoopOp loop);

} // namespace tw
