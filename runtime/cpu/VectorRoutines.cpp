// Compiled once for each instruction set, with TENWELD_ROUTINES naming the table to define. The
// linker keeps any one copy of an inline function, so every routine here is flattened: none may
// call a copy that was compiled for a wider set.

#include "runtime/cpu/VectorRoutines.h"

#include <xsimd/xsimd.hpp>

#include <array>

namespace tw::rt {
namespace {

#ifdef __x86_64__
using Arch128 = xsimd::sse2;
#else
using Arch128 = xsimd::neon64;
#endif

[[gnu::flatten]] void copyRows(const std::byte *from, int64_t stride, std::byte *to, int64_t rows) {
  using Vector = xsimd::batch<float>;
  for (int64_t row = 0; row < rows; ++row)
    for (int64_t offset = 0; offset < panelBytes; offset += sizeof(Vector))
      Vector::load_unaligned(reinterpret_cast<const float *>(from + row * stride + offset))
          .store_aligned(reinterpret_cast<float *>(to + row * panelBytes + offset));
}

/// Works in squares of 128-bit vectors, which keep up with memory. What zipping wider vectors means
/// differs between xsimd's releases.
template <typename Element>
[[gnu::flatten]] void transpose(const std::byte *from, int64_t stride, std::byte *to,
                                int64_t rows) {
  using Vector = xsimd::batch<Element, Arch128>;
  constexpr int64_t side = Vector::size;
  constexpr int64_t columns = panelBytes / sizeof(Element);
  static_assert(VectorRoutines::transposeRows % side == 0);

  for (int64_t row = 0; row < rows; row += side) {
    for (int64_t column = 0; column < columns; column += side) {
      std::array<Vector, side> square;
      for (int64_t i = 0; i < side; ++i)
        square[i] = Vector::load_unaligned(
            reinterpret_cast<const Element *>(from + (column + i) * stride) + row);
      // Each perfect shuffle moves one bit of an element's position from its vector to its lane.
      for (int64_t moved = 1; moved < side; moved *= 2) {
        std::array<Vector, side> before = square;
        for (int64_t i = 0; i < side / 2; ++i) {
          square[2 * i] = xsimd::zip_lo(before[i], before[i + side / 2]);
          square[2 * i + 1] = xsimd::zip_hi(before[i], before[i + side / 2]);
        }
      }
      for (int64_t i = 0; i < side; ++i)
        square[i].store_aligned(reinterpret_cast<Element *>(to + (row + i) * panelBytes) + column);
    }
  }
}

/// Two units with a latency of up to five cycles need ten independent sums. Twelve and the two
/// operands fit in sixteen registers.
constexpr int accumulators = 12;

[[gnu::flatten]] float multiplyAdd(int64_t steps) {
  using Vector = xsimd::batch<float>;
  // The sums start apart, so that the compiler cannot merge them, and stay normal numbers.
  std::array<Vector, accumulators> sums;
  for (int i = 0; i < accumulators; ++i)
    sums[i] = Vector(static_cast<float>(steps + i));
  const Vector factor(0.75F);
  const Vector term(0.3F);
  for (int64_t step = 0; step < steps; ++step)
    for (Vector &sum : sums)
      sum = xsimd::fma(sum, factor, term);

  Vector total(0.0F);
  for (const Vector &sum : sums)
    total += sum;
  return xsimd::hadd(total);
}

} // namespace

const VectorRoutines TENWELD_ROUTINES = {copyRows, transpose<float>, transpose<double>, multiplyAdd,
                                         int64_t{2} * accumulators *xsimd::batch<float>::size};

} // namespace tw::rt
