// `If` and optional values. Whether an optional is empty is decided at import. So is an `If` whose
// condition is a constant, or whose branches differ in a rank.

#include "ir/frontend/onnx/Handover.h"
#include "ir/frontend/onnx/LoopBody.h"
#include "ir/support/CancellationPoint.h"

#include "llvm/Support/SaveAndRestore.h"

namespace tw::onnx {
namespace {

/// What `truth` is for inputs of no special size. Exporters test for 0 and 1 above all.
bool usualValueOf(const Expr &truth) {
  constexpr int64_t usualSize = 128;
  return truth.rewrite([&](const Expr::Atom &atom) {
    return atom.kind == Expr::Atom::Symbol ? std::optional<Expr>(usualSize) : std::nullopt;
  }) != 0;
}

Expected<Results> importSide(const Call &call, bool isTaken) {
  auto isChosen = [&](const Block &branch) {
    return branch.attribute == (isTaken ? "then_branch" : "else_branch");
  };
  return call.importSubgraph(*llvm::find_if(call.node.blocks, isChosen), {});
}

/// Both sides, as a `tw.branch`. If that fails in one side alone, `broken` says which.
Expected<Results> importBoth(const Call &call, const Expr &truth, std::optional<bool> &broken) {
  llvm::SaveAndRestore tentative(call.state->isTentative, true);
  Handover handover(call.graph, *call.state);
  std::optional<SmallVector<const Encoding *, 1>> encodings;
  bool isPassedOver = false;
  auto buildSide = [&](bool isTaken) -> Expected<SmallVector<Value>> {
    broken = isTaken;
    Results results = TW_TRY(importSide(call, isTaken));
    broken.reset();
    isPassedOver = llvm::is_contained(results, Value());
    if (isPassedOver || std::exchange(encodings, results.encodings).value_or(results.encodings) !=
                            results.encodings)
      return invalid("its branches give different types");
    return handover.pack(results);
  };
  Expected<SmallVector<Value>> tensors =
      handover.settle([&] { return call.graph.branch(truth, buildSide); });
  if (isPassedOver) {
    llvm::consumeError(tensors.takeError());
    return passedOver(call);
  }
  Results results(handover.unpack(TW_TRY(std::move(tensors))));
  results.encodings = encodings.value_or(results.encodings);
  return results;
}

Expected<Results> importIf(const Call &call) {
  TensorType type = typeOf(call.input(0));
  if (type.getDtype() != DType::Bool || !call.graph.assume().equal(type.getNumElements(), 1))
    return invalid("needs one bool as its condition, not {}", type.str());
  for (const Block &branch : call.node.blocks)
    if (!branch.parameters.empty() || branch.results.size() != call.node.outputs.size())
      return invalid("its {} needs no inputs and {} outputs, but has {} and {}", branch.attribute,
                     call.node.outputs.size(), branch.parameters.size(), branch.results.size());

  Value condition = TW_TRY(call.operand(0).reshape({}));
  Expr truth = TW_TRY(call.graph.measure(condition)).front();
  if (truth.asConstant())
    return importSide(call, truth != 0);
  // The loop around it then takes its open form.
  TW_TRY(call.graph.checkCanStep());
  std::optional<bool> broken;
  if (auto results = llvm::expectedToOptional(importBoth(call, truth, broken)))
    return std::move(*results);
  TW_TRY(checkNotCancelled());

  // One side must do. A call that takes the other compiles again.
  call.state->droppedBranches += broken ? 1 : 0;
  bool followsSizes = call.graph.known().lookup(condition).has_value();
  bool holds = broken ? !*broken : usualValueOf(truth);
  if ((broken || followsSizes) && call.graph.assume().guessEqual(truth, holds ? 1 : 0))
    if (auto results = llvm::expectedToOptional(importSide(call, holds)))
      return std::move(*results);
  return llvm::make_error<UnknownValue>(truth);
}

/// An optional that holds something is that thing.
Expected<Value> importOptional(const Call &call) {
  return call.input(0) ? call.input(0) : call.state->add(std::nullopt);
}

Expected<Value> importGetElement(const Call &call) {
  if (call.state->isEmptyOptional(call.input(0)))
    return invalid("its optional is empty");
  return call.input(0);
}

Expected<Value> importHasElement(const Call &call) {
  bool hasElement = call.input(0) && !call.state->isEmptyOptional(call.input(0));
  return call.graph.scalar(DType::Bool, hasElement ? 1 : 0);
}

} // namespace

std::vector<Operator> controlOperators() {
  return {
      {"If",
       firstOpset,
       1,
       importIf,
       {required({"then_branch", Attribute::Subgraph}),
        required({"else_branch", Attribute::Subgraph})},
       {1, Count::any}},
      withContainers(
          movingElements({"Optional", 15, {0, 1}, importOptional, {{"type", Attribute::Type}}})),
      withContainers(movingElements({"OptionalGetElement", 15, 1, importGetElement})),
      withContainers(withEncodings({"OptionalHasElement", 15, {0, 1}, importHasElement})),
  };
}

} // namespace tw::onnx
