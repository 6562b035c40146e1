// What the passes after fusion share.

#pragma once

#include "ir/dialect/Dialect.h"

namespace tw {

/// By the name of their kernel.
llvm::StringMap<SmallVector<LaunchOp, 1>> launchesOf(ModuleOp module);

/// Of all its constants.
int64_t weightBytesOf(ModuleOp module);

/// Kernels are equal if their indices, schedules and bodies are.
struct KernelsEqual {
  bool operator()(KernelOp lhs, KernelOp rhs) const;
};
struct KernelHash {
  size_t operator()(KernelOp kernel) const;
};

/// Casts `value` right behind its definition, where all of its users can see the result.
Value castAfter(Value value, DType dtype);

/// Replaces each dimension of `names` by its value, throughout the kernel.
void renameSymbols(KernelOp kernel, ArrayRef<StringRef> names, ArrayRef<Expr> values);

} // namespace tw
