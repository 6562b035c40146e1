#include "codegen/gpu/cuda/attention/MaskMap.h"

#include "codegen/gpu/cuda/attention/QueryBlock.h"

namespace tw::gpu {

MaskMap::MaskMap(const AttentionShape &shape)
    : shape(shape), frame(shape.frame), e(shape.group.e),
      masks(shape.storedMask.value_or(IndexSet()) & shape.heads()),
      blocks((shape.storedMask ? 1 : 0) * frame.structure.space.volume(masks) *
             shape.queryBlocks() * shape.keyBlocks()),
      entries(frame.allocate(DType::U8, blocks)) {}

Ptr MaskMap::entryOf(const Point &head, Val queryBlock, Val keyBlock) const {
  SmallVector<unsigned> indices = masks.list();
  Val mask = head.scalar(
      linearize(llvm::map_to_vector(indices, Expr::index),
                llvm::map_to_vector(indices, [&](unsigned index) { return frame.extent(index); })));
  Val row = mask * frame.evaluate(shape.queryBlocks()) + knownSmall(queryBlock);
  return entries + row * frame.evaluate(shape.keyBlocks()) + knownSmall(keyBlock);
}

Val MaskMap::hides(const Point &head, Val queryBlock, Val keyBlock) const {
  return ne(entryOf(head, queryBlock, keyBlock).load() & hiddenFlag, 0);
}

Val MaskMap::leavesAlone(const Point &head, Val queryBlock, Val keyBlock) const {
  return ne(entryOf(head, queryBlock, keyBlock).load() & unmaskedFlag, 0);
}

Val MaskMap::flagsAt(const Point &point) const {
  emit::Intervals intervals(frame, point);
  for (unsigned index : (shape.heads() - masks).list())
    intervals.spread(index, e.constant(0), frame.lengthOf(index) - 1);
  Val isUnmasked = shape.holdsUnmasked(intervals);
  return convert(shape.masking.hidesBlock(intervals), DType::U32) * hiddenFlag |
         convert(isUnmasked, DType::U32) * unmaskedFlag;
}

Expr MaskMap::make() const {
  ThreadGroup &group = shape.group;
  Val mask = frame.task();
  Val keyBlock = takeCoordinate(frame, mask, shape.keyBlocks());
  Val queryBlock = takeCoordinate(frame, mask, shape.queryBlocks());
  Point head = Point(frame).at(masks, mask);

  // A thread keeps one key, and goes down the rows.
  auto across = static_cast<int64_t>(llvm::PowerOf2Ceil(shape.blockKeys));
  Val key =
      minimum(keyBlock * shape.blockKeys + minimum(group.thread % across, shape.blockKeys - 1),
              frame.evaluate(shape.keyCount() - 1));
  Point atKey = head.at(shape.key, key);
  atKey.hoist(shape.masking.score, shape.masking.product);
  Val firstRow = queryBlock * shape.blockQueries;
  Val endRow = minimum(firstRow + (shape.maskReadsRows() ? shape.blockQueries : 1),
                       frame.evaluate(shape.queryCount()));
  Var flags(e.constant(hiddenFlag | unmaskedFlag, DType::U32));
  constexpr int64_t rowsAtOnce = 8;
  group.forEachInBatches(firstRow + group.thread / across, endRow, e.constant(threads / across),
                         rowsAtOnce, [&](ThreadGroup::Batch rows) {
                           for (auto [row, isInside] : rows)
                             flags.set(flags.get() & flagsAt(atKey.at(shape.row, row)));
                         });
  Val all = group.combine({flags.get()}, threads, std::bit_and()).front();
  e.when(eq(group.thread, 0),
         [&] { entryOf(head, queryBlock, keyBlock).store(convert(all, DType::U8)); });
  return blocks;
}

} // namespace tw::gpu
