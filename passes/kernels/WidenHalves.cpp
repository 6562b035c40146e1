// Makes kernels compute in f32 what they are written to compute in f16 or bf16. Those types are
// then left only in memory accesses and casts, so no generator needs their arithmetic.
//
//   %0 = tw.load %in0[d0] : f16                 %0 = tw.load %in0[d0] : f16
//                                               %1 = tw.map cast %0 : f16 -> f32
//   %1 = tw.map exp %0 : f16             =>     %2 = tw.map exp %1 : f32
//   %2 = tw.map neg %1 : f16                    %3 = tw.map neg %2 : f32
//                                               %4 = tw.map cast %3 : f32 -> f16
//   tw.store %2, %out0[d0] : f16                tw.store %4, %out0[d0] : f16
//
// A value is still rounded where it is stored, where the model casts it, and where its last bit can
// flip a decision.

#include "ir/analysis/KernelStructure.h"
#include "ir/dialect/FunctionBodies.h"
#include "passes/kernels/Kernels.h"
#include "passes/pipeline/Passes.h"

namespace tw {

#define GEN_PASS_DEF_WIDENHALVES
#include "passes/pipeline/Passes.h.inc"

namespace {

bool isCast(Operation *op) {
  auto map = dyn_cast<MapOp>(op);
  return map && map.getFn() == Fn::Cast;
}

/// A function of scalars rounds at each of its steps, since any of them may decide a branch.
bool keepsHalves(Operation *op) {
  return isCast(op) || isa<ApplyOp>(op) ||
         llvm::any_of(op->getOperandTypes(), llvm::IsaPred<BufferType>);
}

bool holdsHalf(Value value) { return isa<TensorType>(value.getType()) && isHalf(dtypeOf(value)); }

/// An online softmax never has its normalised weights, so there is nothing for this cast to round.
bool castsAttentionWeights(Operation *op) {
  return isCast(op) && op->getOperand(0).getDefiningOp<SoftmaxOp>() &&
         arithmeticTypeOf(dtypeOf(op->getOperand(0))) ==
             arithmeticTypeOf(dtypeOf(op->getResult(0))) &&
         llvm::all_of(op->getUsers(), llvm::IsaPred<DotOp>);
}

/// The values that a decision reads, and those that they are computed from. A sum has no dependable
/// last bit, so what comes before it or from it keeps the range and precision of f32.
llvm::DenseSet<Value> findValuesToRound(mlir::Block &body) {
  llvm::DenseSet<Value> summed;
  for (Operation &op : body) {
    auto fold = dyn_cast<FoldOp>(op);
    if ((fold && fold.getFn() == Fn::Add) ||
        llvm::any_of(op.getOperands(), [&](Value operand) { return summed.contains(operand); }))
      summed.insert_range(op.getResults());
  }
  llvm::DenseSet<Value> rounded;
  for (Operation &op : llvm::reverse(body)) {
    auto map = dyn_cast<MapOp>(op);
    bool passesOn = llvm::any_of(op.getResults(), [&](Value result) {
      return rounded.contains(result) && isFloat(dtypeOf(result)) && !summed.contains(result);
    });
    if ((passesOn && !isa<DotOp>(op)) || isa<ApplyOp, OrderOp>(op) ||
        (map && map.isDiscontinuous()))
      rounded.insert_range(op.getOperands());
  }
  return rounded;
}

class Widener {
public:
  Widener(mlir::Block &body, bool roundsOperands, bool marksCoarse)
      : exact(findValuesToRound(body)), roundsOperands(roundsOperands) {
    if (marksCoarse)
      markCoarseMaps(body);
    for (MapOp map : body.getOps<MapOp>())
      if (isImplicitCast(map)) {
        implicit.insert(map);
        setImplicitCast(map, false);
      }
  }

  void visit(Operation *op) {
    if (castsAttentionWeights(op)) {
      Value weights = op->getOperand(0);
      op->getResult(0).replaceAllUsesWith(weights);
      return op->erase();
    }
    bool isDropped = canDrop(op);
    if (isDropped)
      dropped.push_back(op);
    bool isNarrow = keepsHalves(op) && !isDropped;
    // A cast of a half to anything else goes by way of f32.
    bool readsHalves = isNarrow && (!isCast(op) || dtypeOf(op->getResult(0)) == DType::F32);
    for (mlir::OpOperand &operand : op->getOpOperands()) {
      Value value = operand.get();
      if (auto written = writtenTypes.find(value);
          written != writtenTypes.end() &&
          (isNarrow || mustRound(value) || (roundsOperands && isa<DotOp>(op))))
        value = converted(value, written->second);
      operand.set(!readsHalves && holdsHalf(value) ? converted(value, DType::F32) : value);
    }
    for (Value result : op->getResults())
      if (!isNarrow && holdsHalf(result))
        widen(result);
  }

  void finish() {
    for (Operation *op : dropped) {
      op->getResult(0).replaceAllUsesWith(op->getOperand(0));
      op->erase();
    }
  }

private:
  /// Those of a 16-bit type, and those inside an operator that has such a result.
  void markCoarseMaps(mlir::Block &body) const {
    llvm::DenseSet<Operation *> inHalfOperator;
    auto maps = llvm::to_vector(body.getOps<MapOp>());
    for (MapOp map : llvm::reverse(maps)) {
      bool isInside = llvm::all_of(map->getUsers(),
                                   [&](Operation *user) { return inHalfOperator.contains(user); });
      if (isImplicitCast(map) ? holdsHalf(map) : isInside)
        inHalfOperator.insert(map);
      if ((isInside || holdsHalf(map)) && isTranscendental(map.getFn()) && !mustRound(map))
        markCoarse(map);
    }
  }

  /// True of an implicit cast of a value that the kernel has in f32. Until `finish`, it stays as
  /// one from f32 to f32.
  bool canDrop(Operation *op) const {
    return implicit.contains(op) && !holdsHalf(op->getOperand(0)) &&
           !mustRound(op->getOperand(0)) && !mustRound(op->getResult(0)) &&
           !(roundsOperands && llvm::any_of(op->getUsers(), llvm::IsaPred<DotOp>));
  }

  bool mustRound(Value value) const {
    return exact.contains(value) && !value.getDefiningOp<ConstantOp>();
  }

  void widen(Value value) {
    DType dtype = writtenTypes[value] = dtypeOf(value);
    if (auto constant = value.getDefiningOp<ConstantOp>()) {
      auto number = readElement<float>(dtype, constant.getBytes().data());
      constant.setBytes({reinterpret_cast<const char *>(&number), sizeof(number)});
    }
    value.setType(typeOf(value).withDtype(DType::F32));
  }

  /// A value is converted to one type at most, so its users can share the cast.
  Value converted(Value value, DType dtype) {
    Value &result = casts[value];
    if (!result)
      result = castAfter(value, dtype);
    return result;
  }

  llvm::DenseSet<Value> exact;
  llvm::DenseSet<Operation *> implicit;
  bool roundsOperands;
  /// Of the values that have been widened.
  llvm::DenseMap<Value, DType> writtenTypes;
  llvm::DenseMap<Value, Value> casts;
  SmallVector<Operation *> dropped;
};

struct WidenHalves : impl::WidenHalvesBase<WidenHalves> {
  using WidenHalvesBase::WidenHalvesBase;

  void runOnOperation() override {
    for (auto kernel : getOperation().getOps<KernelOp>()) {
      // Attention moves its operands' factors to the scores instead.
      Widener widener(*kernel.getBody(), roundOperands && kernel.getOps<SoftmaxOp>().empty(),
                      coarse);
      for (Operation &op : llvm::make_early_inc_range(*kernel.getBody()))
        widener.visit(&op);
      widener.finish();
    }
  }
};

} // namespace
} // namespace tw
