// Random numbers, as a function of a key and each element's position. They fuse like any map.

#pragma once

#include "ir/frontend/builder/Formula.h"

namespace tw {

/// 64 random bits for each element of a tensor.
class RandomBits {
public:
  /// `key` is from `GraphBuilder::draw`. Different `stream`s of one key are independent.
  RandomBits(GraphBuilder &graph, const Expr &key, uint64_t stream, ArrayRef<Expr> shape);

  /// Each uses all of an element's bits, so only one may be asked for. `dtype` is f32 or f64.
  /// From 0 up to 1, which is left out.
  Formula uniform(DType dtype) const;
  /// With a mean of 0 and a deviation of 1.
  Formula normal(DType dtype) const;

private:
  Formula bits;
};

} // namespace tw
