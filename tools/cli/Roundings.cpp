#include "tools/cli/Roundings.h"

#include "ir/interpreter/Interpreter.h"
#include "ir/support/Try.h"
#include "tools/cli/Instance.h"

#include "llvm/ADT/MapVector.h"

namespace tw::cli {
namespace {

bool isStep(Fn fn) { return llvm::is_contained({Fn::Round, Fn::Floor, Fn::Ceil}, fn); }

/// True if the floats in `value` are sure to be integers, as a quantised number plus its zero point
/// is. It looks back through at most `depth` ops.
bool isWhole(Value value, int depth = 4) {
  if (std::optional<double> number = splatOf(value))
    return std::trunc(*number) == *number;
  auto op = stripReshapes(value).getDefiningOp<MapOp>();
  if (!op || depth == 0)
    return false;
  if (llvm::is_contained({Fn::Add, Fn::Sub, Fn::Min, Fn::Max}, op.getFn()))
    return llvm::all_of(op.getInputs(), [&](Value input) { return isWhole(input, depth - 1); });
  return isStep(op.getFn()) || (op.getFn() == Fn::Cast && !isFloat(dtypeOf(op.getInputs()[0])));
}

/// The roundings of each computed value, in the graph's order.
llvm::MapVector<Value, SmallVector<MapOp, 1>> roundingsIn(GraphOp graph) {
  llvm::MapVector<Value, SmallVector<MapOp, 1>> roundings;
  for (MapOp op : graph.getBody().getOps<MapOp>())
    if (Value operand = op.getInputs()[0]; isRounding(op) && operand.getDefiningOp())
      roundings[operand].push_back(op);
  return roundings;
}

/// Gives `mine` those elements of `theirs` that `rounding` tells apart, if they all agree, and
/// returns how many they are.
Expected<int64_t> adoptFlips(MapOp rounding, const DimValues &dims, const Tensor &theirs,
                             Tensor &mine, const Tolerance &tolerance) {
  if (theirs.shape != mine.shape)
    return 0;
  Tensor myResult = TW_TRY(evaluate(rounding, mine, dims));
  Tensor theirResult = TW_TRY(evaluate(rounding, theirs, dims));
  Tensor adopted = TW_TRY(Tensor::copyOf(mine.dtype, mine.shape, mine.data.get()));
  auto at = [](const Tensor &tensor, int64_t offset) {
    return tensor.data.get() + offset * sizeOf(tensor.dtype);
  };
  auto numberAt = [&](const Tensor &tensor, int64_t offset) {
    return readElement<double>(tensor.dtype, at(tensor, offset));
  };
  int64_t flips = 0;
  for (int64_t offset : llvm::seq(mine.numElements())) {
    if (!std::islessgreater(numberAt(myResult, offset), numberAt(theirResult, offset)))
      continue;
    std::copy_n(at(theirs, offset), sizeOf(mine.dtype), at(adopted, offset));
    ++flips;
  }
  if (compare(adopted, mine, tolerance).differences > 0)
    return 0;
  mine = std::move(adopted);
  return flips;
}

} // namespace

bool isRounding(MapOp op) {
  Value operand = op.getInputs()[0];
  return isStep(op.getFn()) || (op.getFn() == Fn::Cast && isInteger(dtypeOf(op)) &&
                                isFloat(dtypeOf(operand)) && !isWhole(operand));
}

mlir::OwningOpRef<ModuleOp> exposeRoundings(ModuleOp module) {
  mlir::OwningOpRef<ModuleOp> copy = module.clone();
  auto roundings = roundingsIn(graphOf(*copy));
  if (roundings.empty())
    return nullptr;
  OutputOp output = graphOf(*copy).getOutput();
  auto values = llvm::to_vector_of<Value>(output.getValues());
  llvm::append_range(values, llvm::make_first_range(roundings));
  setOutputs(graphOf(*copy), values);
  return copy;
}

Expected<FollowedRun> followRoundings(ModuleOp module, ArrayRef<Tensor> inputs,
                                      ArrayRef<Tensor> exposed, std::optional<double> relative) {
  DimValues dims = TW_TRY(bindInputs(graphOf(module), inputs));
  auto roundings = roundingsIn(graphOf(module));
  ArrayRef<Tensor> theirs = exposed.take_back(roundings.size());
  FollowedRun run;
  Error failure = Error::success();
  auto follow = [&](Operation *op, llvm::MutableArrayRef<Tensor> results) {
    for (auto [value, tensor] : llvm::zip_equal(op->getResults(), results)) {
      auto *found = roundings.find(value);
      if (found == roundings.end())
        continue;
      for (MapOp rounding : found->second) {
        int64_t flips = 0;
        const Tensor &other = theirs[found - roundings.begin()];
        failure =
            llvm::joinErrors(std::move(failure),
                             adoptFlips(rounding, dims, other, tensor, {relative}).moveInto(flips));
        run.flips += flips;
      }
    }
  };
  Error interpreting = interpret(module, inputs, follow).moveInto(run.outputs);
  TW_TRY(llvm::joinErrors(std::move(failure), std::move(interpreting)));
  return run;
}

} // namespace tw::cli
