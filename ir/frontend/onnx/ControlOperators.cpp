// `If` and optional values. Both are decided at import, so a graph holds only the branch taken.

#include "ir/frontend/onnx/ImportState.h"
#include "ir/frontend/onnx/Operator.h"

namespace tw::onnx {
namespace {

/// What `truth` is for inputs of no special size. Exporters test for 0 and 1 above all.
bool usualValueOf(const Expr &truth) {
  constexpr int64_t usualSize = 128;
  return truth.rewrite([&](const Expr::Atom &atom) {
    return atom.kind == Expr::Atom::Symbol ? std::optional<Expr>(usualSize) : std::nullopt;
  }) != 0;
}

Expected<Results> importIf(const Call &call) {
  TensorType type = typeOf(call.input(0));
  if (type.getDtype() != DType::Bool || !call.graph.assume().equal(type.getNumElements(), 1))
    return invalid("needs one bool as its condition, not {}", type.str());
  for (const Block &branch : call.node.blocks)
    if (!branch.parameters.empty() || branch.results.size() != call.node.outputs.size())
      return invalid("its {} needs no inputs and {} outputs, but has {} and {}", branch.attribute,
                     call.node.outputs.size(), branch.parameters.size(), branch.results.size());

  Value number = TW_TRY(call.operand(0).reshape({}).to(DType::I64));
  Expr truth = TW_TRY(call.graph.known().demandElements(number)).front();
  bool holds = usualValueOf(truth);
  if (!call.graph.assume().equal(truth, holds ? 1 : 0))
    return llvm::make_error<UnknownValue>();
  Expected<Results> results = call.importSubgraph(
      *llvm::find_if(call.node.blocks,
                     [&](const Block &branch) {
                       return branch.attribute == (holds ? "then_branch" : "else_branch");
                     }),
      {});
  if (results || truth.asConstant())
    return results;
  // The branch was a guess, and the condition may be there to keep these shapes out of it.
  llvm::consumeError(results.takeError());
  return llvm::make_error<UnknownValue>();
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
