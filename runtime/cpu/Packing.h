// The layout that products read their constant right operand in. It is the same for every target
// and every tile size.

#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace tw::rt {

/// A panel is this wide: one cache line, and a whole number of vectors on every target.
constexpr int64_t panelBytes = 64;

/// Matrices of `k` rows and `n` columns, as a strided view of a plain weight. Packed, they are
/// `[matrix][panel][k][column in panel]`, with zeros after the last column.
struct PackLayout {
  struct Axis {
    int64_t size;
    /// In elements; it may be zero or negative.
    int64_t stride;
  };

  /// 2, 4 or 8.
  int64_t elementBytes;
  /// Of the first element, in elements.
  int64_t offset;
  /// The axes that number the matrices, outermost first.
  std::vector<Axis> batch;
  Axis k, n;

  int64_t packedBytes() const;
  /// True if the view holds each element of a weight of `plainBytes` bytes exactly once.
  bool isLossless(int64_t plainBytes) const;
  /// True if the view stays inside such a weight.
  bool fitsIn(int64_t plainBytes) const;
};

/// `plain` may have any alignment; `packed` starts on a cache line.
void pack(const PackLayout &layout, const std::byte *plain, std::byte *packed);
/// Writes back the elements that `pack` read.
void unpack(const PackLayout &layout, const std::byte *packed, std::byte *plain);

} // namespace tw::rt
