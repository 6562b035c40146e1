// Runs a graph: checks the inputs and the guards, then takes the ops in order.

#include "ir/interpreter/Interpreter.h"

#include "ir/analysis/Means.h"
#include "ir/dialect/Steps.h"
#include "ir/interpreter/Faults.h"
#include "ir/interpreter/Launch.h"
#include "ir/interpreter/Position.h"
#include "ir/interpreter/Scalar.h"
#include "ir/support/CancellationPoint.h"
#include "ir/support/Try.h"

#include "llvm/ADT/TypeSwitch.h"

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

static Error checkGuards(ArrayRef<GuardOp> guards, const DimValues &dims) {
  for (GuardOp guard : guards) {
    int64_t lhs = valueOf(guard.getLhs(), dims);
    int64_t rhs = valueOf(guard.getRhs(), dims);
    if (guard.getRelation() == Relation::Eq ? lhs != rhs : lhs > rhs)
      return makeError(ErrorKind::Input, "{} needs {}, but the two sides are {} and {}",
                       describe(guard), guard.getCondition(), lhs, rhs);
  }
  return Error::success();
}

Expected<DimValues> bindInputs(GraphOp graph, ArrayRef<Tensor> inputs) {
  if (inputs.size() != graph.getBody().getNumArguments())
    return makeError(ErrorKind::Input, "the model takes {} inputs, not {}",
                     graph.getBody().getNumArguments(), inputs.size());
  DimValues dims;
  if (graph.getExtends())
    dims[GraphOp::room] = 0;
  for (auto [name, argument, input] :
       llvm::zip_equal(graph.getInputNames().getAsValueRange<mlir::StringAttr>(),
                       graph.getBody().getArguments(), inputs))
    TW_TRY(bindInput(name, typeOf(argument), input, dims));
  TW_TRY(checkGuards(guardsByStep(graph.getBody()).lookup(nullptr), dims));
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

/// A mean is rounded once, so that of equal values is that value. A compiled model makes it so
/// wherever it subtracts the mean.
void writeMeans(ReduceOp sum, const Tensor &input, const Tensor &result) {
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

/// One call.
class Run {
public:
  explicit Run(DimValues &dims) : dims(dims) {}

  Expected<SmallVector<Tensor>> runBody(mlir::Block &body, ArrayRef<Tensor> arguments,
                                        ResultObserver observe = nullptr) {
    LiveTensors tensors;
    tensors.define(body.getArguments(), arguments);
    // The inputs of the sums that a later op divides into a mean.
    llvm::DenseMap<Operation *, Tensor> averaged;
    llvm::DenseMap<Operation *, int> meansLeft;
    for (Operation &op : body)
      if (ReduceOp sum = sumBehindMean(&op))
        ++meansLeft[sum];

    GuardsByStep guards = guardsByStep(body);
    TW_TRY(checkGuards(guards.lookup(nullptr), dims));
    for (Operation &op : body.without_terminator()) {
      if (isa<GuardOp>(op))
        continue;
      SmallVector<Tensor> operands = tensors.takeOperands(op);
      if (meansLeft.contains(&op))
        averaged[&op] = operands.front();
      SmallVector<Tensor> results = TW_TRY(runOp(&op, operands));
      TW_TRY(checkGuards(guards.lookup(&op), dims));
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

private:
  using Results = Expected<SmallVector<Tensor>>;

  Results runOp(Operation *op, ArrayRef<Tensor> operands) {
    return llvm::TypeSwitch<Operation *, Results>(op)
        .Case([&](LaunchOp launch) { return runLaunch(launch, operands, dims); })
        .Case<LoopOp, BranchOp, IterateOp, ExtendOp>([&](auto op) { return run(op, operands); })
        .Case([&](ReadOp read) {
          return define(read.getName(), read.valueIn(operands[0].data.get()));
        })
        .Case([&](LetOp let) { return define(let.getName(), valueOf(let.getValue(), dims)); })
        .Case([&](DrawOp draw) { return define(draw.getName(), draws++); })
        .Default([&](Operation *) -> Results {
          return SmallVector<Tensor>{TW_TRY(evaluate(op, operands, dims))};
        });
  }

  Results define(StringRef name, int64_t value) {
    dims[name] = std::max<int64_t>(value, 0);
    return SmallVector<Tensor>();
  }

  /// All of `sizes` are evaluated before any dimension changes.
  void defineAll(StepOp step, ArrayRef<Expr> sizes) {
    auto values = llvm::map_to_vector(sizes, [&](const Expr &size) { return valueOf(size, dims); });
    for (auto [name, value] : llvm::zip_equal(step.getDefined(), values))
      dims[name] = std::max<int64_t>(value, 0);
  }

  Results runAndDefine(mlir::Block &body, ArrayRef<Tensor> arguments) {
    SmallVector<Tensor> results = TW_TRY(runBody(body, arguments));
    defineAll(cast<StepOp>(body.getParentOp()), cast<YieldOp>(body.back()).getYieldedSizes());
    return results;
  }

  Results run(LoopOp loop, ArrayRef<Tensor> operands) {
    SmallVector<Tensor> arguments(operands);
    for (int64_t step = 0, steps = valueOf(loop.getSteps(), dims); step < steps; ++step) {
      dims[loop.getCounter()] = step;
      llvm::copy(TW_TRY(runBody(loop.getBody(), arguments)), arguments.begin());
    }
    arguments.truncate(loop.getNumResults());
    return arguments;
  }

  Results run(BranchOp branch, ArrayRef<Tensor> operands) {
    bool isTaken = valueOf(branch.getCondition(), dims) != 0;
    return runAndDefine((isTaken ? branch.getTaken() : branch.getOtherwise()).front(), operands);
  }

  Results run(IterateOp loop, ArrayRef<Tensor> operands) {
    SmallVector<Tensor> arguments(operands);
    defineAll(loop, loop.getStarts());
    while (valueOf(loop.getCondition(), dims) != 0) {
      TW_TRY(checkNotCancelled());
      llvm::copy(TW_TRY(runAndDefine(loop.getBody(), arguments)), arguments.begin());
    }
    arguments.truncate(loop.getNumResults());
    return arguments;
  }

  Results run(ExtendOp extend, ArrayRef<Tensor> operands) const {
    auto shape =
        llvm::map_to_vector(shapeOf(extend), [&](const Expr &dim) { return valueOf(dim, dims); });
    Tensor result = TW_TRY(Tensor::zeros(operands[0].dtype, shape));
    std::copy_n(operands[0].data.get(), std::min(operands[0].numBytes(), result.numBytes()),
                result.elements<std::byte>().data());
    return SmallVector<Tensor>{std::move(result)};
  }

  DimValues &dims;
  int64_t draws = 0;
};

} // namespace

Expected<SmallVector<Tensor>> interpret(ModuleOp module, ArrayRef<Tensor> inputs,
                                        ResultObserver observe) {
  GraphOp graph = graphOf(module);
  if (!graph)
    return makeError(ErrorKind::Model, "the module has no tw.graph");
  DimValues dims = TW_TRY(bindInputs(graph, inputs));
  return Run(dims).runBody(graph.getBody(), inputs, observe);
}

} // namespace tw
