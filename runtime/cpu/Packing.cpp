#include "runtime/cpu/Packing.h"

#include "runtime/cpu/VectorRoutines.h"

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <cstring>
#include <numeric>
#include <span>

namespace tw::rt {

using Axis = PackLayout::Axis;

static std::vector<Axis> axesOf(const PackLayout &layout) {
  std::vector<Axis> axes = layout.batch;
  axes.insert(axes.end(), {layout.runs, layout.k, layout.n});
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

int64_t PackLayout::panelWidth() const {
  return tile.width != 0 ? tile.width : panelBytes * CHAR_BIT / (elementBits * tile.depth);
}

static int64_t panelsOf(const PackLayout &layout) {
  return (layout.n.size + layout.panelWidth() - 1) / layout.panelWidth();
}

static int64_t tilesInRun(const PackLayout &layout) {
  return (layout.k.size + layout.tile.depth - 1) / layout.tile.depth;
}

static int64_t tileBytes(const PackLayout &layout) {
  return layout.tile.depth * layout.panelWidth() * layout.elementBits / CHAR_BIT;
}

int64_t PackLayout::packedBytes() const {
  return matricesOf(*this) * panelsOf(*this) * runs.size * tilesInRun(*this) * tileBytes(*this);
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
  return lowest >= 0 && highest < plainBytes * CHAR_BIT / elementBits;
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
  return elements * elementBits == plainBytes * CHAR_BIT;
}

namespace {

/// Some rows of one panel, in one run. The offsets count elements.
struct Block {
  int64_t plainOffset, packedOffset;
  int64_t rows, columns;
};

/// Where rows are contiguous, this many are read side by side, across all panels: few enough for
/// the processor to prefetch each. Elsewhere a block is a whole run of a panel.
constexpr int64_t rowsPerBlock = 16;

template <typename Visitor>
void forEachBlock(const PackLayout &layout, const Visitor &visit) {
  if (isEmpty(layout))
    return;
  const auto &[elementBits, offset, batch, k, n, runs, tile] = layout;
  int64_t width = layout.panelWidth();
  int64_t height = n.stride == 1 ? std::lcm(rowsPerBlock, tile.depth) : k.size;
  int64_t panels = panelsOf(layout);
  int64_t paddedRun = tilesInRun(layout) * tile.depth;
  for (int64_t matrix = 0, matrices = matricesOf(layout); matrix < matrices; ++matrix) {
    int64_t start = offset;
    int64_t rest = matrix;
    for (size_t axis = batch.size(); axis-- > 0; rest /= batch[axis].size)
      start += rest % batch[axis].size * batch[axis].stride;

    for (int64_t run = 0; run < runs.size; ++run)
      for (int64_t row = 0; row < k.size; row += height)
        for (int64_t panel = 0; panel < panels; ++panel)
          visit(Block{start + run * runs.stride + row * k.stride + panel * width * n.stride,
                      (((matrix * panels + panel) * runs.size + run) * paddedRun + row) * width,
                      std::min(height, k.size - row), std::min(width, n.size - panel * width)});
  }
}

/// Reads and writes elements of `bits` bits, at any alignment.
template <int64_t bits>
struct Elements {
  static uint64_t read(const std::byte *bytes, int64_t offset) {
    uint64_t value = 0;
    std::memcpy(&value, bytes + static_cast<size_t>(offset) * bits / CHAR_BIT, size);
    return bits >= CHAR_BIT ? value : value >> shiftOf(offset) & mask;
  }

  static void write(std::byte *bytes, int64_t offset, uint64_t value) {
    std::byte *place = bytes + static_cast<size_t>(offset) * bits / CHAR_BIT;
    if (bits < CHAR_BIT)
      value = (static_cast<uint64_t>(*place) & ~(mask << shiftOf(offset))) | value
                                                                                 << shiftOf(offset);
    std::memcpy(place, &value, size);
  }

private:
  static constexpr size_t size = (bits + CHAR_BIT - 1) / CHAR_BIT;
  static constexpr uint64_t mask = ~uint64_t{0} >> (64 - bits);
  static size_t shiftOf(int64_t offset) { return static_cast<size_t>(offset) * bits % CHAR_BIT; }
};

/// Calls `visit` with the `Elements` of `layout`.
template <int64_t bits = 64, typename Visitor>
void withElements(const PackLayout &layout, const Visitor &visit) {
  if constexpr (bits > 1)
    if (layout.elementBits != bits)
      return withElements<bits / 2>(layout, visit);
  visit(Elements<bits>());
}

/// One place of a tile, and where its element is in the plain weight.
struct Place {
  int64_t row, column, offset;
};

std::vector<Place> placesOf(const PackLayout &layout) {
  const auto &[depth, width, order] = layout.tile;
  std::vector<Place> places;
  for (int64_t place = 0; place < depth * layout.panelWidth(); ++place) {
    auto [column, row] = std::div(order.empty() ? place : order[place], depth);
    places.push_back({row, column, row * layout.k.stride + column * layout.n.stride});
  }
  return places;
}

/// Calls `present` with the plain and the packed offset of each element from `firstRow` on, and
/// `absent` with the packed offset of each place that has none.
void forEachPlace(const PackLayout &layout, std::span<const Place> places, Block block,
                  int64_t firstRow, const auto &present, const auto &absent) {
  int64_t width = layout.panelWidth();
  for (int64_t row = firstRow; row < block.rows; row += layout.tile.depth) {
    int64_t plain = block.plainOffset + row * layout.k.stride;
    int64_t packed = block.packedOffset + row * width;
    if (block.columns == width && row + layout.tile.depth <= block.rows) {
      for (const Place &place : places)
        present(plain + place.offset, packed++);
      continue;
    }
    for (const Place &place : places)
      if (place.column < block.columns && row + place.row < block.rows)
        present(plain + place.offset, packed++);
      else
        absent(packed++);
  }
}

/// Packs as many of a block's first rows as vectors can, and returns their number.
int64_t packWithVectors(const PackLayout &layout, Block block, const std::byte *plain,
                        std::byte *packed) {
  int64_t size = layout.elementBits / CHAR_BIT;
  if (layout.tile.depth != 1 || !layout.tile.order.empty() || layout.tile.width != 0 ||
      block.columns * size < panelBytes)
    return 0;
  const VectorRoutines &routines = hostRoutines();
  const std::byte *from = plain + block.plainOffset * size;
  std::byte *to = packed + block.packedOffset * size;
  if (layout.n.stride == 1) {
    routines.copyRows(from, layout.k.stride * size, to, block.rows);
    return block.rows;
  }
  if (layout.k.stride != 1 || size < int64_t{sizeof(float)})
    return 0;
  int64_t rows = block.rows - block.rows % VectorRoutines::transposeRows;
  auto transpose = size == sizeof(float) ? routines.transpose4 : routines.transpose8;
  transpose(from, layout.n.stride * size, to, rows);
  return rows;
}

} // namespace

void pack(const PackLayout &layout, const std::byte *plain, std::byte *packed) {
  std::vector<Place> places = placesOf(layout);
  withElements(layout, [&]<typename Element>(Element) {
    forEachBlock(layout, [&](Block block) {
      forEachPlace(
          layout, places, block, packWithVectors(layout, block, plain, packed),
          [=](int64_t from, int64_t to) { Element::write(packed, to, Element::read(plain, from)); },
          [=](int64_t to) { Element::write(packed, to, 0); });
    });
  });
}

void unpack(const PackLayout &layout, const std::byte *packed, std::byte *plain) {
  std::vector<Place> places = placesOf(layout);
  withElements(layout, [&]<typename Element>(Element) {
    forEachBlock(layout, [&](Block block) {
      forEachPlace(
          layout, places, block, 0,
          [=](int64_t to, int64_t from) { Element::write(plain, to, Element::read(packed, from)); },
          [](int64_t) {});
    });
  });
}

} // namespace tw::rt
