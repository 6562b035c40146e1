#include "codegen/gpu/cuda/attention/KeyPieces.h"

#include "codegen/emit/Softmax.h"

namespace tw::gpu {

/// The floats that one access moves.
constexpr int64_t vectorLanes = 4;
/// The threads that share out the pieces of one vector of results.
constexpr int64_t threadsInVector = 8;

/// 1 where there is a second stage, and otherwise 0.
static Expr isSplit(const Expr &pieces) { return min(pieces - 1, 1); }

KeyPieces::KeyPieces(const AttentionShape &shape, int64_t mostPieces)
    : shape(shape), frame(shape.group.frame), e(shape.group.e),
      pieces(FlashAttention::piecesFor(shape.headCount() * shape.queryBlocks(), shape.keyCount(),
                                       mostPieces)),
      sumsSize(static_cast<int64_t>(llvm::alignTo(shape.width, vectorLanes))),
      recordSize(sumsSize + vectorLanes),
      records(frame.allocate(DType::F32, isSplit(pieces) * shape.headCount() * shape.queryCount() *
                                             pieces * recordSize)) {}

KeySpan KeyPieces::spanOf(Val piece) const {
  Val blocks = frame.evaluate(shape.keyBlocks());
  Val length = frame.evaluate(ceilDiv(shape.keyBlocks(), pieces));
  auto startOf = [&](Val number) { return convert(minimum(number * length, blocks), DType::I32); };
  return {startOf(piece), startOf(piece + 1)};
}

Ptr KeyPieces::recordOf(Val row, Val piece) const {
  return records + (row * frame.evaluate(pieces) + piece) * recordSize;
}

void KeyPieces::finish(const OnlineSoftmax &softmax, ArrayRef<Val> sums, Val firstRow,
                       Val piece) const {
  auto save = [&](const OnlineSoftmax::Row &row) {
    Ptr record = recordOf(firstRow + row.number, piece);
    softmax.forEachColumn(row, [&](Val column, Val some) {
      (record + column).aligned(some.lanes() * sizeOf(DType::F32)).store(some);
      e.when(eq(column, 0), [&] { (record + sumsSize).store(vectorOf({row.largest, row.total})); });
    });
  };
  if (pieces == 1)
    return softmax.store(sums);
  e.when(
      eq(frame.evaluate(pieces), 1), [&] { softmax.store(sums); },
      [&] { softmax.forEachRow(sums, save); });
}

Expr KeyPieces::join() const {
  ThreadGroup &group = shape.group;
  int64_t width = shape.width;
  int64_t lanes = width % vectorLanes == 0 ? vectorLanes : 1;
  Expr vectors = shape.headCount() * shape.queryCount() * (width / lanes);
  int64_t vectorsInGroup = group.size / threadsInVector;

  // Threads past the last vector repeat it, since a shuffle needs every thread of the warp.
  Val wanted = frame.task() * vectorsInGroup + group.thread / threadsInVector;
  Val row = minimum(wanted, frame.evaluate(vectors - 1));
  Val column = takeCoordinate(frame, row, width / lanes) * lanes;
  auto forEachRecord = [&](llvm::function_ref<void(Ptr)> visit) {
    e.loop(group.thread % threadsInVector, frame.evaluate(pieces), threadsInVector,
           [&](Val piece) { visit(recordOf(row, piece)); });
  };

  Var largest(e.constant(-infinity, DType::F32));
  forEachRecord(
      [&](Ptr record) { largest.set(maximum((record + sumsSize).load(), largest.get())); });
  Val top = group.combine({largest.get()}, threadsInVector, emit::maximum)[0];
  Val shift = shiftFor(top);

  Var total(e.constant(0, DType::F32));
  Var sums(e.constant(0, DType::F32, lanes));
  forEachRecord([&](Ptr record) {
    Val weight = weightOf(shape, (record + sumsSize).load() - shift);
    total.set(mulAdd(weight, (record + (sumsSize + 1)).load(), total.get()));
    Val some = (record + column).aligned(lanes * sizeOf(DType::F32)).load(lanes);
    sums.set(mulAdd(weight, some, sums.get()));
  });
  SmallVector<Val> parts{total.get()};
  for (int64_t lane = 0; lane < lanes; ++lane)
    parts.push_back(laneOf(sums.get(), lane));
  parts = group.combine(parts, threadsInVector, std::plus());

  e.when((wanted < frame.evaluate(vectors)) & eq(group.thread % threadsInVector, 0), [&] {
    Val head = row;
    Val inHead = takeCoordinate(frame, head, shape.queryCount());
    Normalizer(shape, Point(frame).at(shape.heads(), head).at(shape.row, inHead), parts.front())
        .store(column, vectorOf(ArrayRef(parts).drop_front()));
  });
  return isSplit(pieces) * ceilDiv(vectors, vectorsInGroup);
}

} // namespace tw::gpu
