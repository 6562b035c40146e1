// Runs a graph: checks the inputs and the guards, then takes the ops in order.

#include "ir/interpreter/Interpreter.h"

#include "ir/analysis/Means.h"
#include "ir/interpreter/Faults.h"
#include "ir/interpreter/Launch.h"
#include "ir/interpreter/Position.h"
#include "ir/interpreter/Scalar.h"
#include "ir/support/Try.h"

namespace tw {

using namespace interpreter;

/// Checks one input, and adds the sizes of its named dimensions to `dims`.
static Error bindInput(StringRef name, TensorType type, const Tensor &input, DimValues &dims) {
  auto mismatch = [&](const std::string &detail) {
    return makeError(ErrorKind::Input, "input \"{}\" must be {}{}, not {}[{}]", name, type.str(),
                     detail, nameOf(input.dtype), fmt::join(input.shape, ", "));
  };
  if (input.dtype != type.getDtype() || std::ssize(input.shape) != type.getRank())
    return mismatch("");
  for (auto [dim, size] : llvm::zip_equal(type.getShape(), input.shape)) {
    std::optional<StringRef> symbol = dim.asSymbol();
    int64_t expected = symbol ? dims.try_emplace(*symbol, size).first->second : dim.constantTerm();
    if (size != expected)
      return mismatch(symbol ? fmt::format(" with {} = {}", *symbol, expected) : "");
  }
  return Error::success();
}

static Error checkGuard(GuardOp guard, const DimValues &dims) {
  int64_t lhs = valueOf(guard.getLhs(), dims);
  int64_t rhs = valueOf(guard.getRhs(), dims);
  if (guard.getRelation() == Relation::Eq ? lhs == rhs : lhs <= rhs)
    return Error::success();
  return makeError(ErrorKind::Input, "{} needs {}, but the two sides are {} and {}",
                   describe(guard), guard.getCondition(), lhs, rhs);
}

Expected<DimValues> bindInputs(GraphOp graph, ArrayRef<Tensor> inputs) {
  if (inputs.size() != graph.getBody().getNumArguments())
    return makeError(ErrorKind::Input, "the model takes {} inputs, not {}",
                     graph.getBody().getNumArguments(), inputs.size());
  DimValues dims;
  for (auto [name, argument, input] :
       llvm::zip_equal(graph.getInputNames().getAsValueRange<mlir::StringAttr>(),
                       graph.getBody().getArguments(), inputs))
    TW_TRY(bindInput(name, typeOf(argument), input, dims));
  for (GuardOp guard : graph.getBody().getOps<GuardOp>())
    TW_TRY(checkGuard(guard, dims));
  return dims;
}

namespace {

/// The tensors that some op has yet to read.
class LiveTensors {
public:
  void define(mlir::ValueRange values, ArrayRef<Tensor> tensors) {
    for (auto [value, tensor] : llvm::zip_equal(values, tensors))
      if (!value.use_empty())
        live[value] = {tensor, value.getNumUses()};
  }

  SmallVector<Tensor> takeOperands(Operation &op) {
    SmallVector<Tensor> operands;
    for (Value operand : op.getOperands()) {
      Entry &entry = live[operand];
      operands.push_back(entry.tensor);
      if (--entry.usesLeft == 0)
        live.erase(operand);
    }
    return operands;
  }

private:
  struct Entry {
    Tensor tensor;
    unsigned usesLeft = 0;
  };
  llvm::DenseMap<Value, Entry> live;
};

} // namespace

static Expected<SmallVector<Tensor>> runBody(mlir::Block &body, ArrayRef<Tensor> arguments,
                                             const DimValues &dims,
                                             ResultObserver observe = nullptr);

static Expected<SmallVector<Tensor>> runLoop(LoopOp loop, ArrayRef<Tensor> operands,
                                             DimValues dims) {
  SmallVector<Tensor> arguments(operands);
  for (int64_t step = 0, steps = valueOf(loop.getSteps(), dims); step < steps; ++step) {
    dims[loop.getCounter()] = step;
    llvm::copy(TW_TRY(runBody(loop.getBody(), arguments, dims)), arguments.begin());
  }
  arguments.truncate(loop.getNumResults());
  return arguments;
}

/// A mean is rounded once, so that of equal values is that value. A compiled model makes it so
/// wherever it subtracts the mean.
static void writeMeans(ReduceOp sum, const Tensor &input, const Tensor &result) {
  Position position(input.shape.size());
  auto kept = llvm::to_vector(llvm::seq(std::ssize(position)));
  llvm::erase_if(kept, [&](int64_t axis) { return llvm::is_contained(sum.getAxes(), axis); });
  int64_t offset = 0;
  sweep(position, kept, input.shape, [&] {
    Accumulator total(Fn::Add, input.dtype);
    sweep(position, sum.getAxes(), input.shape, [&] {
      total.add(readScalar(input, offsetOf(position, input.shape)));
      return true;
    });
    writeScalar(result, offset++, total.mean(input.numElements() / result.numElements()));
    return true;
  });
}

static Expected<SmallVector<Tensor>> runOp(Operation &op, ArrayRef<Tensor> operands,
                                           const DimValues &dims) {
  if (auto launch = dyn_cast<LaunchOp>(op))
    return runLaunch(launch, operands, dims);
  if (auto loop = dyn_cast<LoopOp>(op))
    return runLoop(loop, operands, dims);
  Tensor result = TW_TRY(evaluate(&op, operands, dims));
  return SmallVector<Tensor>{std::move(result)};
}

static Expected<SmallVector<Tensor>> runBody(mlir::Block &body, ArrayRef<Tensor> arguments,
                                             const DimValues &dims, ResultObserver observe) {
  LiveTensors tensors;
  tensors.define(body.getArguments(), arguments);
  // The inputs of the sums that a later op divides into a mean.
  llvm::DenseMap<Operation *, Tensor> averaged;
  llvm::DenseMap<Operation *, int> meansLeft;
  for (Operation &op : body)
    if (ReduceOp sum = sumBehindMean(&op))
      ++meansLeft[sum];

  for (Operation &op : body.without_terminator()) {
    if (isa<GuardOp>(op))
      continue;
    SmallVector<Tensor> operands = tensors.takeOperands(op);
    if (meansLeft.contains(&op))
      averaged[&op] = operands.front();
    SmallVector<Tensor> results = TW_TRY(runOp(op, operands, dims));
    if (ReduceOp sum = sumBehindMean(&op)) {
      writeMeans(sum, averaged[sum], results.front());
      if (--meansLeft[sum] == 0)
        averaged.erase(sum);
    }
    if (observe)
      observe(&op, results);
    tensors.define(op.getResults(), results);
  }
  return tensors.takeOperands(body.back());
}

Expected<SmallVector<Tensor>> interpret(ModuleOp module, ArrayRef<Tensor> inputs,
                                        ResultObserver observe) {
  GraphOp graph = graphOf(module);
  if (!graph)
    return makeError(ErrorKind::Model, "the module has no tw.graph");
  DimValues dims = TW_TRY(bindInputs(graph, inputs));
  return runBody(graph.getBody(), inputs, dims, observe);
}

} // namespace tw
