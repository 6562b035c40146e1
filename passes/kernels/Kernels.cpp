#include "passes/kernels/Kernels.h"

namespace tw {

llvm::StringMap<SmallVector<LaunchOp, 1>> launchesOf(ModuleOp module) {
  llvm::StringMap<SmallVector<LaunchOp, 1>> launches;
  module.walk([&](LaunchOp launch) { launches[launch.getKernel()].push_back(launch); });
  return launches;
}

Value castAfter(Value value, DType dtype) {
  OpBuilder builder(value.getContext());
  builder.setInsertionPointAfterValue(value);
  return MapOp::create(builder, value.getLoc(), typeOf(value).withDtype(dtype), Fn::Cast, value);
}

} // namespace tw
