// A tensor of a graph that is computed from bytes as `(codes - zero) * scale`.

#pragma once

#include "passes/simplify/Rewriter.h"

namespace tw {

/// The bytes of type `dtype` that the i32 `wide` is cast from, or null. The importer folds the cast
/// of a small constant, so a constant whose numbers all fit counts too.
Value bytesBehind(Value wide, DType dtype, Rewriter &rewriter, int viewsLeft = 4);

struct Dequantized {
  /// Looks through views and through padding with zeros, and writes the same ops on the codes.
  static std::optional<Dequantized> match(Value value, Rewriter &rewriter);

  /// `codes - zero`, in i32.
  Value centered(Rewriter &rewriter) const;
  /// The same numbers, from bytes of type `dtype`. A zero point that is 0 is left out.
  Dequantized as(DType dtype, Rewriter &rewriter) const;

  /// The codes have the tensor's shape, and the others broadcast to it. Each of those is null if it
  /// is absent, and is a scalar if it has one element. `zero` has the codes' type; `scale` is f32.
  Value codes, zero, scale;
  /// False if the graph rounds more often than the formula does.
  bool isExact = true;
};

} // namespace tw
