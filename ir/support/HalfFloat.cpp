// Conversions in integer arithmetic: whole weights go through them, for which APFloat is too slow.

#include "ir/support/HalfFloat.h"

#include <algorithm>
#include <cmath>

namespace tw {

template <int Fraction>
static uint16_t roundMagnitude(double value) {
  using Half = HalfFloat<Fraction>;
  constexpr int wideFraction = std::numeric_limits<double>::digits - 1;
  constexpr int wideBias = std::numeric_limits<double>::max_exponent - 1;
  constexpr uint64_t hiddenBit = uint64_t{1} << wideFraction;
  if (std::isnan(value))
    return std::bit_cast<uint16_t>(std::numeric_limits<Half>::quiet_NaN());
  auto wide = std::bit_cast<uint64_t>(std::abs(value));
  int exponent = static_cast<int>(wide >> wideFraction) - wideBias + Half::exponentBias;
  // A denormal has the exponent of the smallest normal number, and drops more bits.
  int kept = std::max(exponent, 1);
  int dropped = std::min(wideFraction - Fraction + kept - exponent, wideFraction + 2);
  uint64_t significand = wide % hiddenBit + hiddenBit;
  uint64_t nudge = (uint64_t{1} << (dropped - 1)) - 1 + (significand >> dropped) % 2;
  // The hidden bit, and any carry out of the rounding, add to the exponent.
  uint64_t bits =
      (static_cast<uint64_t>(kept - 1) << Fraction) + ((significand + nudge) >> dropped);
  return std::min<uint64_t>(bits, Half::infinityBits);
}

template <int Fraction>
HalfFloat<Fraction>::HalfFloat(double value)
    : bits(roundMagnitude<Fraction>(value) | (std::signbit(value) ? signBit : 0)) {}

template <int Fraction>
HalfFloat<Fraction>::operator float() const {
  constexpr int wideFraction = std::numeric_limits<float>::digits - 1;
  constexpr int wideBias = std::numeric_limits<float>::max_exponent - 1;
  uint32_t magnitude = bits % signBit;
  uint32_t wide = magnitude << (wideFraction - Fraction);
  if (magnitude >= infinityBits)
    wide |= std::bit_cast<uint32_t>(std::numeric_limits<float>::infinity());
  else if (magnitude >> Fraction != 0)
    wide += (wideBias - exponentBias) << wideFraction;
  else if (exponentBias != wideBias)
    wide = std::bit_cast<uint32_t>(
        std::ldexp(static_cast<float>(magnitude), 1 - exponentBias - Fraction));
  return std::bit_cast<float>(wide | static_cast<uint32_t>(bits & signBit) << 16);
}

template class HalfFloat<Float16::fractionBits>;
template class HalfFloat<BFloat16::fractionBits>;

} // namespace tw
