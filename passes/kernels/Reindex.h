// Changes of variable in a kernel's loop indices.

#pragma once

#include "ir/dialect/Dialect.h"
#include "ir/expr/IndexSpace.h"

namespace tw {

/// Replaces each old index `d<n>` by `values[n]`, an expression in the indices of `space`.
struct Reindexing {
  Expr apply(const Expr &expr) const { return space.simplify(expr.withIndices(values)); }
  /// The new indices that stand for `indices`.
  IndexSet apply(IndexSet indices) const;
  /// Rewrites one op of a kernel's body.
  void apply(Operation *op) const;

  IndexSpace space;
  Shape values;
};

/// Applies `change` to a whole kernel.
void reindex(KernelOp kernel, const Reindexing &change);

/// If one of `exprs` divides an index by a factor of its extent, as `d0 floordiv 32` does, splits
/// that index in two so that the division goes away.
std::optional<Reindexing> splitDividedIndex(const IndexSpace &space, ArrayRef<Expr> exprs);

/// Does so for all that a kernel divides.
void splitDividedIndices(KernelOp kernel);

/// Gives a kernel the fewest indices that need no division: splits what is divided, and joins
/// indices that always move as one. Equal computations then have equal bodies.
void normalizeIndices(KernelOp kernel);

/// Undoes the join of a norm's indices, for a generator that takes a row as several runs. It does
/// not where they would be shorter than `shortestRun`.
void splitRowIntoRuns(KernelOp kernel, int64_t shortestRun);

} // namespace tw
