#include "runtime/cpu/Packing.h"

#include "runtime/cpu/VectorRoutines.h"

#include <algorithm>
#include <cstring>

namespace tw::rt {

using Axis = PackLayout::Axis;

static std::vector<Axis> axesOf(const PackLayout &layout) {
  std::vector<Axis> axes = layout.batch;
  axes.push_back(layout.k);
  axes.push_back(layout.n);
  return axes;
}

static bool isEmpty(const PackLayout &layout) {
  return std::ranges::any_of(axesOf(layout), [](Axis axis) { return axis.size == 0; });
}

static int64_t matricesOf(const PackLayout &layout) {
  int64_t matrices = 1;
  for (Axis axis : layout.batch)
    matrices *= axis.size;
  return matrices;
}

static int64_t panelsOf(const PackLayout &layout) {
  return (layout.n.size * layout.elementBytes + panelBytes - 1) / panelBytes;
}

int64_t PackLayout::packedBytes() const {
  return matricesOf(*this) * panelsOf(*this) * k.size * panelBytes;
}

bool PackLayout::fitsIn(int64_t plainBytes) const {
  if (isEmpty(*this))
    return true;
  int64_t lowest = offset;
  int64_t highest = offset;
  for (Axis axis : axesOf(*this)) {
    int64_t reach = 0;
    int64_t &bound = axis.stride < 0 ? lowest : highest;
    if (axis.size < 0 || __builtin_mul_overflow(axis.size - 1, axis.stride, &reach) ||
        __builtin_add_overflow(bound, reach, &bound))
      return false;
  }
  return lowest >= 0 && highest < plainBytes / elementBytes;
}

bool PackLayout::isLossless(int64_t plainBytes) const {
  if (isEmpty(*this))
    return plainBytes == 0;
  if (!fitsIn(plainBytes))
    return false;
  // In the order of their strides, the axes must be those of a dense tensor of the weight's size.
  std::vector<Axis> axes = axesOf(*this);
  std::erase_if(axes, [](Axis axis) { return axis.size == 1; });
  std::ranges::sort(axes, {}, [](Axis axis) { return std::abs(axis.stride); });
  int64_t elements = 1;
  for (Axis axis : axes) {
    if (std::abs(axis.stride) != elements)
      return false;
    elements *= axis.size;
  }
  return elements * elementBytes == plainBytes;
}

namespace {

/// Some rows of one panel. The offsets are in bytes.
struct Block {
  int64_t plainOffset, packedOffset;
  int64_t rows, columns;
};

} // namespace

/// Where rows are contiguous, this many are read side by side, across all panels: few enough for
/// the processor to prefetch each. Elsewhere a block is a whole panel.
constexpr int64_t rowsPerBlock = 16;

template <typename Visitor>
static void forEachBlock(const PackLayout &layout, const Visitor &visit) {
  if (isEmpty(layout))
    return;
  const auto &[elementBytes, offset, batch, k, n] = layout;
  int64_t width = panelBytes / elementBytes;
  int64_t height = n.stride == 1 ? rowsPerBlock : k.size;
  int64_t panels = panelsOf(layout);
  for (int64_t matrix = 0, matrices = matricesOf(layout); matrix < matrices; ++matrix) {
    int64_t start = offset;
    int64_t rest = matrix;
    for (size_t axis = batch.size(); axis-- > 0; rest /= batch[axis].size)
      start += rest % batch[axis].size * batch[axis].stride;

    for (int64_t row = 0; row < k.size; row += height)
      for (int64_t panel = 0; panel < panels; ++panel)
        visit(Block{(start + row * k.stride + panel * width * n.stride) * elementBytes,
                    ((matrix * panels + panel) * k.size + row) * panelBytes,
                    std::min(height, k.size - row), std::min(width, n.size - panel * width)});
  }
}

/// Calls `visit` with the plain and the packed offset of each element from `firstRow` on.
template <typename Visitor>
static void forEachElement(const PackLayout &layout, Block block, int64_t firstRow,
                           const Visitor &visit) {
  for (int64_t row = firstRow; row < block.rows; ++row)
    for (int64_t column = 0; column < block.columns; ++column)
      visit(block.plainOffset +
                (row * layout.k.stride + column * layout.n.stride) * layout.elementBytes,
            block.packedOffset + row * panelBytes + column * layout.elementBytes);
}

static void copyElement(const std::byte *from, std::byte *to, int64_t elementBytes) {
  // With a constant size, each is one move.
  if (elementBytes == sizeof(uint16_t))
    std::memcpy(to, from, sizeof(uint16_t));
  else if (elementBytes == sizeof(float))
    std::memcpy(to, from, sizeof(float));
  else
    std::memcpy(to, from, sizeof(double));
}

/// Packs as many of a block's first rows as vectors can, and returns their number.
static int64_t packWithVectors(const PackLayout &layout, Block block, const std::byte *plain,
                               std::byte *packed) {
  if (block.columns * layout.elementBytes < panelBytes)
    return 0;
  const VectorRoutines &routines = hostRoutines();
  const std::byte *from = plain + block.plainOffset;
  std::byte *to = packed + block.packedOffset;
  if (layout.n.stride == 1) {
    routines.copyRows(from, layout.k.stride * layout.elementBytes, to, block.rows);
    return block.rows;
  }
  if (layout.k.stride != 1 || layout.elementBytes == sizeof(uint16_t))
    return 0;
  int64_t rows = block.rows - block.rows % VectorRoutines::transposeRows;
  auto transpose = layout.elementBytes == sizeof(float) ? routines.transpose4 : routines.transpose8;
  transpose(from, layout.n.stride * layout.elementBytes, to, rows);
  return rows;
}

void pack(const PackLayout &layout, const std::byte *plain, std::byte *packed) {
  forEachBlock(layout, [&](Block block) {
    int64_t done = packWithVectors(layout, block, plain, packed);
    std::fill_n(packed + block.packedOffset + done * panelBytes, (block.rows - done) * panelBytes,
                std::byte{0});
    forEachElement(layout, block, done, [&](int64_t plainOffset, int64_t packedOffset) {
      copyElement(plain + plainOffset, packed + packedOffset, layout.elementBytes);
    });
  });
}

void unpack(const PackLayout &layout, const std::byte *packed, std::byte *plain) {
  forEachBlock(layout, [&](Block block) {
    forEachElement(layout, block, 0, [&](int64_t plainOffset, int64_t packedOffset) {
      copyElement(packed + packedOffset, plain + plainOffset, layout.elementBytes);
    });
  });
}

} // namespace tw::rt
