// Giving a launch's f32 tensors a narrower type in memory, while its kernel computes as before.

#pragma once

#include "ir/dialect/Dialect.h"

namespace tw {

/// A launch, and a kernel that no other launch shares.
struct Call {
  /// Each tensor beside the kernel's buffer for it.
  SmallVector<std::pair<Value, Value>> bindings() {
    SmallVector<std::pair<Value, Value>> pairs;
    for (Value tensor : llvm::concat<Value>(launch.getInputs(), launch.getOutputs()))
      pairs.emplace_back(tensor, kernel.getBody()->getArgument(pairs.size()));
    return pairs;
  }

  LaunchOp launch;
  KernelOp kernel;
};

/// Gives each launch a kernel of its own.
SmallVector<Call> separateCalls(ModuleOp module);

bool isOperandOfProduct(Operation *access);

/// The kernel then casts what it reads from `buffer`, and what it stores there.
void narrowBuffer(Value buffer, DType dtype);

/// Makes the launch's `input`, a weight that its kernel knows as `buffer`, one of `narrow`.
void replaceWeight(mlir::OpOperand &input, Value buffer, const BlobRef &narrow, DType dtype);

} // namespace tw
