#include "ir/frontend/onnx/PackedPlanes.h"

#include "ir/frontend/builder/Quantization.h"
#include "ir/frontend/onnx/Bits.h"

#include "llvm/Support/Endian.h"

namespace tw::onnx {
namespace {

//===------------------------------------------------------------------------------------------===//
// The formats
//===------------------------------------------------------------------------------------------===//

using Pieces = std::vector<Piece>;

/// All fields of `bits` bits in `size` bytes. A `run` of bytes gives all of its first fields, then
/// all of its second, and so on.
Pieces fields(int64_t at, int64_t size, int64_t bits, int64_t run, int64_t place = 0) {
  Pieces pieces;
  for (int64_t start = at; start < at + size; start += run)
    for (int64_t shift = 0; shift < CHAR_BIT; shift += bits)
      pieces.push_back({start, run, shift, bits, std::ssize(pieces) * run, place});
  return pieces;
}

Plane codes(int64_t count, int64_t bits, Pieces low, const Pieces &high = {}) {
  llvm::append_range(low, high);
  return {DType::U8, count, bits, std::move(low)};
}

Plane half(int64_t at) { return {DType::F16, 1, 16, {}, at}; }
Plane signedBytes(int64_t at, int64_t count) { return {DType::I8, count, CHAR_BIT, {}, at}; }

/// Eight numbers of 6 bits. The first four are the low bits of the bytes from `at`. The others have
/// their top bits there too, and their low bits at `shift` in the bytes from 12. The plane gives
/// each a byte, which costs 3% of a block and lets a kernel load it.
Plane sixBitNumbers(int64_t at, int64_t shift) {
  return codes(8, CHAR_BIT, {{at, 4, 0, 6, 0, 0}, {12, 4, shift, 4, 4, 0}, {at, 4, 6, 2, 4, 4}});
}

std::vector<Plane> withSixBitMinima(const Plane &values) {
  return {values, half(0), sixBitNumbers(4, 0), half(2), sixBitNumbers(8, 4)};
}

//===------------------------------------------------------------------------------------------===//
// Splitting a constant
//===------------------------------------------------------------------------------------------===//

constexpr int64_t longestBlock = 256;

/// The low `bits` bits of each of eight bytes, side by side.
uint64_t squeeze(uint64_t bytes, int64_t bits) {
  uint64_t pairs = (bytes & 0x00ff00ff00ff00ff) | (bytes & 0xff00ff00ff00ff00) >> (8 - bits);
  uint64_t quads = (pairs & 0x0000ffff0000ffff) | (pairs & 0xffff0000ffff0000) >> (16 - 2 * bits);
  return (quads & 0xffffffff) | (quads >> 32) << (4 * bits);
}

/// Writes one block's part of `plane`. Every piece has a multiple of four elements, and every plane
/// of pieces a multiple of eight, so the loops work on whole words.
void splitBlock(const Plane &plane, const std::byte *block, std::byte *to) {
  namespace endian = llvm::support::endian;
  if (plane.pieces.empty()) {
    std::memcpy(to, block + plane.at, plane.count * plane.bits / CHAR_BIT);
    return;
  }
  std::array<std::byte, longestBlock> elements;
  for (const Piece &piece : plane.pieces) {
    uint32_t mask = 0x01010101 * llvm::maskTrailingOnes<uint32_t>(piece.bits);
    for (int64_t step = 0; step < piece.count; step += 4) {
      std::byte *target = &elements[piece.first + step];
      uint32_t word = (endian::read32le(block + piece.at + step) >> piece.shift & mask)
                      << piece.place;
      // An element's lowest piece comes first.
      endian::write32le(target, piece.place == 0 ? word : word | endian::read32le(target));
    }
  }
  // Each store ends before the bytes that have yet to be read.
  for (int64_t group = 0; group < plane.count / CHAR_BIT; ++group)
    endian::write64le(&elements[group * plane.bits],
                      squeeze(endian::read64le(&elements[group * CHAR_BIT]), plane.bits));
  std::memcpy(to, elements.data(), plane.count * plane.bits / CHAR_BIT);
}

StoredTensor planeOf(const BlobRef &packed, const PlanarFormat &format, const Plane &plane) {
  int64_t blocks = packed->size() / format.blockBytes;
  int64_t bytes = plane.count * plane.bits / CHAR_BIT;
  auto fetch = [packed, &format, &plane, blocks, bytes](std::byte *to) -> Error {
    Bytes from = TW_TRY(packed->read());
    for (int64_t block = 0; block < blocks; ++block)
      splitBlock(plane, from.get() + block * format.blockBytes, to + block * bytes);
    return Error::success();
  };
  return {.elementType = static_cast<int64_t>(plane.dtype),
          .shape = {blocks, bytes / sizeOf(plane.dtype)},
          .blob = Blob::deferred(fetch, blocks * bytes)};
}

/// How often each name is written in `block` and the blocks within it, in any role.
void countNames(const Block &block, llvm::StringMap<int> &counts) {
  for (const std::string &name : llvm::concat<const std::string>(block.parameters, block.results))
    ++counts[name];
  for (const StoredTensor &initializer : block.initializers)
    ++counts[initializer.name];
  for (const Node &node : block.nodes) {
    for (const std::string &name : llvm::concat<const std::string>(node.inputs, node.outputs))
      ++counts[name];
    for (const Block &inner : node.blocks)
      countNames(inner, counts);
  }
}

//===------------------------------------------------------------------------------------------===//
// Splitting in the graph
//===------------------------------------------------------------------------------------------===//

Formula computePlane(GraphBuilder &graph, const Plane &plane, const Formula &blocks) {
  if (plane.dtype == DType::F16) {
    auto byte = [&](int64_t at) { return blocks.slice(1, at, 1).to(DType::I32); };
    return halfWithBits(byte(plane.at) | (byte(plane.at + 1) << CHAR_BIT), DType::F16);
  }
  if (plane.pieces.empty())
    return blocks.slice(1, plane.at, plane.count).to(plane.dtype);
  // The pieces at one place are in order, and those at a higher place end with the last element.
  std::map<int64_t, SmallVector<Formula>> places;
  for (const Piece &piece : plane.pieces) {
    SmallVector<Formula> &parts = places[piece.place];
    if (parts.empty() && piece.first != 0)
      parts.push_back(filled(graph, DType::U8, 0, {shapeOf(TW_TRY(blocks))[0], piece.first}));
    parts.push_back((blocks.slice(1, piece.at, piece.count) >> piece.shift) &
                    ((1 << piece.bits) - 1));
  }
  Formula elements = Formula::concat(places[0], 1);
  for (const auto &[place, parts] : llvm::drop_begin(places))
    elements = elements | (Formula::concat(parts, 1) << place);
  return elements;
}

} // namespace

ArrayRef<PlanarFormat> planarFormats() {
  static const std::vector<PlanarFormat> formats{
      {"gguf:q4_0", 18, 8, {codes(32, 4, fields(2, 16, 4, 16)), half(0)}},
      {"gguf:q8_0", 34, 0, {signedBytes(2, 32), half(0)}},
      {"gguf:q2_k",
       84,
       0,
       {codes(256, 2, fields(16, 64, 2, 32)), half(80), codes(16, 4, {{0, 16, 0, 4, 0, 0}}),
        half(82), codes(16, 4, {{0, 16, 4, 4, 0, 0}})}},
      {"gguf:q4_k", 144, 0, withSixBitMinima(codes(256, 4, fields(16, 128, 4, 32)))},
      {"gguf:q5_k", 176, 0,
       withSixBitMinima(codes(256, 5, fields(48, 128, 4, 32), fields(16, 32, 1, 32, 4)))},
      {"gguf:q6_k",
       210,
       32,
       {codes(256, 6, fields(0, 128, 4, 64), fields(128, 64, 2, 32, 4)), half(208),
        signedBytes(192, 16)}},
  };
  return formats;
}

const PlanarFormat *planarFormatNamed(StringRef name) {
  const auto *found =
      llvm::find_if(planarFormats(), [&](const PlanarFormat &one) { return one.name == name; });
  return found == planarFormats().end() ? nullptr : found;
}

void splitPackedWeights(Graph &graph) {
  auto isPacked = [](const Node &node) { return node.op == "DequantizePacked" && !node.isCall; };
  if (llvm::none_of(graph.body.nodes, isPacked))
    return;
  llvm::StringMap<int> counts;
  countNames(graph.body, counts);
  for (const Port &port : graph.optionalInputs)
    ++counts[port.name];
  llvm::StringMap<StoredTensor *> initializers;
  for (StoredTensor &initializer : graph.body.initializers)
    initializers[initializer.name] = &initializer;

  std::vector<StoredTensor> planes;
  for (Node &node : llvm::make_filter_range(graph.body.nodes, isPacked)) {
    const PlanarFormat *format = planarFormatNamed(node.find("format")->text);
    StoredTensor *packed = initializers.lookup(node.inputs.front());
    // The import reports data of the wrong type or size.
    if (!format || !packed || counts[packed->name] != 2 || packed->shape.size() != 1 ||
        dtypeNumbered(packed->elementType) != DType::U8 ||
        packed->blob->size() % format->blockBytes != 0)
      continue;
    node.inputs.clear();
    std::string name = packed->name;
    for (const Plane &plane : format->planes) {
      while (counts[name]++ != 0)
        name += '\'';
      planes.push_back(planeOf(packed->blob, *format, plane));
      planes.back().name = node.inputs.emplace_back(name);
    }
    packed->blob = nullptr;
  }
  std::erase_if(graph.body.initializers, [](const StoredTensor &one) { return !one.blob; });
  llvm::append_range(graph.body.initializers, planes);
}

SmallVector<Formula> storedPlanes(GraphBuilder &graph, const PlanarFormat &format,
                                  ArrayRef<Value> inputs) {
  SmallVector<Formula> planes;
  for (auto [plane, input] : llvm::zip_equal(format.planes, inputs))
    planes.push_back(unpacked({graph, input}, std::min<int64_t>(plane.bits, CHAR_BIT),
                              {shapeOf(input).front(), plane.count}));
  return planes;
}

SmallVector<Formula> computedPlanes(GraphBuilder &graph, const PlanarFormat &format,
                                    const Formula &blocks) {
  return llvm::to_vector_of<Formula>(llvm::map_range(
      format.planes, [&](const Plane &plane) { return computePlane(graph, plane, blocks); }));
}

Formula weightOf(GraphBuilder &graph, const PlanarFormat &format, ArrayRef<Formula> planes,
                 ArrayRef<Expr> shape) {
  // Elements that share their scale are a group. Without scales of its own, a block is one group.
  bool hasGroups = planes.size() > PlanarFormat::GroupScales;
  int64_t group = format.planes[PlanarFormat::Codes].count /
                  (hasGroups ? format.planes[PlanarFormat::GroupScales].count : 1);
  Shape groups = joined({shape.drop_back(), floorDiv(shape.back(), group)});
  auto parameter = [&](size_t ofBlocks, size_t ofGroups) {
    Formula value =
        hasGroups ? planes[ofBlocks].real() * planes[ofGroups].real() : planes[ofBlocks];
    return value.reshape(joined({groups, Expr(1)}));
  };
  std::optional<Formula> zero;
  if (format.zero != 0)
    zero = filled(graph, DType::U8, static_cast<double>(format.zero));
  Formula weight =
      dequantized(planes[PlanarFormat::Codes].reshape(joined({groups, Expr(group)})),
                  parameter(PlanarFormat::Scale, PlanarFormat::GroupScales), zero, DType::F32);
  if (planes.size() > PlanarFormat::GroupMinima)
    weight = weight - parameter(PlanarFormat::MinimumScale, PlanarFormat::GroupMinima);
  return weight.reshape(shape);
}

} // namespace tw::onnx
