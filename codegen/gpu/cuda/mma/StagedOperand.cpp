#include "codegen/gpu/cuda/mma/StagedOperand.h"

#include "codegen/gpu/cuda/Ptx.h"

namespace tw::gpu {

constexpr int64_t lineBytes = MmaProduct::stepBytes;
constexpr int64_t chunksInLine = lineBytes / ptx::copyBytes;

StagedOperand::StagedOperand(ThreadGroup &group, const MmaOperand &operand, Point point,
                             Place place)
    : group(group), frame(group.frame), operand(operand), point(std::move(point)), place(place),
      dtype(dtypeOf(operand.value)), lineElements(lineBytes / sizeOf(dtype)),
      chunkElements(ptx::copyBytes / sizeOf(dtype)),
      run(frame.extent(frame.innermostOf(operand.isAlongDepth ? place.depth : place.own))) {
  Val thread = narrow(group.thread);
  int64_t across = operand.isAlongDepth
                       ? std::max(place.bytes / ptx::copyBytes, group.size / place.side)
                       : chunksInLine;
  Val along = thread % across * chunkElements;
  for (int64_t first = 0; first < place.side; first += group.size / across) {
    Val line = thread / across | first;
    Val own = operand.isAlongDepth ? line : line / lineElements * lineElements | along;
    Val depth = operand.isAlongDepth ? along : line % lineElements;
    Point start = this->point.along(place.own, inside(place.own, place.first + widen(own), 1));
    chunks.push_back({widen(own), widen(depth), offsetOf(own, depth), start});
  }
}

// Lines across the depth come in squares, each with one line for each element of the step.
template <typename Number>
std::pair<Number, Number> StagedOperand::locate(Number own, Number depth) const {
  if (operand.isAlongDepth)
    return {own, depth * sizeOf(dtype)};
  return {own / lineElements * lineElements | depth, own % lineElements * sizeOf(dtype)};
}

Val StagedOperand::offsetOf(Val own, Val depth) const {
  auto [line, byte] = locate(own, depth);
  return line * lineBytes | (byte ^ line % chunksInLine * ptx::copyBytes);
}

Lanes StagedOperand::inside(unsigned index, Val position, int64_t lanes) const {
  if (index == place.depth && exactDiv(frame.extent(index), lineElements))
    return {position, lanes};
  Expr end = operand.isOneRun ? roundUp(frame.extent(index), lanes) : frame.extent(index);
  return {minimum(position, frame.evaluate(end - lanes)), lanes};
}

Point StagedOperand::pointOf(const Chunk &chunk, Val begin, int64_t shift, int64_t lanes) const {
  Val depth = begin + chunk.depth;
  if (operand.isAlongDepth)
    return chunk.line.along(place.depth, inside(place.depth, depth + shift, lanes));
  return point.along(place.own, inside(place.own, place.first + chunk.own + shift, lanes))
      .along(place.depth, inside(place.depth, depth, 1));
}

// Where a load's offset is a sum of the line's and the depth's, the lines share the second part,
// and an element then takes one addition.
Val StagedOperand::read(const Chunk &chunk, Val begin, int64_t shift, int64_t lanes) const {
  Point here = pointOf(chunk, begin, shift, lanes);
  auto load = operand.value.getDefiningOp<LoadOp>();
  if (!load || lanes > 1 || !operand.isAlongDepth)
    return here.get(operand.value);
  IndexSet depth = frame.membersOf(place.depth);
  Expr start = load.getOffset();
  for (unsigned index : depth.list())
    start = start.withIndex(index, 0);
  Expr rest = load.getOffset() - start;
  if (!depth.includes(rest.indices()))
    return here.get(operand.value);
  return (frame.buffer(load.getBuffer()) + chunk.line.scalar(start) + here.scalar(rest)).load();
}

void StagedOperand::copyShare(Ptr to, Val begin, Val condition, int64_t share,
                              int64_t shares) const {
  auto load = operand.value.getDefiningOp<LoadOp>();
  Expr depth = frame.extent(place.depth);
  for (const Chunk &chunk : ArrayRef(chunks)
                                .take_front(chunks.size() * (share + 1) / shares)
                                .drop_front(chunks.size() * share / shares)) {
    Ptr from = frame.buffer(load.getBuffer()) +
               pointOf(chunk, begin, 0, chunkElements).scalar(load.getOffset());
    Val left = frame.evaluate(depth) - (begin + chunk.depth);
    Val bytes;
    if (operand.isOneRun && !exactDiv(depth, chunkElements))
      bytes = minimum(maximum(left, 0), chunkElements) * sizeOf(dtype);
    else if (!exactDiv(depth, lineElements))
      bytes = select(left > 0, ptx::copyBytes, 0);
    ptx::copyPartAsync(to + chunk.offset, from, bytes, condition);
  }
}

void StagedOperand::copyThroughRegisters(Ptr to, Val begin) const {
  int64_t lanes = chunkElements;
  while (!exactDiv(run, lanes))
    lanes /= 2;
  Val depth = frame.evaluate(frame.extent(place.depth));
  // Every load comes before the first store, so all are in flight together.
  SmallVector<Val> pieces;
  for (const Chunk &chunk : chunks)
    for (int64_t shift = 0; shift < chunkElements; shift += lanes)
      pieces.push_back(broadcast(read(chunk, begin, shift, lanes), lanes));
  for (int64_t first = 0; const Chunk &chunk : chunks) {
    Val elements = emit::fromLanes(chunkElements, [&](int64_t lane) {
      return laneOf(pieces[(first + lane) / lanes], lane % lanes);
    });
    // The bytes past the depth are cleared a word at a time.
    Val left = minimum(maximum(depth - (begin + chunk.depth), 0), chunkElements);
    Val bits = convert(operand.isAlongDepth ? left : minimum(left, 1) * chunkElements, DType::I32) *
               (CHAR_BIT * sizeOf(dtype));
    constexpr int64_t wordBits = 32;
    Val mask = emit::fromLanes(ptx::copyBytes / sizeOf(DType::U32), [&](int64_t word) {
      Val kept = convert(minimum(maximum(bits - word * wordBits, 0), wordBits), DType::U64);
      return convert((constantLike(kept, 1) << kept) - 1, DType::U32);
    });
    (to + chunk.offset)
        .as(DType::U32)
        .aligned(ptx::copyBytes)
        .store(reinterpret(elements, DType::U32) & mask);
    first += chunkElements;
  }
}

Expr StagedOperand::obstacle() const {
  return (operand.view ? operand.view->misalignment() : 1) +
         (operand.isOneRun ? 0 : mod(run, chunkElements));
}

void StagedOperand::copy(Ptr to, Val begin) const {
  auto copyDirectly = [&] { copyShare(to, begin, {}, 0, 1); };
  if (isAlwaysDirect())
    copyDirectly();
  else if (provablyAtMost(1, obstacle()))
    copyThroughRegisters(to, begin);
  else
    group.e.when(eq(frame.evaluate(obstacle()), 0), copyDirectly,
                 [&] { copyThroughRegisters(to, begin); });
}

// The registers are the two halves of the 16 rows, first for one half of the depth and then
// for the other, which f64 lacks. A right operand has the middle two swapped, since `mma.sync`
// takes its pairs from neighbouring registers. What is known now is kept apart, so that a thread
// needs few addresses.
SmallVector<Val> StagedOperand::load(Ptr from, Val base, int64_t own, int64_t depth,
                                     bool isRight) const {
  constexpr int64_t halfRows = 8;
  Val lane = narrow(group.thread) % ptx::warpThreads;
  auto at = [&](Val threadOwn, Val threadDepth, int64_t moreOwn = 0, int64_t moreDepth = 0) {
    auto [line, byte] = locate(own + moreOwn, depth + moreDepth);
    int64_t swizzled = byte ^ line % chunksInLine * ptx::copyBytes;
    return from + (offsetOf(narrow(base) | threadOwn, threadDepth) ^ swizzled) + line * lineBytes;
  };

  if (dtype == DType::F64)
    return {at(lane / 4, lane % 4).as(dtype).load(),
            at(lane / 4, lane % 4, halfRows).as(dtype).load()};

  SmallVector<Val> registers;
  Val halfOwn = lane / (isRight ? 2 * halfRows : halfRows) % 2 * halfRows;
  Val halfDepth = lane / (isRight ? halfRows : 2 * halfRows) % 2 * chunkElements;
  if (operand.isAlongDepth)
    registers = ptx::loadMatrices(at(halfOwn | lane % halfRows, halfDepth));
  else if (isHalf(dtype))
    registers = ptx::loadMatrices(at(halfOwn, halfDepth | lane % halfRows), /*isTransposed=*/true);
  else
    for (int64_t number : isRight ? std::array{0, 2, 1, 3} : std::array{0, 1, 2, 3})
      registers.push_back(at(lane / 4, lane % 4, number % 2 * halfRows, number / 2 * chunkElements)
                              .as(DType::U32)
                              .load());
  return dtype == DType::F32 ? llvm::map_to_vector(registers, ptx::roundToTf32) : registers;
}

} // namespace tw::gpu
