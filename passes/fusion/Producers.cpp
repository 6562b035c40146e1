#include "passes/fusion/Producers.h"

#include "ir/analysis/Costs.h"
#include "ir/analysis/Quantizer.h"

namespace tw::fusion {

/// Enough for the masks that exporters build from ranges, comparisons and a lookup.
constexpr int maxVirtualCost = 16;
/// Enough to decode a float of 8 bits, or a weight whose scales are quantised too.
constexpr int maxDecodingCost = 128;

/// No real model has half as many views in a row.
constexpr int longestChain = 32;
/// Joining heads takes two or three views, and each further one may double a position's divisions.
constexpr int longestRegrouping = 8;

static bool hasSameSize(Value lhs, Value rhs) {
  return typeOf(lhs).getNumElements() == typeOf(rhs).getNumElements();
}

/// True of a sum that one kernel may compute as a multiply-add, and another in two roundings.
static bool mayContract(Value value) {
  MapOp sum = definedByMap(value, Fn::Add);
  return sum && isFloat(dtypeOf(value)) && llvm::any_of(sum.getInputs(), [&](Value term) {
           return definedByMap(term, Fn::Mul) && hasSameSize(term, value);
         });
}

Producers::Producers(mlir::Block &body) {
  llvm::DenseSet<Value> exact = findExactValues(body);
  llvm::DenseMap<Value, int> chainLengths;
  for (Operation &op : body) {
    if (op.getNumResults() != 1)
      continue;
    Value result = op.getResult(0);
    int views = isa<ViewOp>(op) ? chainLengths.lookup(op.getOperand(0)) + 1 : 0;
    if (views > longestChain && isa<TransposeOp, SliceOp>(op))
      chainBreaks.insert(result);
    else if (views > 0)
      chainLengths[result] = views;
    if (isa<ConstantOp, WeightOp>(op) ||
        (isa<ViewOp, MapOp, UnpackOp>(op) &&
         llvm::all_of(op.getOperands(), [&](Value input) { return constants.contains(input); })))
      constants.insert(result);
    int limit = constants.contains(result) ? maxDecodingCost : maxVirtualCost;
    // A value that is compared with its own maximum must have the same bits in both kernels.
    if (std::optional<int> cost = virtualCost(&op);
        cost && *cost <= limit && !(exact.contains(result) && mayContract(result)))
      virtualCosts[result] = *cost;
    auto continuesTail = [&](Value operand) {
      return followsProduct(operand) && hasSameSize(operand, result);
    };
    if (isa<MatmulOp, ConvOp>(op) ||
        (isa<MapOp, ApplyOp, ReshapeOp>(op) && llvm::any_of(op.getOperands(), continuesTail)))
      productTails.insert(result);
    if (auto map = dyn_cast<MapOp>(op); map && isCheapOnOperand(map))
      cheapPrologues.insert(result);
  }
}

std::optional<int> Producers::virtualCost(Operation *op) const {
  Value result = op->getResult(0);
  if (isa<IotaOp, UnpackOp>(op) || splatOf(result))
    return 0;
  auto map = dyn_cast<MapOp>(op);
  if (!isa<ViewOp>(op) && !(map && isCheap(map.getFn())))
    return std::nullopt;
  // A quantised activation is the smallest form of its numbers, so that is the one to store.
  if (Quantizer::match(result) && !constants.contains(result))
    return std::nullopt;
  // Constant folding leaves a map of constants alone only if its result is larger than they are.
  bool widens = map && (constants.contains(result) ||
                        (map.getFn() == Fn::Cast && isByte(dtypeOf(map.getInputs().front())) &&
                         sizeOf(dtypeOf(result)) > 1));
  int cost = map ? 1 : 0;
  for (Value operand : op->getOperands()) {
    bool isStretched = isa<MapOp, BroadcastOp>(op) && !hasSameSize(operand, result);
    if (!isVirtual(operand) && !isStretched && !widens)
      return std::nullopt;
    cost += virtualCosts.lookup(operand);
  }
  return cost;
}

bool Producers::isCheapOnOperand(MapOp map) const {
  auto tensors = llvm::filter_to_vector(
      map.getInputs(), [&](Value input) { return typeOf(input).getNumElements() != 1; });
  if (!isCheap(map.getFn()) || tensors.size() != 1)
    return false;
  // Behind a kernel that could take the map itself, it is not worth repeating.
  Value source = stripReshapes(tensors.front());
  Operation *producer = source.getDefiningOp();
  return !producer || isa<ViewOp, WeightOp, ConcatOp, PadOp, LaunchOp>(producer) ||
         !source.hasOneUse() || isCheapPrologue(source);
}

bool Producers::isCentered(Value value) {
  MapOp difference = definedByMap(value, Fn::Sub);
  return difference && hasSameSize(difference.getInputs()[0], value) &&
         !difference.getInputs()[0].hasOneUse() && !hasSameSize(difference.getInputs()[1], value);
}

bool Producers::widensHalves(Value value) {
  MapOp cast = definedByMap(value, Fn::Cast);
  return cast && isHalf(dtypeOf(cast.getInputs().front())) && dtypeOf(value) == DType::F32;
}

namespace {

/// The tensor behind some views, and the offset in it as their result's last index, `along`, runs.
struct Source {
  Value value;
  Expr offset;
  unsigned along;
  /// True if nothing else reads that tensor or the views.
  bool isUsedOnce;
};

} // namespace

/// Nothing unless reading along the last axis of `value` takes a division.
template <typename... Views>
static std::optional<Source> dividedSourceOf(Value value) {
  IndexSpace space;
  Shape position = space.addAll(shapeOf(value));
  std::optional<unsigned> last = position.empty() ? std::nullopt : position.back().asIndex();
  bool isUsedOnce = true;
  for (int views = 1; llvm::isa_and_present<Views...>(value.getDefiningOp()); ++views) {
    position = value.getDefiningOp<ViewOp>().getInputPosition(position);
    for (Expr &coordinate : position)
      coordinate = space.simplify(coordinate);
    value = value.getDefiningOp()->getOperand(0);
    isUsedOnce &= value.hasOneUse();
    if (views > longestRegrouping)
      return std::nullopt;
  }
  Expr offset = space.simplify(linearize(position, shapeOf(value)));
  if (!last || offset.strideOf(*last))
    return std::nullopt;
  return Source{value, offset, *last, isUsedOnce};
}

bool Producers::regroupsProduct(Value value) const {
  std::optional<Source> source = dividedSourceOf<ReshapeOp, TransposeOp>(value);
  return source && source->isUsedOnce && followsProduct(source->value);
}

bool Producers::shufflesChannels(Value value) const {
  std::optional<Source> source = dividedSourceOf<ReshapeOp, TransposeOp, SliceOp>(value);
  if (!source || constants.contains(value))
    return false;
  Expr step =
      source->offset.withIndex(source->along, 1) - source->offset.withIndex(source->along, 0);
  return step.asConstant().value_or(1) > 1;
}

} // namespace tw::fusion
