// The named dimensions that an op mentions.

#pragma once

#include "ir/dialect/Dialect.h"

namespace tw {

/// Those of its results.
Shape exprsInTypes(Operation *op);
Shape exprsInAttributes(Operation *op);
/// True if one of either has the symbol `name`, or without a name, any symbol.
bool usesSymbol(Operation *op, std::optional<StringRef> name = std::nullopt);

/// True if `expr` has a symbol that is no dimension of the graph's inputs, and so counts the steps
/// of a loop.
bool namesCounter(const Expr &expr, GraphOp graph);

} // namespace tw
