#include "codegen/executable/SplitPacking.h"

#include "llvm/Support/MathExtras.h"

#include <bit>
#include <cmath>

namespace tw {
namespace {

using Parts = std::array<uint16_t, SplitPartCount>;
constexpr uint16_t notANumber = 0x7fc0;

float widened(uint16_t part) { return std::bit_cast<float>(uint32_t{part} << 16); }

/// To the nearest bf16, with ties to even, as the kernels round.
uint16_t rounded(float value) {
  auto bits = std::bit_cast<uint32_t>(value);
  return (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

Parts partsOf(float weight) {
  float rest = weight * splitScale;
  if (!std::isfinite(rest) || !std::isfinite(widened(rounded(rest)))) {
    auto bits = std::bit_cast<uint32_t>(weight);
    return {notANumber, static_cast<uint16_t>(bits >> 16), static_cast<uint16_t>(bits)};
  }
  Parts parts;
  for (uint16_t &part : parts)
    rest -= widened(part = rounded(rest));
  return parts;
}

float weightOf(Parts parts) {
  auto [high, middle, low] = parts;
  if (high == notANumber)
    return std::bit_cast<float>(uint32_t{middle} << 16 | low);
  return std::copysign((widened(high) + widened(middle) + widened(low)) / splitScale,
                       widened(high));
}

/// Calls `visit` with each element's place once packed, that of its high part, and the distance
/// from one of its parts to the next.
void forEachElement(const rt::PackLayout &layout, const auto &visit) {
  int64_t tile = layout.tile.depth * layout.panelWidth();
  int64_t panels = llvm::divideCeilSigned(layout.n.size, layout.panelWidth());
  int64_t steps = llvm::divideCeilSigned(layout.k.size, layout.tile.depth);
  int64_t tiles = layout.packedBytes() / static_cast<int64_t>(sizeof(float)) / tile;
  for (int64_t number = 0; number < tiles; ++number) {
    int64_t step = number / steps / panels * steps + number % steps;
    int64_t high = (step * SplitPartCount * panels + number / steps % panels) * tile;
    for (int64_t element = 0; element < tile; ++element)
      visit(number * tile + element, high + element, panels * tile);
  }
}

} // namespace

void packSplit(const rt::PackLayout &layout, const std::byte *plain, std::byte *split) {
  std::vector<float> packed(layout.packedBytes() / sizeof(float));
  rt::pack(layout, plain, reinterpret_cast<std::byte *>(packed.data()));
  auto *halves = reinterpret_cast<uint16_t *>(split);
  forEachElement(layout, [&](int64_t place, int64_t high, int64_t distance) {
    Parts parts = partsOf(packed[place]);
    for (int64_t part = 0; part < SplitPartCount; ++part)
      halves[high + part * distance] = parts[part];
  });
}

void unpackSplit(const rt::PackLayout &layout, const std::byte *split, std::byte *plain) {
  std::vector<float> packed(layout.packedBytes() / sizeof(float));
  const auto *halves = reinterpret_cast<const uint16_t *>(split);
  forEachElement(layout, [&](int64_t place, int64_t high, int64_t distance) {
    packed[place] = weightOf({halves[high], halves[high + distance], halves[high + 2 * distance]});
  });
  rt::unpack(layout, reinterpret_cast<const std::byte *>(packed.data()), plain);
}

} // namespace tw
