#include "codegen/cpu/lowbit/Codes.h"

#include "codegen/cpu/DotProducts.h"
#include "ir/support/Error.h"

#include <cmath>

namespace tw::cpu {

constexpr int64_t wordBits = CHAR_BIT * sizeof(uint32_t);

/// A word with `field` in each of its fields of `bits` bits.
static uint32_t repeated(uint32_t field, int64_t bits) {
  return field * (UINT32_MAX / llvm::maskTrailingOnes<uint32_t>(bits));
}

std::string WeightFormat::name() const {
  const char *storedZero = hasWholeZero ? "whole" : "real";
  return fmt::format("b{}.g{}.{}.z{}.{}{}{}", bits, group, bias,
                     zero ? std::to_string(*zero) : storedZero, nameOf(scaleType),
                     hasOffset ? ".offset" : "",
                     isHalf(roundedTo) ? ".to_" + nameOf(roundedTo).str() : "");
}

rt::PackLayout::Tile WeightFormat::tile(int64_t pieceBits) const {
  int64_t piecesInCode = bits / pieceBits;
  int64_t piecesInByte = CHAR_BIT / pieceBits;
  rt::PackLayout::Tile tile{group * piecesInCode, panelColumns};
  for (int64_t word = 0; word < group * bits / wordBits; ++word)
    for (int64_t column = 0; column < panelColumns; ++column)
      for (int64_t byte = 0; byte < codesInStep; ++byte)
        for (int64_t piece : llvm::seq(word * piecesInByte, (word + 1) * piecesInByte)) {
          int64_t k = piece / piecesInCode * codesInStep + byte;
          tile.order.push_back(column * tile.depth + k * piecesInCode + piece % piecesInCode);
        }
  return tile;
}

WeightPanel WeightFormat::advance(const WeightPanel &panel, Val groups,
                                  const emit::Operand &column) const {
  Val within = groups.emitter().constant(column);
  Val parameters = groups * panelColumns + within;
  return {panel.codes + (groups * groupBytes() + within * codesInStep), panel.scales + parameters,
          panel.zeros + parameters, panel.offsets + parameters};
}

int64_t WeightFormat::groupsAhead() const {
  // A core reads this many bytes in about twice the memory's latency. On Zen 3, half or twice as
  // many do as well.
  constexpr int64_t distance = 4096;
  return llvm::divideCeilSigned(distance, groupBytes());
}

void WeightFormat::prefetch(const WeightPanel &here) const {
  for (int64_t line = 0; line < groupBytes(); line += cacheLineBytes)
    (here.codes + line).prefetch();
  here.scales.prefetch();
}

/// Where codes do not straddle bytes, the flip is done on the whole word.
static Val wordOf(const WeightFormat &format, const WeightPanel &group, int64_t number,
                  int64_t lanes) {
  Val word = (group.codes.as(DType::U32) + number * panelColumns).load(lanes);
  bool flips = format.bias != 0 && CHAR_BIT % format.bits == 0;
  return flips ? word ^ repeated(1U << (format.bits - 1), format.bits) : word;
}

Val WeightFormat::bytesOf(const WeightPanel &here, int64_t step, int64_t lanes) const {
  auto [number, shift] = std::div(step * bits, int64_t{CHAR_BIT});
  auto lowest = [](int64_t count) {
    return repeated(llvm::maskTrailingOnes<uint32_t>(count), CHAR_BIT);
  };
  int64_t inFirst = std::min(bits, CHAR_BIT - shift);
  Val codes = wordOf(*this, here, number, lanes) >> shift & lowest(inFirst);
  if (inFirst < bits)
    codes = codes | (wordOf(*this, here, number + 1, lanes) & lowest(bits - inFirst)) << inFirst;
  if (bias != 0 && CHAR_BIT % bits != 0)
    codes = codes ^ repeated(1U << (bits - 1), CHAR_BIT);
  return reinterpret(codes, DType::U8);
}

// Converting a code takes one AND and one subtraction. With all bits of the exponent set, a mask
// keeps one field of the fraction, and the exponent at which that field counts in ones. The float
// is then a power of two plus the code, so subtracting the power and the zero point is exact.
void WeightFormat::forEachDifference(const WeightPanel &here, int64_t lanes,
                                     llvm::function_ref<void(int64_t, Val)> visit) const {
  constexpr int fractionBits = std::numeric_limits<float>::digits - 1;
  constexpr auto exponentBits = std::bit_cast<uint32_t>(std::numeric_limits<float>::infinity());
  constexpr int64_t half = wordBits / 2;
  Emitter &e = here.codes.emitter();
  Val given = zero ? e.constant(*zero, DType::F32, lanes) : here.zeros.load(lanes);
  Val whole = hasWholeZero ? given : e.constant(bias, DType::F32, lanes);

  int64_t width = CHAR_BIT % bits == 0 ? bits : CHAR_BIT;
  int64_t words = group * width / wordBits;
  // The halves of two words are taken together, so that one mask at a time needs a register.
  for (int64_t first = 0; first < words; first += 2) {
    SmallVector<Val> halves;
    for (int64_t number = first; number < std::min(first + 2, words); ++number) {
      Val word = width == bits ? wordOf(*this, here, number, lanes)
                               : reinterpret(bytesOf(here, number, lanes), DType::U32);
      halves.append({pinned(word | exponentBits), pinned(word >> half | exponentBits)});
    }
    for (int shift = 0; shift < half; shift += static_cast<int>(width)) {
      float power = std::ldexp(1.0F, fractionBits - shift);
      uint32_t field = llvm::maskTrailingOnes<uint32_t>(width) << shift;
      for (auto [number, fields] : llvm::enumerate(halves)) {
        Val raised = bitcast(fields & (std::bit_cast<uint32_t>(power) | field), DType::F32);
        Val difference = raised - (whole + power);
        auto [word, bit] =
            std::div(first * wordBits + static_cast<int64_t>(number) * half + shift, wordBits);
        visit(word * wordBits / width + bit % CHAR_BIT / width * codesInStep + bit / CHAR_BIT,
              hasWholeZero ? difference : difference - given);
      }
    }
  }
}

void WeightFormat::forEachWeight(const WeightPanel &here, int64_t lanes,
                                 llvm::function_ref<void(int64_t, Val)> visit) const {
  Val scale = convert(here.scales.load(lanes), DType::F32);
  Val offset = hasOffset ? here.offsets.load(lanes) : Val();
  forEachDifference(here, lanes, [&](int64_t k, Val difference) {
    Val weight = offset ? mulAdd(difference, scale, offset) : difference * scale;
    visit(k, convert(convert(weight, roundedTo), DType::F32));
  });
}

} // namespace tw::cpu
