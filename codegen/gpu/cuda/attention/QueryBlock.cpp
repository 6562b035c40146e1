#include "codegen/gpu/cuda/attention/QueryBlock.h"

namespace tw::gpu {

using emit::Intervals;

/// `operation` is "min" or "max".
static Val acrossWarp(GpuEmitter &e, StringRef operation, Val number) {
  std::string text = fmt::format("redux.sync.{}.s32 $0, $1, -1;", operation);
  return ptx::execute(e, text, {number}, DType::I32).front();
}

static Val holdsInWarp(GpuEmitter &e, Val condition) {
  return ptx::execute(e, "vote.sync.all.pred $0, $1, -1;", {condition}, DType::Bool).front();
}

static Val holdsInAny(GpuEmitter &e, Val condition, int64_t voters) {
  std::string text =
      fmt::format("bar.red.or.pred $0, {}, {}, $1;", QueryBlock::votingBarrier, voters);
  return ptx::execute(e, text, {condition}, DType::Bool).front();
}

/// The last position in a block of `size` that starts at `first`.
static Val lastOf(Val first, int64_t size, const Expr &extent, const Frame &frame) {
  Val last = narrow(first) + (size - 1);
  if (!exactDiv(extent, size))
    last = minimum(last, narrow(frame.evaluate(extent - 1)));
  return knownSmall(last);
}

AttentionShape::AttentionShape(ThreadGroup &group, const FlashAttention &attention,
                               GpuFlashScheduleAttr schedule)
    : FlashAttention(attention), group(group), frame(group.frame), row(frame.join(queries.rows)),
      blockQueries(schedule.getBlockQueries()), blockKeys(schedule.getBlockKeys()), map(*this),
      masking(frame, attention) {
  if (Value wide = behindRounding(masking.score)) {
    rounding = dtypeOf(masking.score.getDefiningOp()->getOperand(0));
    masking.score = wide;
  }
  if (rounding == DType::F16)
    masking.largestProduct = 0x1p15; // Small enough that adding the lowest f16 hides a key.
  masking.readsMask = storedMask.has_value();
  if (factors.empty())
    unmasked = masking.unmasked(scale);

  auto readsAtKey = [&](Value value, ArrayRef<Value> leaves) {
    return llvm::any_of(structure->slice(value, leaves), [&](Operation *op) {
      return isa<LoadOp, LookupOp>(op) && structure->indicesOf(op->getResult(0)).contains(key);
    });
  };
  auto isByRow = [&](Value value) {
    return !(structure->indicesOf(value) & groupedRows()).empty();
  };
  readsByKey = readsAtKey(masking.score, masking.product);
  for (Operation *op : structure->slice(masking.score, masking.product))
    for (Value operand : op->getOperands())
      if (isByRow(op->getResult(0)) && isa<TensorType>(operand.getType()) && !isByRow(operand) &&
          llvm::is_contained({DType::Bool, DType::F32}, dtypeOf(operand)) &&
          readsAtKey(operand, masking.product))
        ofKeys.push_back(operand);
  SmallVector<Value, 1> known = ofKeys;
  known.push_back(masking.product);
  readsByScore = readsAtKey(masking.score, known);
}

Val AttentionShape::holdsUnmasked(Intervals &intervals) const {
  Val holds = group.e.constant(unmasked.has_value(), DType::Bool);
  if (unmasked)
    for (auto [value, number] : unmasked->conditions)
      holds = holds & intervals.get(value).isAlways(number);
  return holds;
}

void KeySpan::forEach(llvm::function_ref<void(Val)> visit, int64_t step) const {
  Var keyBlock(first);
  first.emitter().loopWhile([&] { return keyBlock.get() < end; },
                            [&] {
                              visit(keyBlock.get());
                              keyBlock.set(keyBlock.get() + step);
                            });
}

QueryBlock::QueryBlock(const AttentionShape &shape, Val headNumber, Val blockNumber)
    : shape(shape), head(Point(shape.frame).at(shape.heads(), headNumber)), headNumber(headNumber),
      number(blockNumber), firstRow(knownSmall(blockNumber * shape.blockQueries)),
      lastRow(lastOf(firstRow, shape.blockQueries, shape.queryCount(), shape.frame)),
      e(shape.group.e), frame(shape.frame) {}

Val QueryBlock::hasRow(Val row) const {
  return exactDiv(shape.queryCount(), shape.blockQueries) ? e.constant(true, DType::Bool)
                                                          : firstRow + row <= lastRow;
}

Point QueryBlock::at(Val row) const {
  Val position = select(hasRow(row), firstRow + row, lastRow);
  return head.at(shape.row, widen(opaque(position)));
}

Point QueryBlock::atKey(Val keyBlock, Val key) const {
  Val first = shape.firstKeyOf(keyBlock);
  Val last = narrow(lastOf(first, shape.blockKeys, shape.keyCount(), frame));
  return head.at(shape.key, knownSmall(minimum(narrow(first + key), last)));
}

Intervals QueryBlock::intervalsAt(const Point &point) const {
  Intervals intervals(frame, point);
  intervals.spread(shape.row, firstRow, lastRow);
  return intervals;
}

Intervals QueryBlock::intervalsOver(Val keyBlock) const {
  Val first = shape.firstKeyOf(keyBlock);
  Intervals intervals = intervalsAt(head);
  intervals.spread(shape.key, first, lastOf(first, shape.blockKeys, shape.keyCount(), frame));
  return intervals;
}

Val QueryBlock::computeUnmasked(Val keyBlock) const {
  if (!shape.readsByKey) {
    Intervals intervals = intervalsOver(keyBlock);
    return shape.holdsUnmasked(intervals);
  }
  // Nothing bounds a stored mask, so the warp's threads share out the keys and read it.
  Val lane = shape.group.thread % ptx::warpThreads;
  Val holds = e.constant(true, DType::Bool);
  for (int64_t first = 0; first < shape.blockKeys; first += ptx::warpThreads) {
    Intervals intervals = intervalsAt(atKey(keyBlock, first + lane));
    holds = holds & shape.holdsUnmasked(intervals);
  }
  return holdsInWarp(e, holds);
}

Val QueryBlock::isUnmasked(Val keyBlock) const {
  if (!shape.unmasked)
    return e.constant(false, DType::Bool);
  Val holds =
      shape.storedMask ? shape.map.leavesAlone(head, number, keyBlock) : computeUnmasked(keyBlock);
  if (!shape.endsInsideBlock())
    return holds;
  Val wholeBlocks = frame.evaluate(floorDiv(shape.keyCount(), shape.blockKeys));
  return holds & (keyBlock < convert(wholeBlocks, DType::I32));
}

KeySpan QueryBlock::visiblePartOf(KeySpan all) const {
  Var first(all.end);
  Var end(all.first);
  auto examine = [&](Val keyBlock) {
    Val isHidden = shape.storedMask ? shape.map.hides(head, number, keyBlock)
                                    : shape.masking.hidesBlock(intervalsOver(keyBlock));
    first.set(select(isHidden, first.get(), minimum(first.get(), keyBlock)));
    end.set(select(isHidden, end.get(), keyBlock + 1));
  };
  // The warp's threads share out the blocks.
  Val lane = convert(shape.group.thread % ptx::warpThreads, DType::I32);
  KeySpan{all.first + lane, all.end}.forEach(examine, ptx::warpThreads);
  return {acrossWarp(e, "min", first.get()), acrossWarp(e, "max", end.get())};
}

Val QueryBlock::mustStartOver(KeySpan span, KeySpan all, int64_t voters, Val needsAllKeys) const {
  Var verdict(e.constant(false, DType::Bool));
  if (shape.skipsKeys() && shape.masking.makesAssumption())
    e.when((span.first > all.first) | (span.end < all.end),
           [&] { verdict.set(holdsInAny(e, needsAllKeys, voters)); });
  return verdict.get();
}

void QueryBlock::overVisibleKeys(KeySpan all, int64_t voters,
                                 llvm::function_ref<Val(KeySpan)> attend) const {
  KeySpan visible = shape.skipsKeys() ? visiblePartOf(all) : all;
  Var first(visible.first);
  Var end(visible.end);
  auto goesOn = [&] {
    KeySpan span{first.get(), end.get()};
    return mustStartOver(span, all, voters, attend(span));
  };
  e.loopWhile(goesOn, [&] {
    first.set(all.first);
    end.set(all.end);
  });
}

} // namespace tw::gpu
