// A code becomes a float without a conversion. Put into the fraction of a power of two, where a
// unit of the code is worth one, it gives that power plus the code. The zero point is treated
// alike, and their difference is exact. A word holds codes of even depth in its lower half and
// their neighbours in its upper half, so one `lop3` and one addition make a register of two.

#include "codegen/gpu/cuda/mma/StagedWeight.h"

#include "codegen/executable/WeightLayout.h"
#include "codegen/gpu/cuda/Ptx.h"

namespace tw::gpu {
namespace {

using ptx::warpThreads;
using Tiles = DecodedProduct::Tiles;

constexpr int64_t wordBits = 32, halfBits = 16, wordBytes = 4;
/// Multiplying by this puts a number into both halves of a word.
constexpr int64_t bothHalves = 0x10001;
constexpr int64_t halfSign = 0x8000;
/// Four neighbouring threads share their two columns.
constexpr int64_t quadThreads = 4, quads = warpThreads / quadThreads;
constexpr int64_t registersInSlice = 4;
constexpr int64_t slicesInStep = DecodedProduct::slicesInStep;

bool holdsCodes(const Tiles &tiles) { return tiles.period == 1; }

/// A thread loads its codes in vectors of this many words, and the warp's vectors lie side by side.
int64_t wordsInVector(const Tiles &codes) {
  return std::min(codes.bytes() / warpThreads, ptx::copyBytes) / wordBytes;
}

std::vector<uint16_t> orderOfCodes(const Tiles &codes) {
  int64_t inHalf = halfBits / codes.view.bits;
  int64_t words = wordsInVector(codes);
  std::vector<uint16_t> order;
  for (int64_t place = 0; place < codes.bytes() / wordBytes; ++place) {
    int64_t lane = place / words % warpThreads;
    int64_t word = place / words / warpThreads * words + place % words;
    for (int64_t half : {0, 1})
      for (int64_t number = word * inHalf; number < (word + 1) * inHalf; ++number) {
        // This is the layout of `mma.sync`'s left operand, slice after slice.
        int64_t column = lane / quadThreads + number % 2 * quads;
        int64_t depth = (number / 2 * quadThreads + lane % quadThreads) * 2 + half;
        order.push_back(column * codes.rows() + depth);
      }
  }
  return order;
}

/// `[quad][row][column of the quad]`
std::vector<uint16_t> orderOfParameters(const Tiles &tiles) {
  std::vector<uint16_t> order;
  for (int64_t quad = 0; quad < quads; ++quad)
    for (int64_t row = 0; row < tiles.rows(); ++row)
      for (int64_t column : {quad, quad + quads})
        order.push_back(column * tiles.rows() + row);
  return order;
}

SmallVector<Val> loadWords(Ptr bytes, int64_t count) {
  Val words = bytes.as(DType::U32).aligned(std::min(count * wordBytes, ptx::copyBytes)).load(count);
  return llvm::map_to_vector(llvm::seq(count), [&](int64_t lane) { return laneOf(words, lane); });
}

/// The words that start with a quad's part of a tile of parameters.
SmallVector<Val> loadQuadWords(const Tiles &tiles, Ptr tile, Val quad) {
  int64_t bits = tiles.bytes() * CHAR_BIT / quads;
  if (bits >= wordBits)
    return loadWords(tile + quad * (bits / CHAR_BIT), bits / wordBits);
  return {loadWords(tile + quad * bits / wordBits * wordBytes, 1)[0] >> quad * bits % wordBits};
}

Val elementOf(const WeightView &view, ArrayRef<Val> words, int64_t number) {
  DType dtype = dtypeOf(view.element);
  Val word = words[number * view.bits / wordBits] >> number * view.bits % wordBits;
  if (isFloat(dtype))
    return bitcast(convert(word, isHalf(dtype) ? DType::U16 : DType::U32), dtype);
  int64_t spare = wordBits - view.bits;
  return convert(bitcast(word << spare, isSignedInteger(dtype) ? DType::I32 : DType::U32) >> spare,
                 dtype);
}

int64_t fractionBitsOf(DType half) { return half == DType::F16 ? 10 : 7; }

/// The bits of two to that power.
int64_t powerOfTwo(DType half, int64_t exponent) {
  int64_t bias = half == DType::F16 ? 15 : 127;
  return (bias + exponent) << fractionBitsOf(half);
}

GpuEmitter &emitterOf(Val value) { return static_cast<GpuEmitter &>(value.emitter()); }

/// `(word & mask) ^ flips` in both halves. ptxas would make two instructions of the two constants.
Val maskAndFlip(Val word, int64_t mask, int64_t flips) {
  std::string text =
      fmt::format("lop3.b32 $0, $1, {:#x}, {:#x}, 0x6a;", mask * bothHalves, flips * bothHalves);
  return ptx::compute(emitterOf(word), text, DType::U32, {word}).front();
}

// Before sm_90, a fused multiply-add is all the arithmetic that bf16 has.
Val mulAddPairs(DType half, Val first, Val second, Val third) {
  return ptx::compute(emitterOf(first), fmt::format("fma.rn.{}x2 $0, $1, $2, $3;", nameOf(half)),
                      DType::U32, {first, second, third})
      .front();
}

Val addPairs(DType half, Val lhs, Val rhs) {
  return mulAddPairs(half, lhs, constantLike(lhs, powerOfTwo(half, 0) * bothHalves), rhs);
}

Val multiplyPairs(DType half, Val lhs, Val rhs) {
  return mulAddPairs(half, lhs, rhs, constantLike(lhs, halfSign * bothHalves));
}

} // namespace

rt::PackLayout packedLayoutOf(const Tiles &tiles) {
  return layoutOf(tiles.view, {tiles.rows(), DecodedProduct::panelColumns,
                               holdsCodes(tiles) ? orderOfCodes(tiles) : orderOfParameters(tiles)});
}

StagedWeight::StagedWeight(ThreadGroup &group, const DecodedProduct &product, const Point &point,
                           int64_t firstBuffer, Val firstPanel, int64_t panels, int64_t width)
    : e(group.e), product(product), lane(narrow(group.thread) % warpThreads) {
  int64_t allPanels =
      llvm::divideCeilSigned(product.weight.view.n.size, DecodedProduct::panelColumns);
  int64_t start = 0;
  for (auto [number, tiles] : llvm::enumerate(product.tiles)) {
    int64_t bytes = std::min(tiles.bytes(), ptx::copyBytes);
    int64_t panelBytes = llvm::divideCeilSigned(tiles.view.k.size, tiles.rows()) * tiles.bytes();
    Ptr source = group.frame.extraBuffer(firstBuffer + static_cast<int64_t>(number), DType::U8) +
                 point.scalar(tiles.view.matrix * allPanels * panelBytes) +
                 widen(firstPanel) * panelBytes;
    int64_t total = panels * tiles.bytes();
    for (int64_t first = 0; first < total; first += warpThreads * bytes) {
      Val offset = lane * bytes + first;
      Val panel = offset / tiles.bytes();
      Val exists = offset < total;
      if (allPanels * DecodedProduct::panelColumns % width != 0)
        exists = exists & (firstPanel + panel < allPanels);
      chunks.push_back({&tiles,
                        source + (widen(panel) * panelBytes + widen(offset % tiles.bytes())),
                        offset + start, bytes, exists});
    }
    starts.push_back(start);
    start += alignUp(total, ptx::copyBytes);
  }
}

void StagedWeight::copy(Ptr slot, Val step, Val isWanted) const {
  for (const Chunk &chunk : chunks) {
    Ptr source = chunk.source + widen(step / chunk.tiles->steps()) * chunk.tiles->bytes();
    // Only whole chunks can bypass the first-level cache.
    bool isWhole = chunk.bytes == ptx::copyBytes;
    bool evicts = isWhole && e.streamsWeights;
    SmallVector<ptx::Argument> arguments{slot + chunk.offset, source, isWanted & chunk.exists};
    if (evicts)
      arguments.emplace_back(ptx::evictFirst(e));
    ptx::execute(e,
                 fmt::format("@$2 cp.async.{}.shared.global{} [$0], [$1], {}{};",
                             isWhole ? "cg" : "ca", evicts ? ".L2::cache_hint" : "", chunk.bytes,
                             evicts ? ", $3" : ""),
                 arguments);
  }
}

StagedWeight::Panel::Panel(const StagedWeight &weight, Ptr slot, int64_t number, const Point &point)
    : e(weight.e), product(weight.product),
      signBit(product.weight.isSigned() ? 1 << (product.weight.bits() - 1) : 0) {
  int64_t blocks = 1;
  for (const Tiles &tiles : llvm::drop_begin(product.tiles))
    blocks = std::max(blocks, tiles.rows());
  parameters.assign(2 * blocks, point);

  for (auto [tiles, start] : llvm::zip_equal(product.tiles, weight.starts)) {
    Ptr tile = slot + (start + number * tiles.bytes());
    if (holdsCodes(tiles)) {
      int64_t vectorBytes = wordsInVector(tiles) * wordBytes;
      for (int64_t first = 0; first < tiles.bytes(); first += warpThreads * vectorBytes)
        codeWords.append(loadWords(tile + weight.lane * vectorBytes + first, wordsInVector(tiles)));
      continue;
    }
    SmallVector<Val> words = loadQuadWords(tiles, tile, weight.lane / quadThreads);
    for (int64_t block = 0; block < blocks; ++block)
      for (int64_t column : {0, 1})
        parameters[2 * block + column].set(
            tiles.view.element,
            elementOf(tiles.view, words, block * tiles.rows() / blocks * 2 + column));
  }
}

Point &StagedWeight::Panel::parametersAt(int64_t slice, int64_t column) {
  return parameters[slice * (std::ssize(parameters) / 2) / slicesInStep * 2 + column];
}

/// The zero point with its sign bit flipped, as a U32. One that is no code counts as zero.
Val StagedWeight::Panel::unsignedZero(int64_t slice, int64_t column) {
  if (!product.zeroCode)
    return e.constant((product.hasCodeAsZero ? product.weight.constantZero().value_or(0) : 0) +
                          signBit,
                      DType::U32);
  Val code = convert(parametersAt(slice, column).get(product.zeroCode), DType::I32);
  return bitcast(code + signBit, DType::U32);
}

/// For the codes that are `shift` bits above the start of each half of `word`.
Val StagedWeight::Panel::subtractInOneStep(Val word, int64_t shift, Val zero) const {
  int64_t power = powerOfTwo(product.dtype, fractionBitsOf(product.dtype) - shift);
  int64_t mask = (1 << product.weight.bits()) - 1;
  return addPairs(product.dtype, maskAndFlip(word, mask << shift, power | signBit << shift),
                  zero * (bothHalves << shift) + (halfSign | power) * bothHalves);
}

// The fraction of a bf16 holds only seven bits. They give 128 to 255. The eighth falls into the
// exponent, where it chooses between -256 and -128.
Val StagedWeight::Panel::subtractBytesInBf16(Val word, Val zero) const {
  constexpr int64_t topBit = 128;
  int64_t power = powerOfTwo(DType::BF16, fractionBitsOf(DType::BF16));
  Val centred = addPairs(DType::BF16, maskAndFlip(word, topBit - 1, power),
                         maskAndFlip(word, topBit, halfSign | power | (topBit ^ signBit)));
  if (!product.zeroCode && product.weight.constantZero().value_or(0) == topBit - signBit)
    return centred;
  Val rest = convert(topBit - bitcast(zero, DType::I32), DType::F32);
  return addPairs(DType::BF16, centred, (bitcast(rest, DType::U32) >> halfBits) * bothHalves);
}

SmallVector<Val> StagedWeight::Panel::integers(int64_t slice) {
  SmallVector<Val> &registers = knownIntegers[slice];
  if (!registers.empty())
    return registers;
  int64_t bits = product.weight.bits();
  // The codes in this many low bits of a half can stay where they are.
  int64_t reach = std::max<int64_t>(std::bit_floor<uint32_t>(fractionBitsOf(product.dtype)), bits);
  for (int64_t number = 0; number < registersInSlice; ++number) {
    int64_t bit = (slice * registersInSlice + number) * bits;
    int64_t shift = bit % reach;
    Val word = codeWords[bit / halfBits] >> (bit % halfBits - shift);
    Val zero = unsignedZero(slice, number % 2);
    registers.push_back(bits > fractionBitsOf(product.dtype)
                            ? subtractBytesInBf16(word, zero)
                            : subtractInOneStep(word, shift, zero));
    if (!product.hasCodeAsZero && product.weight.hasWholeZero) {
      Val other = -convert(parametersAt(slice, number % 2).get(product.weight.zero), DType::F32);
      registers.back() =
          addPairs(product.dtype, registers.back(), ptx::packHalves(other, other, product.dtype));
    }
  }
  return registers;
}

SmallVector<Val> StagedWeight::Panel::weights(int64_t slice) {
  SmallVector<Val> &registers = knownWeights[slice];
  if (!registers.empty())
    return registers;
  const QuantizedWeight &weight = product.weight;
  DType half = product.dtype;
  registers = integers(slice);
  for (int64_t number = 0; Val &pair : registers) {
    Point &point = parametersAt(slice, number++ % 2);
    if (Value scale = narrowBehind(weight.scale);
        product.isScaledInteger() && dtypeOf(scale) == half) {
      Val scales = reinterpret(broadcast(point.get(scale), 2), DType::U32);
      pair = multiplyPairs(half, pair, scales);
      continue;
    }
    Val floats = convert(reinterpret(pair, half), DType::F32);
    if (!weight.hasWholeZero)
      floats = floats - convert(point.get(weight.zero), DType::F32);
    floats = floats * point.get(weight.scale);
    if (weight.offset)
      floats =
          floats + (weight.subtractsOffset ? -point.get(weight.offset) : point.get(weight.offset));
    pair = ptx::packHalves(laneOf(floats, 0), laneOf(floats, 1), half);
  }
  return registers;
}

} // namespace tw::gpu
