// The two 16-bit floats, as the host holds them.

#pragma once

#include <bit>
#include <concepts>
#include <cstdint>
#include <limits>

namespace tw {

/// A 16-bit float with `Fraction` bits after the point. It has no arithmetic of its own: it widens
/// to `float` exactly, and rounds to nearest, ties to even, whatever the processor's mode.
template <int Fraction>
class HalfFloat {
public:
  static constexpr int fractionBits = Fraction;
  static constexpr int exponentBias = (1 << (14 - Fraction)) - 1;
  static constexpr uint16_t signBit = 0x8000;
  static constexpr uint16_t infinityBits = signBit - (1 << Fraction);

  HalfFloat() = default;
  explicit HalfFloat(double value);
  /// An integer is rounded to `float` first, as in NumPy and PyTorch.
  template <std::integral T>
  explicit HalfFloat(T value) : HalfFloat(static_cast<float>(value)) {}

  static constexpr HalfFloat fromBits(uint16_t bits) { return std::bit_cast<HalfFloat>(bits); }

  operator float() const;
  constexpr HalfFloat operator-() const { return fromBits(bits ^ signBit); }

private:
  uint16_t bits;
};

using Float16 = HalfFloat<10>;
using BFloat16 = HalfFloat<7>;

/// `float`, `double` or a `HalfFloat`.
template <typename T>
concept FloatElement = std::numeric_limits<T>::has_infinity;

} // namespace tw

// NOLINTBEGIN(readability-identifier-naming): the names are the standard's.
template <int Fraction>
// NOLINTNEXTLINE(bugprone-std-namespace-modification): a program may specialise it for its type.
struct std::numeric_limits<tw::HalfFloat<Fraction>> {
  using Half = tw::HalfFloat<Fraction>;
  static constexpr bool is_specialized = true;
  static constexpr bool has_infinity = true;
  static constexpr int digits = Fraction + 1;
  static constexpr Half min() { return Half::fromBits(1 << Fraction); }
  static constexpr Half max() { return Half::fromBits(Half::infinityBits - 1); }
  static constexpr Half lowest() { return -max(); }
  static constexpr Half infinity() { return Half::fromBits(Half::infinityBits); }
  static constexpr Half quiet_NaN() {
    return Half::fromBits(Half::infinityBits | 1 << (Fraction - 1));
  }
};
// NOLINTEND(readability-identifier-naming)
