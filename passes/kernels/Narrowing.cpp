#include "passes/kernels/Narrowing.h"

#include "passes/kernels/Kernels.h"

namespace tw {

SmallVector<Call> separateCalls(ModuleOp module) {
  mlir::SymbolTable symbols(module);
  llvm::DenseSet<Operation *> taken;
  SmallVector<Call> calls;
  graphOf(module).walk([&](LaunchOp launch) {
    auto kernel = symbols.lookup<KernelOp>(launch.getKernel());
    if (!taken.insert(kernel).second) {
      kernel = kernel.clone();
      launch.setKernel(symbols.insert(kernel, module.getBody()->begin()));
    }
    calls.push_back({launch, kernel});
  });
  return calls;
}

bool isOperandOfProduct(Operation *access) {
  return isa<LoadOp>(access) && llvm::all_of(access->getUsers(), llvm::IsaPred<DotOp>);
}

void narrowBuffer(Value buffer, DType dtype) {
  buffer.setType(BufferType::get(buffer.getContext(), dtype));
  for (Operation *access : buffer.getUsers()) {
    if (auto store = dyn_cast<StoreOp>(access)) {
      store.getValueMutable().set(castAfter(store.getValue(), dtype));
      continue;
    }
    Value element = access->getResult(0);
    element.setType(typeOf(element).withDtype(dtype));
    Value wide = castAfter(element, DType::F32);
    element.replaceAllUsesExcept(wide, wide.getDefiningOp());
  }
}

void replaceWeight(mlir::OpOperand &input, Value buffer, const BlobRef &narrow, DType dtype) {
  auto weight = input.get().getDefiningOp<WeightOp>();
  OpBuilder builder(weight);
  input.set(WeightOp::create(builder, weight.getLoc(), weight.getType().withDtype(dtype), narrow));
  narrowBuffer(buffer, dtype);
}

} // namespace tw
