// The steps of attention on `[..., heads, length, size]`: a product, masks, and after a softmax a
// second product. That is the form that fusion makes one kernel of.

#pragma once

#include "ir/frontend/builder/Formula.h"

namespace tw {

/// From `[batch, length, heads * size]` to `[batch, heads, length, size]`, and back.
Expected<Value> splitHeads(GraphBuilder &graph, Value x, int64_t heads);
Formula joinHeads(const Formula &heads);

/// `queries` over the root of their last axis's size.
Expected<Value> scaleByHeadSize(GraphBuilder &graph, Value queries);

/// In these two products, several heads on the left may share one on the right.
Formula scoresOf(const Formula &queries, const Formula &keys);
Formula weigh(const Formula &weights, const Formula &values);

/// `scores`, squeezed between `-cap` and `cap` if that is positive. This comes before the masks, so
/// that it cannot bring a hidden key back.
Formula softCapped(const Formula &scores, double cap);

/// What the masks add to the scores.
class ScoreMasks {
public:
  ScoreMasks(GraphBuilder &graph, TensorType scores)
      : graph(graph), shape(scores.getShape()), dtype(scores.getDtype()) {}

  /// The positions of the keys and of the queries, in shapes that broadcast to the scores.
  Formula keyPositions() const { return positions(graph, shape.back()); }
  Formula queryPositions() const { return positions(graph, shape.drop_back().back(), 1); }

  /// A mask of floats, or of bool that is true where a key is seen, as what it adds.
  Formula asBias(const Formula &mask) const;
  void add(const Formula &bias);
  void hideUnless(const Formula &isVisible, bool mayHideRows);

  /// Each mask is added separately, so that a kernel can skip the blocks that a causal mask hides.
  Formula addTo(Formula scores) const;
  /// `rows` with zeros for each query that sees no key. The masks tell which these are; a test of
  /// the softmax for NaN would lose a NaN in the inputs.
  Formula zeroMaskedRows(const Formula &rows) const;

private:
  GraphBuilder &graph;
  ArrayRef<Expr> shape;
  DType dtype;
  SmallVector<Formula> terms;
  bool mayHaveMaskedRows = false;
};

} // namespace tw
