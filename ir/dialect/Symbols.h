// The named dimensions that an op mentions.

#pragma once

#include "ir/dialect/Dialect.h"

namespace tw {

void forEachSymbol(ArrayRef<Expr> exprs, llvm::function_ref<void(StringRef)> visit);

/// Those of its results.
Shape exprsInTypes(Operation *op);
Shape exprsInAttributes(Operation *op);
/// True if one of either has the symbol `name`, or without a name, any symbol.
bool usesSymbol(Operation *op, std::optional<StringRef> name = std::nullopt);

/// True if `expr` has a symbol that is no dimension of the graph's inputs, and so changes while a
/// call runs.
bool changesInCall(const Expr &expr, GraphOp graph);

/// Reports the first use of a dimension, in the graph or in a kernel, where it is not known.
LogicalResult verifySymbols(GraphOp graph);

/// The value of `expr` where every dimension is `size`.
int64_t valueAtSize(const Expr &expr, int64_t size);

} // namespace tw
