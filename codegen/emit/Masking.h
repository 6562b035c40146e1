// Finds the keys that attention's mask hides, without computing their scores.

#pragma once

#include "codegen/emit/Point.h"

namespace tw::emit {

/// The formula between the product and the softmax is monotonic in the product wherever it is a
/// chain of scales, biases, caps and selections. Its values for the two extreme products then
/// bound the score, whatever form the mask has: causal, sliding, padded or stored.
class ScoreRange {
public:
  /// Nothing unless the formula is such a chain, and varies with the key in some other way too.
  static std::optional<ScoreRange> of(const Frame &frame, const Attention &attention);

  /// At a point that binds the batch, the query and the key.
  Val lowest(const Point &point) const;
  /// True where the weight is zero in a row whose largest score is at least `largest`.
  Val isHidden(const Point &point, Val largest) const;

private:
  ScoreRange(const Frame &frame, Value product, Value score)
      : frame(&frame), product(product), score(score) {}
  std::pair<Val, Val> extremes(Point point) const;

  const Frame *frame;
  Value product, score;
};

} // namespace tw::emit
