// The layouts that products read their constant right operand in.

#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace tw::rt {

/// A panel is this wide: one cache line, and a whole number of vectors on every target.
constexpr int64_t panelBytes = 64;

/// Matrices of `runs * k` rows and `n` columns, as a strided view of a plain weight. Packed, they
/// are `[matrix][panel][run][tile along k][element in tile]`. Zeros fill the tiles that reach past
/// the last column, or past the end of a run.
struct PackLayout {
  struct Axis {
    int64_t size;
    /// In elements; it may be zero or negative.
    int64_t stride;
  };

  /// The rows and columns that are stored together, in whole bytes. A panel is one tile wide.
  struct Tile {
    int64_t depth = 1;
    /// Zero stands for the width that makes the tile `panelBytes` long.
    int64_t width = 0;
    /// The element at each place of the tile, as `column * depth + row`. If this is empty, the
    /// elements are in the order of those numbers.
    std::vector<uint16_t> order;
  };

  /// A power of two up to 64. Elements that share a byte fill it from its low bits.
  int64_t elementBits;
  /// Of the first element, in elements.
  int64_t offset;
  /// The axes that number the matrices, outermost first.
  std::vector<Axis> batch;
  Axis k, n;
  Axis runs{1, 0};
  Tile tile;

  int64_t panelWidth() const;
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
