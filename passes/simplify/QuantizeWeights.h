// Quantises a matmul's constant matrix, for `--precision int8` and `int4`.

#pragma once

#include "ir/dialect/Dialect.h"

namespace tw {

/// A whole weight of f32, f16 or bf16 that a matmul reads as its right operand.
struct ConstantMatrix {
  /// Looks behind the views of `rhs`. A matrix too small to gain from quantising gives nothing.
  static std::optional<ConstantMatrix> behind(Value rhs);

  WeightOp weight;
  int64_t depth, columns;
  /// True if the weight is stored as `[columns, depth]`.
  bool isTransposed;
};

/// Each column is cut into blocks along the depth, and each block gets a scale.
struct WeightEncoding {
  /// 8 gives i8 from -127 to 127, with no zero point. 4 gives u8 from 0 to 15 with a zero point,
  /// and searches for the scale with the least squared error.
  int64_t bits;
  /// The matrix's depth gives one scale for each column. With 4 bits it must be even.
  int64_t blockSize;
  DType scaleType = DType::F32;
  /// What each row is multiplied by first, unless this is empty.
  ArrayRef<float> rowGains;
};

/// The matrix's transpose is `(codes - zeros) * scales`, with the last two axes joined and cut to
/// the depth.
struct QuantizedMatrix {
  /// `[columns, blocks, blockSize]`
  Value codes;
  /// `[columns, blocks, 1]`. With 8 bits, `zeros` is null.
  Value scales, zeros;
};

/// Creates the new weights at the builder's place. It gives nothing for a matrix with an element
/// that is not finite, or is huge. The bytes are kept with the old weight's, so a second call costs
/// nothing.
Expected<std::optional<QuantizedMatrix>> quantize(OpBuilder &builder, ConstantMatrix matrix,
                                                  WeightEncoding encoding);

/// Does the arithmetic of those calls of `quantize` in advance, on all cores.
void quantizeAhead(ArrayRef<std::pair<ConstantMatrix, WeightEncoding>> matrices);

} // namespace tw
