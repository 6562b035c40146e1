// Packed weights against the layout's definition, one element at a time.

#include "runtime/cpu/Packing.h"
#include "runtime/core/Workspace.h"
#include "runtime/cpu/VectorRoutines.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

namespace tw::rt {
namespace {

using Bytes = std::vector<std::byte>;

Bytes randomBytes(int64_t size) {
  std::minstd_rand random(size);
  Bytes bytes(size);
  std::ranges::generate(bytes, [&] { return static_cast<std::byte>(random() >> 8); });
  return bytes;
}

/// For layouts with two batch axes.
Bytes packByDefinition(const PackLayout &layout, const std::byte *plain) {
  const auto &[bits, offset, batch, k, n, runs, tile] = layout;
  int64_t width = tile.width != 0 ? tile.width : 8 * panelBytes / bits / tile.depth;
  std::vector<bool> packed;
  auto addTile = [&](int64_t start, int64_t firstRow, int64_t firstColumn) {
    for (int64_t place = 0; place < tile.depth * width; ++place) {
      int64_t number = tile.order.empty() ? place : tile.order[place];
      int64_t row = firstRow + number % tile.depth;
      int64_t column = firstColumn + number / tile.depth;
      int64_t first = (start + row * k.stride + column * n.stride) * bits;
      for (int64_t bit = first; bit < first + bits; ++bit)
        packed.push_back(row < k.size && column < n.size &&
                         (plain[bit / 8] >> bit % 8 & std::byte{1}) != std::byte{0});
    }
  };
  for (int64_t outer = 0; outer < batch[0].size; ++outer)
    for (int64_t inner = 0; inner < batch[1].size; ++inner)
      for (int64_t first = 0; first < n.size; first += width)
        for (int64_t run = 0; run < runs.size; ++run)
          for (int64_t row = 0; row < k.size; row += tile.depth)
            addTile(offset + outer * batch[0].stride + inner * batch[1].stride + run * runs.stride,
                    row, first);
  Bytes bytes(packed.size() / 8);
  for (size_t bit = 0; bit < packed.size(); ++bit)
    bytes[bit / 8] |= static_cast<std::byte>(packed[bit] ? 1 << bit % 8 : 0);
  return bytes;
}

void checkPacking(const PackLayout &layout, int64_t elements, bool isLossless) {
  int64_t plainBytes = elements * layout.elementBits / 8;
  ASSERT_TRUE(layout.fitsIn(plainBytes));
  ASSERT_EQ(layout.isLossless(plainBytes), isLossless);
  Bytes storage = randomBytes(plainBytes + 1);
  const std::byte *misaligned = storage.data() + 1;
  Bytes expected = packByDefinition(layout, misaligned);
  ASSERT_EQ(layout.packedBytes(), std::ssize(expected));

  Arena packed;
  ASSERT_EQ(packed.reserve(layout.packedBytes()), nullptr);
  std::fill_n(packed.data(), expected.size(), std::byte{0xff});
  pack(layout, misaligned, packed.data());
  ASSERT_TRUE(std::equal(expected.begin(), expected.end(), packed.data()));
  if (isLossless) {
    Bytes restored(plainBytes);
    unpack(layout, packed.data(), restored.data());
    ASSERT_TRUE(std::equal(restored.begin(), restored.end(), misaligned));
  }
}

TEST(Packing, PacksPlainTransposedAndReversedMatrices) {
  for (int64_t size : {16, 32, 64})
    for (int64_t k : {0, 1, 4, 19, 34})
      for (int64_t n : {0, 1, 8, 16, 37}) {
        SCOPED_TRACE(testing::Message() << size << "-bit " << k << "x" << n);
        int64_t elements = 6 * k * n;
        std::vector<PackLayout::Axis> batch = {{2, k * n}, {3, 2 * k * n}};
        checkPacking({size, 0, batch, {k, n}, {n, 1}}, elements, true);
        checkPacking({size, 0, batch, {k, 1}, {n, k}}, elements, true);
        checkPacking({size, (k - 1) * n, batch, {k, -n}, {n, 1}}, elements, true);
        checkPacking({size, n - 1, batch, {k, n}, {n, -1}}, elements, true);
      }
}

TEST(Packing, PadsEachRunToWholeTiles) {
  std::vector<std::pair<int64_t, PackLayout::Tile>> tiles = {
      {8, {4}}, {16, {2}}, {4, {8}}, {2, {32, 8}}, {4, {2, 3, {5, 0, 3, 1, 2, 4}}}};
  for (const auto &[bits, tile] : tiles)
    for (int64_t k : {0, 3, 8, 37})
      for (int64_t n : {1, 16, 37}) {
        SCOPED_TRACE(testing::Message() << bits << "-bit " << k << "x" << n);
        int64_t matrix = 4 * k * n;
        std::vector<PackLayout::Axis> batch = {{2, matrix}, {1, 0}};
        checkPacking({bits, 0, batch, {k, n}, {n, 1}, {4, k * n}, tile}, 2 * matrix, true);
        checkPacking({bits, 0, batch, {k, 1}, {n, 4 * k}, {4, k}, tile}, 2 * matrix, true);
      }
}

TEST(Packing, PacksViewsThatSkipOrRepeat) {
  checkPacking({32, 20, {{1, 0}, {1, 0}}, {5, 60}, {20, 1}}, 300, false);
  checkPacking({32, 1, {{1, 0}, {1, 0}}, {5, 40}, {20, 2}}, 200, false);
  checkPacking({64, 0, {{2, 0}, {1, 0}}, {5, 20}, {20, 1}}, 100, false);
  // As many elements as the weight has, but some twice.
  checkPacking({32, 0, {{1, 0}, {1, 0}}, {4, 1}, {16, 1}}, 64, false);
}

TEST(Packing, KnowsAViewThatLeavesItsWeight) {
  EXPECT_TRUE((PackLayout{32, 0, {}, {3, 4}, {4, 1}}.fitsIn(48)));
  EXPECT_FALSE((PackLayout{32, 0, {}, {3, 4}, {4, 1}}.fitsIn(47)));
  EXPECT_FALSE((PackLayout{32, 1, {}, {3, 4}, {4, 1}}.fitsIn(48)));
  EXPECT_FALSE((PackLayout{32, 7, {}, {3, -4}, {4, 1}}.fitsIn(48)));
  EXPECT_FALSE((PackLayout{32, 0, {}, {5, int64_t{1} << 62}, {4, 1}}.fitsIn(48)));
}

TEST(Packing, BaselineRoutinesAgreeWithTheHosts) {
  constexpr int64_t rows = 8;
  Bytes plain = randomBytes(4096);
  Arena baseline;
  Arena host;
  ASSERT_EQ(baseline.reserve(rows * panelBytes), nullptr);
  ASSERT_EQ(host.reserve(rows * panelBytes), nullptr);
  for (auto routine :
       {&VectorRoutines::copyRows, &VectorRoutines::transpose4, &VectorRoutines::transpose8}) {
    (baselineRoutines.*routine)(plain.data(), 104, baseline.data(), rows);
    (hostRoutines().*routine)(plain.data(), 104, host.data(), rows);
    EXPECT_TRUE(std::equal(host.data(), host.data() + rows * panelBytes, baseline.data()));
  }
}

} // namespace
} // namespace tw::rt
