// ONNX's element types that are not a `DType`: integers of 2 and 4 bits, and floats of 4 to 8 bits.
// The graph holds such a tensor as its codes, one in each byte: an integer's value, or a float's
// bits. The importer remembers the encoding beside the tensor's name.

#pragma once

#include "ir/frontend/builder/Formula.h"

namespace tw::onnx {

struct Encoding {
  enum Kind : uint8_t {
    Unsigned,
    Signed,
    // Floats with a sign, an exponent and a fraction. They differ in their special values.
    /// Every code is a number.
    Finite,
    /// The largest magnitude is NaN.
    WithNaN,
    /// The code of negative zero is NaN.
    WithoutNegativeZero,
    /// The largest exponent holds infinity and NaN, as in IEEE 754.
    WithInfinity,
    /// An exponent alone, whose largest value is NaN.
    PowerOfTwo
  };

  bool isFloat() const { return kind != Unsigned && kind != Signed; }
  /// The range of an integer.
  int64_t lowest() const { return kind == Signed ? -(int64_t{1} << (bits - 1)) : 0; }
  int64_t highest() const { return lowest() + (int64_t{1} << bits) - 1; }

  /// ONNX's number for the type.
  int64_t number;
  Kind kind;
  int64_t bits;
  int64_t fractionBits = 0, exponentBias = 0;
};

/// Any element type that is supported.
struct ElementType {
  bool operator==(const ElementType &) const = default;
  /// "f32" or "int4"
  std::string name() const;
  /// In a file, where codes of fewer than 8 bits are packed.
  int64_t bits() const { return encoding ? encoding->bits : CHAR_BIT * sizeOf(dtype); }
  bool isEncodedFloat() const { return encoding && encoding->isFloat(); }

  /// The type of the codes, if there is an encoding.
  DType dtype;
  const Encoding *encoding = nullptr;
};

std::optional<ElementType> elementTypeNumbered(int64_t number);

/// The numbers that `codes` stand for. Floats become f32, and integers stay as they are.
Formula decoded(const Formula &codes, const Encoding *encoding);

/// What a conversion to a float does with a number that the float cannot hold.
struct Rounding {
  enum Mode : uint8_t { Up, Down, Nearest };

  /// Whether a number beyond the range becomes the largest one, and not infinity or NaN.
  bool saturates = true;
  /// Older opsets turn infinity into NaN for the floats without a negative zero.
  bool saturatesEveryInfinity = true;
  /// For `Encoding::PowerOfTwo`. Other floats round to nearest, with ties to even.
  Mode mode = Up;
};

/// The codes for `numbers`. An integer that is out of range wraps.
Formula encoded(const Formula &numbers, const Encoding &encoding, const Rounding &rounding);

} // namespace tw::onnx
