#include "codegen/driver/AddSampler.h"

#include "ir/frontend/builder/Formula.h"
#include "runtime/generation/Sampler.h"

namespace tw {
namespace {

using namespace rt::sampler;

/// `[batch, vocabulary]`
Formula lastLogits(GraphBuilder &graph, Value logits) {
  ArrayRef<Expr> shape = shapeOf(logits);
  if (shape.size() < 2 || shape.size() > 3 || !shape.back().asConstant() ||
      !isFloat(dtypeOf(logits)) || !graph.assume().atMost(1, shape[1]))
    return invalid("the logits must be floats of [batch, length, vocabulary], not {}",
                   typeOf(logits).str());
  Formula all(graph, logits);
  return (shape.size() == 3 ? all.at(1, shape[1] - 1) : all).to(DType::F32);
}

/// The candidates' weights lie end to end on a line. Those that start within the share `TopP` of
/// it are kept, and the token is the one at a random point of the kept ones.
Formula sample(GraphBuilder &graph, const Formula &logits, const Formula &given, const Expr &sorted,
               const Expr &unsorted) {
  auto setting = [&](Setting which) { return given.slice(1, which, 1); };
  Formula best = logits.then(&GraphBuilder::sort, 1, sorted, /*isDescending=*/true);
  Formula others = positions(graph, unsorted).expand({shapeOf(TW_TRY(logits))[0], unsorted});
  Formula candidates = Formula::concat({best, others}, 1);
  Formula scores = logits.pick(1, candidates);
  Formula highest = scores.reduce(Fn::Max, 1);
  // An infinite or NaN logit takes all of the chance, as it wins a sort.
  Formula weights =
      select((scores == highest) | (scores != scores), 1,
             select(highest == highest, exp((scores - highest) * setting(InverseTemperature)), 0));
  Formula ends = weights.then(&GraphBuilder::scan, Fn::Add, 1, /*isExclusive=*/false);
  Formula total = ends.slice(1, sorted + unsorted - 1, 1);
  Formula kept = select(ends >= total * setting(TopP), ends, total).reduce(Fn::Min, 1);
  // The second test keeps a point that rounds up to the end out of tokens with no chance.
  Formula isPassed = (ends <= kept * setting(RandomPoint)) & (ends < kept);
  return candidates.pick(1, isPassed.to(DType::I64).sum(1)).dropAxes(1);
}

/// The first of the likeliest tokens, as `[batch]`. NaN counts as the largest, as in a sort.
Formula likeliest(GraphBuilder &graph, const Formula &logits) {
  const Expr &vocabulary = shapeOf(TW_TRY(logits)).back();
  Formula isBest = (logits == logits.reduce(Fn::Max, 1)) | (logits != logits);
  return select(isBest, positions(graph, vocabulary), vocabulary).reduce(Fn::Min, 1).dropAxes(1);
}

} // namespace

Expected<mlir::OwningOpRef<ModuleOp>> withSampler(mlir::OwningOpRef<ModuleOp> decoder) {
  GraphOp op = graphOf(*decoder);
  // A later step of an encoder-decoder has placeholders for the cache of the encoder's states.
  bool hasEncodersCache = false;
  for (auto [name, input] : llvm::zip_equal(op.getInputNames().getAsValueRange<mlir::StringAttr>(),
                                            op.getBody().getArguments()))
    hasEncodersCache |= name.contains(".encoder.") && !input.use_empty();
  Value logits;
  SmallVector<StringRef> names{token};
  SmallVector<Value> outputs{nullptr};
  for (auto [name, value] :
       llvm::zip_equal(op.getOutput().getNames().getAsValueRange<mlir::StringAttr>(),
                       op.getOutput().getValues())) {
    if (name == "logits")
      logits = value;
    if (name.starts_with("present") && !(hasEncodersCache && name.contains(".encoder."))) {
      names.push_back(name);
      outputs.push_back(value);
    }
  }
  if (!logits)
    return invalid("a decoder needs an output \"logits\"");
  // GroupQueryAttention writes each sequence's keys behind as many as its mask has ones.
  bool padsRight = op.walk([](ScatterOp write) {
                       return mlir::WalkResult(llvm::failure(write.getAlong().has_value()));
                     }).wasInterrupted();

  GraphBuilder graph(decoder->getContext());
  graph.adopt(std::move(decoder));
  graph.setNode("sampler");
  Value last = TW_TRY(lastLogits(graph, logits));
  Expr sorted = Expr::symbol("tenweld.sorted");
  Expr unsorted = Expr::symbol("tenweld.unsorted");
  Expr batch = shapeOf(last)[0];
  Value given =
      TW_TRY(graph.input(settings, DType::F32, {Expr::symbol("tenweld.batch"), SettingCount}));
  TW_TRY(graph.input(sizes, DType::U8, {sorted, unsorted, shapeOf(last)[1], padsRight ? 1 : 0, 0}));
  given = TW_TRY(graph.broadcastable(given, {batch, SettingCount}));
  // A single candidate needs neither a sort nor a draw, so each call gives all rows to one side.
  Expr drawn = batch * min(max(sorted + unsorted - 1, 0), 1);
  auto rows = [&](Value all, const Expr &count) { return Formula(graph, all).slice(0, 0, count); };
  outputs.front() = TW_TRY(
      Formula::concat({sample(graph, rows(last, drawn), rows(given, drawn), sorted, unsorted),
                       likeliest(graph, rows(last, batch - drawn))},
                      0));
  return graph.finish(names, outputs);
}

} // namespace tw
