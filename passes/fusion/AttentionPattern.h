// Finds attention by its structure: a product, any maps, a softmax, and a second product.

#pragma once

#include "ir/dialect/Dialect.h"

namespace tw::fusion {

struct AttentionPattern {
  /// `result` is the second product. Nothing between the products may have another user, since it
  /// will never be stored.
  static std::optional<AttentionPattern> match(MatmulOp result);

  /// The softmax's result, after any NaN guard and casts, and its operand.
  Value weights, scores;
  bool nanToZero = false;
  /// The first product, and the maps and reshapes between the two that are not part of the softmax.
  SmallVector<Operation *> chain;
};

} // namespace tw::fusion
