#include "codegen/gpu/attention/QueryBlock.h"

#include "codegen/gpu/Ptx.h"

#include <limits>

namespace tw::gpu {

/// `operation` is "min" or "max".
static Val acrossWarp(GpuEmitter &e, StringRef operation, Val number) {
  std::string text = fmt::format("redux.sync.{}.u32 $0, $1, -1;", operation);
  return convert(ptx::execute(e, text, {convert(number, DType::U32)}, DType::U32)[0], DType::I64);
}

static Val holdsInWarp(GpuEmitter &e, Val condition) {
  return ptx::execute(e, "vote.sync.all.pred $0, $1, -1;", {condition}, DType::Bool).front();
}

static Val holdsInAny(GpuEmitter &e, Val condition, int64_t voters) {
  std::string text =
      fmt::format("bar.red.or.pred $0, {}, {}, $1;", QueryBlock::votingBarrier, voters);
  return ptx::execute(e, text, {condition}, DType::Bool).front();
}

static IndexSet batchAround(const FlashAttention &attention, IndexSet rows) {
  return (attention.batch | attention.rows) - rows;
}

AttentionShape::AttentionShape(ThreadGroup &group, const FlashAttention &attention, IndexSet rows,
                               int64_t blockQueries, int64_t blockKeys)
    : group(group), attention(attention), formula(group.frame.structure, attention),
      row(group.frame.join(rows)), batch(batchAround(attention, rows)), blockQueries(blockQueries),
      blockKeys(blockKeys) {}

QueryBlock::QueryBlock(const AttentionShape &shape, Val headNumber, Val blockNumber)
    : shape(shape), head(Point(shape.group.frame).at(shape.batch, headNumber)),
      firstRow(narrowed(blockNumber * shape.blockQueries)),
      lastRow(exactDiv(shape.rows(), shape.blockQueries)
                  ? firstRow + (shape.blockQueries - 1)
                  : minimum(firstRow + shape.blockQueries, head.scalar(shape.rows())) - 1),
      e(shape.group.e), frame(shape.group.frame) {}

Point QueryBlock::at(Val row) const {
  return head.at(shape.row, narrowed(minimum(firstRow + row, lastRow)));
}

Intervals QueryBlock::intervalsAt(const Point &point) const {
  Intervals intervals(frame, point);
  intervals.spread(shape.row, firstRow, lastRow);
  return intervals;
}

Intervals QueryBlock::intervalsOver(Val keyBlock) const {
  Val first = narrowed(keyBlock * shape.blockKeys);
  Val end = first + shape.blockKeys;
  Intervals intervals = intervalsAt(head);
  intervals.spread(shape.attention.key, first,
                   (shape.endsInsideBlock() ? minimum(end, frame.evaluate(shape.keys())) : end) -
                       1);
  return intervals;
}

Val QueryBlock::isPlain(Val keyBlock) const {
  const std::optional<ScoreFormula::Plain> &plain = shape.formula.plain;
  Val holds = e.constant(plain.has_value(), DType::Bool);
  if (!plain)
    return holds;
  Val keys = frame.evaluate(shape.keys());
  if (shape.endsInsideBlock())
    holds = (keyBlock + 1) * shape.blockKeys <= keys;
  auto check = [&](Intervals intervals) {
    for (auto [value, number] : plain->conditions)
      holds = holds & intervals.get(value).isAlways(number);
  };
  if (!shape.formula.readsByKey) {
    check(intervalsOver(keyBlock));
    return holds;
  }
  // Nothing bounds a stored mask, so the warp's threads share out the keys and read it.
  Val lane = shape.group.thread % ptx::warpThreads;
  for (int64_t first = 0; first < shape.blockKeys; first += ptx::warpThreads) {
    Val key = keyBlock * shape.blockKeys + (first + lane) % shape.blockKeys;
    check(intervalsAt(head.at(shape.attention.key, minimum(key, keys - 1))));
  }
  return holdsInWarp(e, holds);
}

KeySpan QueryBlock::visiblePartOf(KeySpan all) const {
  const ScoreFormula &formula = shape.formula;
  Var first(all.end);
  Var end(all.first);
  e.loop(all.first + shape.group.thread % ptx::warpThreads, all.end, ptx::warpThreads,
         [&](Val keyBlock) {
           Intervals intervals = intervalsOver(keyBlock);
           intervals.assume(formula.product, -formula.largestProduct(), formula.largestProduct());
           Val isHidden =
               intervals.get(formula.score)
                   .isAtMost(formula.hidesFinitely ? ScoreFormula::hidingScore
                                                   : -std::numeric_limits<double>::infinity());
           first.set(select(isHidden, first.get(), minimum(first.get(), keyBlock)));
           end.set(select(isHidden, end.get(), keyBlock + 1));
         });
  return {acrossWarp(e, "min", first.get()), acrossWarp(e, "max", end.get())};
}

void QueryBlock::overVisibleKeys(KeySpan all, int64_t voters,
                                 llvm::function_ref<Val(KeySpan)> attend) const {
  KeySpan visible = shape.formula.hasKeyPosition ? visiblePartOf(all) : all;
  if (!shape.formula.hasKeyPosition || !shape.formula.hidesFinitely) {
    attend(visible);
    return;
  }
  Var first(visible.first);
  Var end(visible.end);
  Var goesOn(e.constant(true, DType::Bool));
  e.loopWhile([&] { return goesOn.get(); },
              [&] {
                Val isBlind = attend({first.get(), end.get()});
                goesOn.set(false);
                e.when((first.get() > all.first) | (end.get() < all.end),
                       [&] { goesOn.set(holdsInAny(e, isBlind, voters)); });
                first.set(all.first);
                end.set(all.end);
              });
}

} // namespace tw::gpu
