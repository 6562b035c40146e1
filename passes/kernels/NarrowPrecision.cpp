// Narrows the f32 operands of products, and the activations that kernels store, to f16 or bf16.
//
//   %0 = tw.load %in0[64 * d0 + d2] : f32         %0 = tw.load %in0[64 * d0 + d2] : bf16
//                                                 %1 = tw.map cast %0 : bf16 -> f32
//   %1 = tw.load %in1[64 * d2 + d1] : f32    =>   %2 = tw.load %in1[64 * d2 + d1] : bf16
//                                                 %3 = tw.map cast %2 : bf16 -> f32
//   %2 = tw.dot %0, %1 over [2] : f32             %4 = tw.dot %1, %3 over [2] : f32
//
// It runs after fusion, which decides what is stored. An activation is a product's operand, or is
// computed from a product's result. Masks, statistics and the graph's inputs and outputs stay f32.

#include "ir/analysis/KernelStructure.h"
#include "ir/dialect/Context.h"
#include "ir/support/Try.h"
#include "passes/kernels/Kernels.h"
#include "passes/kernels/Narrowing.h"
#include "passes/pipeline/Passes.h"

#include <cmath>

namespace tw {

#define GEN_PASS_DEF_NARROWPRECISION
#include "passes/pipeline/Passes.h.inc"

namespace {

using Values = llvm::DenseSet<Value>;

/// Which values are computed from which, across kernels.
class Dataflow {
public:
  explicit Dataflow(ArrayRef<Call> calls) {
    for (Call call : calls) {
      for (auto [tensor, buffer] :
           llvm::zip_equal(call.launch.getInputs(), call.kernel.getInputs()))
        edges.emplace_back(tensor, buffer);
      for (Operation &op : *call.kernel.getBody())
        addEdges(&op);
      for (auto [buffer, tensor] :
           llvm::zip_equal(call.kernel.getOutputs(), call.launch.getOutputs()))
        edges.emplace_back(buffer, tensor);
    }
  }

  /// `values`, and the floats that are computed from them with no product between.
  Values after(Values values) const {
    for (auto [from, to] : edges)
      if (values.contains(from))
        values.insert(to);
    return values;
  }

  /// `values`, and the floats that they are computed from with no product between.
  Values before(Values values) const {
    for (auto [from, to] : llvm::reverse(edges))
      if (values.contains(to))
        values.insert(from);
    return values;
  }

private:
  void addEdges(Operation *op) {
    if (auto store = dyn_cast<StoreOp>(op))
      edges.emplace_back(store.getValue(), store.getBuffer());
    for (Value result : op->getResults())
      if (!isa<DotOp>(op) && isFloat(dtypeOf(result)))
        for (Value operand : op->getOperands())
          edges.emplace_back(operand, result);
  }

  /// In the order of execution.
  SmallVector<std::pair<Value, Value>> edges;
};

bool overflows(double value, DType dtype) {
  return std::isfinite(value) &&
         std::isinf(dtype == DType::F16 ? float{Float16(value)} : float{BFloat16(value)});
}

/// True if a mask is meant for `op`, or if `op` magnifies a rounding of its operands.
bool needsWideOperands(Operation *op) {
  if (auto map = dyn_cast<MapOp>(op))
    return map.isDiscontinuous() || llvm::is_contained({Fn::Exp, Fn::Sin, Fn::Cos}, map.getFn());
  auto fold = dyn_cast<FoldOp>(op);
  return isa<ApplyOp, SoftmaxOp, OrderOp>(op) ||
         (fold && (fold.getFn() == Fn::Max || fold.getFn() == Fn::Min));
}

/// True if `store` writes one value for each row of a reduction.
bool storesStatistic(const KernelStructure &structure, StoreOp store) {
  return llvm::any_of(structure.reductionsIn(store.getValue()), [&](Operation *op) {
    return isa<FoldOp>(op) && (reducedIndices(op) & store.getOffset().indices()).empty();
  });
}

/// The launches' results that can be stored as `dtype`.
Values findActivations(ArrayRef<Call> calls, DType dtype) {
  Values products;
  Values sentinels;
  Values sensitive;
  for (Call call : calls)
    for (Operation &op : *call.kernel.getBody()) {
      if (isa<DotOp>(op))
        products.insert(op.getResult(0));
      if (isa<ConstantOp>(op) && overflows(splatOf(op.getResult(0)).value_or(0), dtype))
        sentinels.insert(op.getResult(0));
      if (needsWideOperands(&op))
        sensitive.insert_range(op.getOperands());
    }
  Dataflow flow(calls);
  Values activations = flow.after(products);
  Values wide = flow.before(sensitive);
  wide.insert_range(flow.after(sentinels));

  for (Call call : calls) {
    KernelStructure structure(call.kernel);
    for (auto [tensor, buffer] : call.bindings())
      for (Operation *access : buffer.getUsers()) {
        if (isOperandOfProduct(access))
          activations.insert(tensor);
        auto store = dyn_cast<StoreOp>(access);
        if (store ? storesStatistic(structure, store) : !isa<LoadOp, LookupOp>(access))
          wide.insert(tensor);
      }
  }
  auto isInput = [](mlir::OpOperand &use) {
    auto launch = dyn_cast<LaunchOp>(use.getOwner());
    return launch && use.getOperandNumber() < launch.getInputs().size();
  };
  Values narrowable;
  for (Value value : activations)
    if (value.getDefiningOp<LaunchOp>() && dtypeOf(value) == DType::F32 && !wide.contains(value) &&
        llvm::all_of(value.getUses(), isInput))
      narrowable.insert(value);
  return narrowable;
}

/// The f32 elements at `plain` as `dtype`, or null if one is too large for it.
Expected<BlobRef> narrowElements(const std::byte *plain, int64_t count, DType dtype) {
  std::shared_ptr<std::byte> bytes = TW_TRY(allocateBytes(count * sizeOf(dtype)));
  auto *elements = reinterpret_cast<uint16_t *>(bytes.get());
  auto fill = [&]<typename Half>(Half) {
    for (int64_t offset = 0; offset < count; ++offset) {
      float value = 0;
      std::memcpy(&value, plain + offset * sizeof(value), sizeof(value));
      elements[offset] = std::bit_cast<uint16_t>(Half(value));
      if (elements[offset] % Half::signBit == Half::infinityBits && std::isfinite(value))
        return false;
    }
    return true;
  };
  bool fits = dtype == DType::F16 ? fill(Float16{}) : fill(BFloat16{});
  return fits ? Blob::inMemory(bytes, count * sizeOf(dtype)) : nullptr;
}

/// Gives a launch its own narrow copy of each weight that only products read there.
Error narrowWeights(Call call, DType dtype) {
  for (auto [input, buffer] :
       llvm::zip_equal(call.launch.getInputsMutable(), call.kernel.getInputs())) {
    auto weight = input.get().getDefiningOp<WeightOp>();
    if (!weight || dtypeOf(weight) != DType::F32 ||
        !llvm::all_of(buffer.getUsers(), isOperandOfProduct))
      continue;
    int64_t count = weight.getBlob()->size() / sizeOf(DType::F32);
    BlobRef narrow = TW_TRY(weight.getBlob()->derived(nameOf(dtype), [&](const std::byte *plain) {
      return narrowElements(plain, count, dtype);
    }));
    if (narrow)
      replaceWeight(input, buffer, narrow, dtype);
  }
  return Error::success();
}

/// Rounds the operands that are neither narrow yet nor constants, which stay as they can be packed.
void roundOperands(Call call, DType dtype) {
  auto isSettled = [&](Value value) {
    if (auto load = value.getDefiningOp<LoadOp>())
      return isConstant(call.launch.getInputs()[positionOf(load.getBuffer())]);
    MapOp map = definedByMap(value, Fn::Cast);
    return isa<ConstantOp, SoftmaxOp>(value.getDefiningOp()) ||
           (map && isHalf(dtypeOf(map.getInputs().front())));
  };
  for (auto dot : call.kernel.getBody()->getOps<DotOp>())
    for (mlir::OpOperand &operand : dot->getOpOperands())
      if (dtypeOf(dot) == DType::F32 && !isSettled(operand.get()))
        operand.set(castAfter(castAfter(operand.get(), dtype), DType::F32));
}

Error narrow(ModuleOp module, DType dtype) {
  SmallVector<Call> calls = separateCalls(module);
  Values activations = findActivations(calls, dtype);
  for (Call call : calls) {
    for (auto [tensor, buffer] : call.bindings())
      if (activations.contains(tensor)) {
        tensor.setType(typeOf(tensor).withDtype(dtype));
        narrowBuffer(buffer, dtype);
      }
    TW_TRY(narrowWeights(call, dtype));
    roundOperands(call, dtype);
  }
  removeDeadCode(module);
  return Error::success();
}

struct NarrowPrecision : impl::NarrowPrecisionBase<NarrowPrecision> {
  using NarrowPrecisionBase::NarrowPrecisionBase;

  void runOnOperation() override {
    std::optional<DType> dtype = dtypeNamed(type);
    Error error = Error::success();
    if (!dtype || !isHalf(*dtype))
      error = makeError(ErrorKind::Usage, "cannot narrow to \"{}\"; choose f16 or bf16",
                        type.getValue());
    else if (graphOf(getOperation()))
      error = narrow(getOperation(), *dtype);
    if (error) {
      reportError(getOperation().getLoc(), std::move(error));
      signalPassFailure();
    }
  }
};

} // namespace
} // namespace tw
