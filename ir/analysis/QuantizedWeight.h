// Operands of a product that are stored as small integers, with a scale for each block of them.
//
//   %0 = tw.field %in1[576 * d1 + 32 * d2 + d3] bits 4 : u8      the codes
//   %1 = tw.map cast %0 : u8 -> i32
//   %2 = tw.constant i32 = 8                                     the zero point
//   %3 = tw.map sub %1, %2 : i32
//   %4 = tw.map cast %3 : i32 -> f32
//   %5 = tw.load %in2[18 * d1 + d2] : f32                        the scale
//   %6 = tw.map mul %4, %5 : f32
//   %7 = tw.dot %x, %6 over [2, 3] : f32
//
// The depth may be several indices, as here. A position along it counts them in row-major order.

#pragma once

#include "ir/analysis/KernelStructure.h"

namespace tw {

/// A load or a field of a product's right operand, as matrices with constant sizes and strides.
/// codegen/executable/WeightLayout.h makes a packed layout of it.
struct WeightView {
  struct Axis {
    int64_t size;
    /// In elements of `bits` bits. It is zero along an axis that the element does not vary with.
    int64_t stride;
  };

  /// Nothing unless `element` is a load or a field whose offset is such a view.
  static std::optional<WeightView> of(const KernelStructure &structure, const Product &product,
                                      Value element);

  Value element;
  /// The position of the kernel's argument.
  unsigned input;
  int64_t bits;
  int64_t offset;
  /// Outermost first.
  SmallVector<Axis, 1> batch;
  /// Codes have a row for each position along the depth, and scales have one for each block.
  Axis k, n;
  /// Which matrix and which row the element lies in, in the kernel's indices.
  Expr matrix, row;
};

/// The bits that packing moves at a time: the largest power of two that divides an element's. An
/// integer of 6 bits is three such pieces, the lowest first.
inline int64_t pieceBitsOf(const WeightView &view) { return view.bits & -view.bits; }

/// True unless an element is several pieces, and the elements of a column are not contiguous.
inline bool canPack(const WeightView &view) {
  return pieceBitsOf(view) == view.bits || view.k.stride == 1;
}

/// An f32 operand that is `(codes - zero) * scale + offset`, where only the codes vary within a
/// block of the depth. The other three are the *parameters*, and each may be any formula.
struct QuantizedOperand {
  /// `operand` is the product's `lhs` or `rhs`. The depth must be a constant.
  static std::optional<QuantizedOperand> match(const KernelStructure &structure,
                                               const Product &product, Value operand);

  bool isSigned() const { return dtypeOf(codes) == DType::I8; }
  /// Those of `scale`, `zero` and `offset` that are there.
  SmallVector<Value, 3> parameters() const;
  /// The zero point if it is one whole number for all blocks, which is 0 where there is none.
  std::optional<int64_t> constantZero() const;

  /// An i8 or a u8.
  Value codes;
  /// Null, an integer or an f32.
  Value zero;
  /// False if the zero point is a float that may lie between two codes. Otherwise it is in the
  /// range of the codes' type.
  bool hasWholeZero = true;
  /// Each is an f32, and `offset` may be null.
  Value scale, offset;
  bool subtractsOffset = false;
  /// The 16-bit type that the whole formula is rounded to before the product, or else f32.
  DType roundedTo = DType::F32;
  int64_t depth;
  /// More than 1. It equals `depth` for a scale by channel or by tensor. The last block is short
  /// where this does not divide `depth`.
  int64_t blockSize;
};

/// A right operand of that kind whose codes are one load or field, which can be packed before the
/// kernel runs if each launch passes a constant for it.
struct QuantizedWeight : QuantizedOperand {
  static std::optional<QuantizedWeight> match(const KernelStructure &structure,
                                              const Product &product);

  /// From 1 to 8.
  int64_t bits() const { return view.bits; }
  /// The kernel's arguments that the views read.
  SmallVector<unsigned> inputs() const;

  /// Of the codes. Its rows are the positions along the depth.
  WeightView view;
  /// Of each load and field in the parameters that has one. The others are read where they are.
  SmallVector<WeightView, 2> parameterViews;
};

/// The position along the product's depth, in the kernel's indices.
Expr depthPosition(const KernelStructure &structure, const Product &product);

} // namespace tw
