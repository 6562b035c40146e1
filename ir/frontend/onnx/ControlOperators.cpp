// `If` and optional values. Both are decided at import, so a graph holds only the branch taken.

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

/// An optional that holds a tensor is that tensor.
Expected<Value> importElement(const Call &call) {
  if (!call.input(0))
    return invalid("is not supported without an element");
  return call.input(0);
}

Expected<Value> importHasElement(const Call &call) {
  return call.graph.scalar(DType::Bool, call.input(0) ? 1 : 0);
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
      movingElements({"Optional", 15, {0, 1}, importElement, {{"type", Attribute::Type}}}),
      movingElements({"OptionalGetElement", 15, 1, importElement}),
      withEncodings({"OptionalHasElement", 15, {0, 1}, importHasElement}),
  };
}

} // namespace tw::onnx
