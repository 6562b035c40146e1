// How attention addresses its queries, keys and values. Schedules and generators all ask here.

#pragma once

#include "ir/analysis/KernelStructure.h"

namespace tw {

struct AttentionLayout : Attention {
  /// What one head reads of an operand: a row for each query or key, which runs along `inner`.
  struct Matrix {
    Value value;
    IndexSet rows;
    unsigned inner;
  };

  AttentionLayout(const KernelStructure &structure, const Attention &attention)
      : Attention(attention), structure(&structure) {}

  /// The indices that select a head's matrices.
  IndexSet heads() const { return batch - queries.rows; }
  /// The indices of the queries that share their keys and values: `query`, and any group of heads.
  IndexSet groupedRows() const {
    return (batch | queries.rows) - structure->indicesOf(k) - structure->indicesOf(v);
  }

  Expr headCount() const { return structure->space.volume(heads()); }
  /// The numbers of queries and keys in each head.
  Expr queryCount() const { return structure->space.volume(queries.rows); }
  Expr keyCount() const { return structure->space.volume(keys.rows); }
  /// The stores of the epilogue.
  const Part &part() const { return structure->parts.front(); }

  const KernelStructure *structure;
  Matrix queries{q, query ? IndexSet::of(*query) : IndexSet(), depth};
  Matrix keys{k, IndexSet::of(key), depth}, values{v, IndexSet::of(key), column};
};

} // namespace tw
