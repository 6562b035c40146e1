// `ldmatrix` gives a thread the floats `c` and `4 + c` of each eight along the depth, and `wgmma`
// takes a register for the neighbours `2 * c` and `2 * c + 1`. A sum does not care about its order,
// so the right operand's parts are interleaved in the same way.

#include "codegen/gpu/cuda/mma/SplitOperands.h"

#include "codegen/executable/SplitPacking.h"

namespace tw::gpu {
namespace {

/// Each register holds the same part of two floats.
using Parts = std::array<Val, SplitPartCount>;

constexpr int64_t lineBytes = MmaProduct::stepBytes, partLineBytes = lineBytes / 2;
constexpr int64_t stepDepth = lineBytes / sizeof(float), wgmmaDepth = ptx::depthBytes / 2;
/// A thread holds this many registers of each part of a step of the left operand.
constexpr int64_t registersInPart = 4 * stepDepth / wgmmaDepth;
constexpr int64_t warpRows = 16;
/// Lines are swizzled in chunks of this size.
constexpr int64_t chunkBytes = 16;

Parts split(Val first, Val second) {
  Parts parts;
  first = bitcast(first, DType::F32) * splitScale;
  second = bitcast(second, DType::F32) * splitScale;
  for (Val &part : parts) {
    part = ptx::packHalves(first, second, DType::BF16);
    first = first - bitcast(part << 16, DType::F32);
    second = second - bitcast(part & 0xffff0000, DType::F32);
  }
  return parts;
}

Ring ringOfParts(ThreadGroup &group, int64_t columns) {
  int64_t bytes = columns * MmaProduct::partBytes;
  return {group, shareDynamic(group, DType::U8, MmaProduct::partStages * bytes),
          MmaProduct::partStages, bytes};
}

} // namespace

SplitOperands::SplitOperands(ThreadGroup &group, const Ring &operands, int64_t rows,
                             int64_t columns, bool isPrepacked)
    : e(group.e), lane(narrow(group.thread) % ptx::warpThreads), operands(operands), rows(rows),
      columns(columns), isPrepacked(isPrepacked),
      parts(isPrepacked ? operands.from(rows * lineBytes) : ringOfParts(group, columns)),
      turns{e, rows / (ptx::warpsInWarpgroup * warpRows)} {}

void SplitOperands::arrive(const ptx::Barrier &barrier) const {
  ptx::fenceAsyncProxy(e);
  ptx::syncWarp(e);
  barrier.arrive(eq(lane, 0));
}

void SplitOperands::splitRight(const MmaProduct &product, Val position, Val thread) const {
  // A thread turns two chunks of floats into one chunk of each part.
  constexpr int64_t threadsInLine = partLineBytes / chunkBytes;
  constexpr int64_t linesInRound = splitterWarps * ptx::warpThreads / threadsInLine;
  bool isAlongDepth = product.right.isAlongDepth;
  Val chunk = thread % threadsInLine;
  Val turn = thread / threadsInLine;
  // Two lines are accessed together. This order of each eight keeps them in different banks,
  // whether or not the lines are then interleaved.
  Val line = (turn & ~7) | (((turn & 7) >> 1) ^ (turn & 1) * 5);
  Val partLine = isAlongDepth ? line : (line & ~7) | (line & 3) << 1 | (line & 4) >> 2;
  Val from = line * lineBytes + (2 * chunk ^ (line & 7)) * chunkBytes;
  Val to = partLine * partLineBytes + (chunk ^ (partLine >> 1 & 3)) * chunkBytes;

  Ring::Slot source = operands.at(position);
  Ring::Slot target = parts.at(position);
  auto chunkAt = [](Ptr bytes) { return bytes.as(DType::U32).aligned(chunkBytes); };
  using Floats = std::array<Val, 2>;
  auto load = [&](int64_t first) -> Floats {
    // A thread whose line is past the end loads an earlier one, which is cheaper than a branch.
    Val start = constantLike(turn, first);
    if (first + linesInRound > columns)
      start = select(first + turn < columns, start, first - linesInRound);
    Ptr lines = source.memory + (rows + start) * lineBytes;
    return {chunkAt(lines + from).load(4), chunkAt(lines + (from ^ chunkBytes)).load(4)};
  };
  auto store = [&](int64_t first, const Floats &floats) {
    std::array<Parts, 4> pairs;
    for (int64_t pair = 0; pair < 4; ++pair)
      pairs[pair] = isAlongDepth ? split(laneOf(floats[0], pair), laneOf(floats[1], pair))
                                 : split(laneOf(floats[pair / 2], pair % 2 * 2),
                                         laneOf(floats[pair / 2], pair % 2 * 2 + 1));
    for (int64_t part = 0; part < SplitPartCount; ++part)
      chunkAt(target.memory + (part * columns + first) * partLineBytes + to)
          .store(emit::fromLanes(4, [&](int64_t pair) { return pairs[pair][part]; }));
  };

  source.awaitFull();
  Floats next = load(0);
  target.awaitEmpty();
  // The loads run one round ahead. More would be no faster, and would take registers.
  int64_t first = 0;
  for (; first + linesInRound < columns; first += linesInRound)
    store(first, std::exchange(next, load(first + linesInRound)));
  e.when(first + turn < columns, [&] { store(first, next); });
  arrive(target.full);
  source.empty.arrive(eq(lane, 0));
}

Val SplitOperands::describePart(const MmaProduct &product, Ptr slot, int64_t part,
                                int64_t depth) const {
  bool isAlongDepth = hasPartsAlongDepth(product);
  return ptx::advance(
      ptx::describe(slot, partLineBytes, isAlongDepth ? 0 : stepDepth * partLineBytes),
      part * columns * partLineBytes +
          depth * (isAlongDepth ? sizeOf(DType::BF16) : partLineBytes));
}

std::array<SmallVector<Val>, 3> SplitOperands::splitLeft(Val position, Val warp) const {
  Val line = narrow(warp) * warpRows + lane % warpRows;
  Ring::Slot source = operands.at(position);
  source.awaitFull();
  std::array<SmallVector<Val>, SplitPartCount> left;
  for (int64_t first = 0; first < registersInPart; first += 2) {
    SmallVector<Val> floats = ptx::loadMatrices(
        source.memory + (line * lineBytes + ((first | lane / warpRows) ^ (line & 7)) * chunkBytes));
    for (int64_t half : {0, 1})
      for (auto [registers, part] : llvm::zip_equal(left, split(floats[half], floats[half + 2])))
        registers.push_back(part);
  }
  for (SmallVector<Val> &registers : left)
    registers = ptx::pin(registers);
  // A slot that has the parts too is given back after their last product.
  if (isPrepacked)
    ptx::fenceAsyncProxy(e);
  else
    arrive(source.empty);
  return left;
}

// The product of two high parts has only 16 bits, so it is truncated only if other terms join it.
// Its own step's smaller products would, and so it is added along with those of the next step. A
// result that has a single term is then rounded only once, as in a plain sum.
Registers SplitOperands::multiply(const MmaProduct &product, Val first, Val steps, Val warp) const {
  Registers sums(columns / 2, e.constant(0, DType::F32));
  Registers pending(columns / 2, e.constant(0, DType::F32));
  Registers earlierHigh(registersInPart, e.constant(0, DType::U32));

  /// The registers of a left part, and which part of which step's right operand they multiply.
  struct Term {
    ArrayRef<Val> left;
    int64_t rightPart;
    Val position;
  };
  // Where `frees` holds, the last term's slot is then given back.
  auto add = [&](ArrayRef<Term> terms, Val frees) {
    SmallVector<Val> running = ptx::pin(pending.get());
    Val accumulates = e.constant(false, DType::Bool);
    turns.await(warp / ptx::warpsInWarpgroup);
    ptx::wgmmaFence(e);
    for (const Term &term : terms)
      for (int64_t depth = 0; depth < stepDepth; depth += wgmmaDepth)
        running = ptx::wgmma(
            DType::BF16, term.left.slice(depth / 4, 4),
            describePart(product, parts.at(term.position).memory, term.rightPart, depth), running,
            {false, !hasPartsAlongDepth(product), std::exchange(accumulates, Val())});
    ptx::wgmmaCommit(e);
    turns.pass(warp / ptx::warpsInWarpgroup);
    ptx::wgmmaWait(e, 0);
    pending.set(ptx::pin(running));
    parts.at(terms.back().position).empty.arrive(frees);
    for (auto [number, term] : llvm::enumerate(pending.get()))
      sums[number].set(mulAdd(term, 1 / (splitScale * splitScale), sums[number].get()));
  };

  e.loop(0, widen(steps), 1, [&](Val done) {
    Val now = first + narrow(done);
    // In the first step the earlier high parts are zeros.
    Val before = now - narrow(minimum(done, 1));
    auto [high, middle, low] = splitLeft(now, warp);
    SmallVector<Val> earlier = ptx::pin(earlierHigh.get());
    if (!isPrepacked)
      parts.at(now).awaitFull();
    add({{low, HighPart, now},
         {high, LowPart, now},
         {middle, MiddlePart, now},
         {middle, HighPart, now},
         {high, MiddlePart, now},
         {earlier, HighPart, before}},
        eq(lane, 0) & (done > 0));
    earlierHigh.set(ptx::pin(high));
  });
  e.when(steps > 0,
         [&] { add({{ptx::pin(earlierHigh.get()), HighPart, first + steps - 1}}, eq(lane, 0)); });
  return sums;
}

Val replaceNonFinite(const Product &product, const SplitWeight *weight, const Point &point,
                     Val sums) {
  Val isFinite = abs(sums) < infinity;
  Var result(sums);
  emit::Emitter &e = sums.emitter();
  e.when(anyLane(~isFinite), [&] {
    // NaN usually fills whole rows, and then the first term shows that the sum is right as it is.
    Point first = point.at(reducedIndices(product.dot), e.constant(0));
    Val term = first.get(product.lhs);
    Val isRight = isFinite | isNan(weight ? term : term * first.get(product.rhs));
    e.when(anyLane(~isRight), [&] {
      Val plain = weight ? weight->plainSums(point) : Point(point).get(product.sum());
      result.set(select(isRight, sums, plain));
    });
  });
  return result.get();
}

} // namespace tw::gpu
