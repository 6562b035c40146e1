// What a launch of a generated kernel must provide, on any target.

#pragma once

#include "ir/Expr.h"
#include "runtime/Packing.h"

namespace tw {

struct KernelPlan {
  /// One function of the generated code. A kernel's stages run in order and share their scratch.
  struct Stage {
    std::string entry;
    Expr tasks;
    /// The threads in each task of a GPU.
    int64_t groupSize = 0;
  };
  /// A constant input that the kernel reads packed, as an extra buffer.
  struct PackedInput {
    unsigned input;
    rt::PackLayout layout;
  };

  llvm::SmallVector<Stage, 1> stages;
  Expr scratchBytes;
  llvm::SmallVector<PackedInput, 1> packedInputs;
  /// The inputs that it reads only in that form.
  llvm::SmallVector<unsigned, 1> unreadInputs;
};

} // namespace tw
