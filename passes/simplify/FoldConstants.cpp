// Computes at compile time what does not depend on the inputs.
//
//   %0 = tw.constant f32[2] = [1.0, 4.0]
//   %1 = tw.map sqrt %0 : f32[2]             =>    %1 = tw.constant f32[2] = [1.0, 2.0]
//
// It never makes a large tensor out of small ones, or a weight larger in bytes: kernels widen and
// dequantise weights as they read them. It leaves a view of a weight as it is, since kernels and
// packing read through views for free. Only the taps of a convolution's weights must be in their
// place. A long run of positions stays a formula too, which shows attention the keys that
// a mask hides. An op that fails is left to fail at run time.

#include "ir/analysis/Costs.h"
#include "ir/analysis/KernelStructure.h"
#include "ir/dialect/FunctionBodies.h"
#include "ir/dialect/Symbols.h"
#include "ir/interpreter/Interpreter.h"
#include "ir/interpreter/Scalar.h"
#include "ir/support/Error.h"
#include "passes/pipeline/Passes.h"
#include "passes/simplify/Rewriter.h"

namespace tw {

#define GEN_PASS_DEF_FOLDCONSTANTS
#include "passes/pipeline/Passes.h.inc"

namespace {

/// A result up to this size is worth storing whatever it is made from: one page of floats.
constexpr int64_t smallTensor = 1024;
/// So is one up to this size, if a call would take longer to compute it than to read it.
constexpr int64_t largeTable = 1 << 14;
/// A value that is left as a formula is worked out anew for each user that is folded. This many ops
/// bound the time and the stack that this takes, and are more than a real model's views.
constexpr int64_t longestFormula = 64;

std::optional<int64_t> staticSize(Value value) {
  return typeOf(value).getStaticShape() ? typeOf(value).getNumElements().asConstant()
                                        : std::nullopt;
}

int64_t bytesOf(Value value) { return typeOf(value).getNumBytes().constantTerm(); }

bool isEmpty(Value value) { return typeOf(value).getNumElements() == 0; }

ConstantOp splatBehind(Value value) {
  auto constant = value.getDefiningOp<ConstantOp>();
  return constant && constant.isSplat() ? constant : nullptr;
}

/// The element that a map gives if all of its operands are splats, unless the map fails.
std::optional<std::string> mapSplats(MapOp map) {
  SmallVector<interpreter::Scalar> operands;
  for (Value input : map.getInputs()) {
    ConstantOp splat = splatBehind(input);
    if (!splat)
      return std::nullopt;
    operands.push_back(interpreter::readScalar(dtypeOf(input), splat.getBytes().data(), 0));
  }
  std::optional<interpreter::Scalar> value =
      interpreter::apply(map.getFn(), operands, dtypeOf(map.getInputs().back()), dtypeOf(map));
  std::optional<Tensor> result = llvm::expectedToOptional(Tensor::zeros(dtypeOf(map), {}));
  if (!value || !result)
    return std::nullopt;
  writeScalar(*result, 0, *value);
  return std::string(reinterpret_cast<const char *>(result->data.get()), result->numBytes());
}

/// The one element that fills an op's result, whose shape may be symbolic.
std::optional<std::string> uniformElement(Operation *op) {
  DType dtype = dtypeOf(op->getResult(0));
  if (isEmpty(op->getResult(0)) || (isa<MatmulOp, ConvOp>(op) && isEmpty(op->getOperand(1))))
    return identityOf(Fn::Add, dtype);
  if (auto reduce = dyn_cast<ReduceOp>(op); reduce && isEmpty(reduce.getInput()))
    return identityOf(reduce.getFn(), dtype);
  if (isa<ViewOp>(op))
    if (ConstantOp splat = splatBehind(op->getOperand(0)))
      return splat.getBytes().str();
  if (auto map = dyn_cast<MapOp>(op))
    return mapSplats(map);
  return std::nullopt;
}

/// True if `value` reaches the weights of a convolution that `suits`, through the few ops that may
/// decode and arrange a weight.
bool feedsConvolution(Value value, bool throughViews, llvm::function_ref<bool(ConvOp)> suits,
                      int opsLeft = 16) {
  return llvm::any_of(value.getUsers(), [&](Operation *user) {
    if (isa<MapOp>(user) || (throughViews && isa<ViewOp>(user)))
      return opsLeft > 0 && isConstantFormula(user->getResult(0)) &&
             feedsConvolution(user->getResult(0), throughViews, suits, opsLeft - 1);
    auto conv = dyn_cast<ConvOp>(user);
    return conv && conv.getWeights() == value && product(conv.getTaps()) != 1 && suits(conv);
  });
}

bool holdsTaps(Value value) {
  return feedsConvolution(value, /*throughViews=*/false, [](ConvOp) { return true; });
}

/// True if kernels can do what `op` does to a weight as they read it. A depthwise convolution
/// cannot unpack its few weights a vector at a time, so it gets them as bytes.
bool decodesCheaply(Operation *op) {
  auto isDepthwise = [](ConvOp conv) { return conv.getResultsInGroup() == 1; };
  if (isa<UnpackOp>(op))
    return !feedsConvolution(op->getResult(0), /*throughViews=*/true, isDepthwise);
  auto map = dyn_cast<MapOp>(op);
  return isa<ViewOp>(op) || (map && isCheap(map.getFn()));
}

Value copyFormula(Value value, OpBuilder &builder) {
  Operation *op = value.getDefiningOp();
  auto operands = llvm::map_to_vector(op->getOperands(),
                                      [&](Value operand) { return copyFormula(operand, builder); });
  return cloneOnto(builder, op, typeOf(value), operands);
}

/// A product in a loop or a branch can pack only the weights that it sees.
void copyConstantsInto(mlir::Block &body, ControlOp owner) {
  auto builder = OpBuilder::atBlockBegin(&body);
  for (auto [input, argument] : llvm::drop_begin(
           llvm::zip_equal(owner->getOperands(), body.getArguments()), owner.getNumCarried()))
    if ((input.getDefiningOp<ConstantOp>() || isConstantFormula(input)) && !argument.use_empty())
      argument.replaceAllUsesWith(copyFormula(input, builder));
}

/// True if maps lead from `op` to a transcendental function, as in the table of a Fourier
/// transform.
bool fillsTable(Operation *op, int opsLeft = 12) {
  auto map = dyn_cast<MapOp>(op);
  return map && opsLeft > 0 &&
         (isTranscendental(map.getFn()) ||
          (op->hasOneUse() && fillsTable(*op->user_begin(), opsLeft - 1)));
}

/// How a value that does not depend on the inputs is written.
struct Formula {
  int64_t numOps = 1;
  bool isLongRun = false;
  /// What the weights that it is computed from take, if it is a weight or is left as a formula.
  int64_t weightBytes = 0;
};

class Folder {
public:
  void fold(mlir::Block &body) {
    for (Operation &op : llvm::make_early_inc_range(body))
      visit(&op);
  }

private:
  void visit(Operation *op) {
    if (auto control = dyn_cast<ControlOp>(op)) {
      for (mlir::Region &region : op->getRegions()) {
        copyConstantsInto(region.front(), control);
        fold(region.front());
      }
      return;
    }
    if (op->getNumResults() != 1 || isa<LaunchOp, ExtendOp>(op))
      return;
    Value result = op->getResult(0);
    if (std::optional<std::string> element =
            isa<ConstantOp>(op) ? std::nullopt : uniformElement(op)) {
      OpBuilder builder(op);
      Value splat = ConstantOp::create(builder, op->getLoc(), result.getType(), *element);
      result.replaceAllUsesWith(splat);
      op->erase();
      return visit(splat.getDefiningOp());
    }
    if (!isFoldable(op))
      return;
    Formula formula{.isLongRun = isLongRun(op)};
    for (Value operand : op->getOperands()) {
      formula.numOps += known.lookup(operand).numOps;
      formula.weightBytes += known.lookup(operand).weightBytes;
    }
    bool isLarge = staticSize(result) > smallTensor;
    bool widens = isLarge && formula.weightBytes > 0 && bytesOf(result) > formula.weightBytes &&
                  decodesCheaply(op);
    bool isFreeView = isa<ViewOp>(op) && isLarge && !holdsTaps(result);
    if (isa<ConstantOp, WeightOp>(op))
      known[result] = stored(result);
    else if ((formula.isLongRun || isFreeView || widens) && formula.numOps <= longestFormula)
      known[result] = formula;
    else if (std::optional<Tensor> tensor = computeConstant(result))
      replace(op, *tensor);
  }

  /// A mask is no weight. Attention reads it faster as the numbers that it selects.
  static Formula stored(Value constant) {
    bool isWeight = constant.getDefiningOp<WeightOp>() && dtypeOf(constant) != DType::Bool;
    return {.weightBytes = isWeight ? bytesOf(constant) : 0};
  }

  /// An iota, perhaps viewed or shifted, that is longer than a block of attention's keys.
  bool isLongRun(Operation *op) const {
    constexpr int64_t shortRun = 64;
    if (staticSize(op->getResult(0)) <= shortRun)
      return false;
    auto map = dyn_cast<MapOp>(op);
    if (isa<ViewOp>(op) || (map && llvm::is_contained({Fn::Add, Fn::Sub}, map.getFn())))
      return llvm::all_of(op->getOperands(), [&](Value operand) {
        return splatBehind(operand) || known.at(operand).isLongRun;
      });
    return isa<IotaOp>(op);
  }

  bool isFoldable(Operation *op) const {
    std::optional<int64_t> size = staticSize(op->getResult(0));
    if (!size || usesSymbol(op))
      return false;
    if (isa<WeightOp>(op))
      return true;
    // The interpreter would take far longer over a function's loops than a call does.
    if (isPartialFunction(op->getResult(0)))
      return false;
    // It sums a Fourier transform term by term, and this many take it a tenth of a second.
    constexpr int64_t mostTerms = 1 << 24;
    if (isa<FourierOp>(op) &&
        !provablyAtMost(shapeOf(op->getOperand(0)).back(), mostTerms / std::max<int64_t>(*size, 1)))
      return false;
    int64_t operandSizes = 0;
    int64_t largestSplat = 0;
    for (Value operand : op->getOperands()) {
      if (known.contains(operand))
        operandSizes += staticSize(operand).value_or(0);
      else if (splatBehind(operand) && staticSize(operand))
        largestSplat = std::max(largestSplat, staticSize(operand).value_or(0));
      else
        return false;
    }
    // A large splat has to be written out, which is cheap only beside a weight of its size.
    if (largestSplat > operandSizes)
      return false;
    return isa<UnpackOp>(op) ||
           *size <= std::max(fillsTable(op) ? largeTable : smallTensor, operandSizes);
  }

  void replace(Operation *op, const Tensor &tensor) {
    OpBuilder builder(op);
    Value constant = createConstant(builder, op->getLoc(), tensor);
    known[constant] = stored(constant);
    op->getResult(0).replaceAllUsesWith(constant);
    op->erase();
  }

  llvm::DenseMap<Value, Formula> known;
};

struct FoldConstants : impl::FoldConstantsBase<FoldConstants> {
  void runOnOperation() override {
    if (GraphOp graph = graphOf(getOperation()))
      Folder().fold(graph.getBody());
  }
};

} // namespace

bool isConstantView(Value value) {
  while (value.getDefiningOp<ViewOp>() && !usesSymbol(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return llvm::isa_and_present<ConstantOp, WeightOp>(value.getDefiningOp()) &&
         !usesSymbol(value.getDefiningOp());
}

std::optional<Tensor> computeConstant(Value value) {
  Operation *op = value.getDefiningOp();
  SmallVector<Tensor> operands;
  for (Value operand : op->getOperands()) {
    std::optional<Tensor> tensor = computeConstant(operand);
    if (!tensor)
      return std::nullopt;
    operands.push_back(*tensor);
  }
  return llvm::expectedToOptional(evaluate(op, operands));
}

} // namespace tw
