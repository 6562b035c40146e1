// What a launch of a generated kernel must provide, on any target.

#pragma once

#include "ir/analysis/StridedView.h"
#include "runtime/core/Executable.h"
#include "runtime/cpu/Packing.h"

namespace tw {

struct KernelPlan {
  /// See `rt::TensorMap`. There is a side of the box for each axis.
  struct TensorMap {
    StridedView view;
    Shape box;
    int64_t pixels = 0;
  };
  /// What a GPU's function has no room for among its parameters. See Spills.h.
  struct Spill {
    static constexpr int64_t wordBytes = 8;
    /// In the order of the table.
    std::vector<rt::Parameter> parameters;
    int64_t wordsPerFill = 0;
    /// Zero if no buffer is copied.
    int64_t copierThreads = 0;
  };
  /// One function of the generated code. A kernel's stages run in order and share their scratch.
  struct Stage {
    /// The functions that write the table of spilled parameters, and copy spilled buffers.
    std::string fillerEntry() const { return entry + "_fill"; }
    std::string copierEntry() const { return entry + "_copy"; }

    std::string entry;
    Expr tasks;
    /// The threads in each task of a GPU.
    int64_t groupSize = 0;
    /// If the kernel has variants: 1 in the calls that choose this stage's, and otherwise 0.
    std::optional<Expr> isChosen;
    /// False if an earlier stage is of the same variant.
    bool isFirst = true;

    /// On a GPU, what the function takes. If it spills, the offset of the table follows these.
    std::vector<rt::Parameter> parameters;
    Spill spill;

    // See `rt::CudaLaunch`.
    int64_t sharedBytes = 0;
    Expr clusterSize = 1;
    int64_t groupsPerUnit = 0;
    bool startsEarly = false;
    llvm::SmallVector<TensorMap, 0> tensorMaps;
    /// The inputs that it reads before the launch before it has ended, which must be weights.
    llvm::SmallVector<unsigned, 1> earlyInputs;
  };
  /// A constant input that the kernel reads packed, as an extra buffer.
  struct PackedInput {
    unsigned input;
    rt::PackLayout layout;
    /// See SplitPacking.h.
    bool isSplit = false;
  };

  llvm::SmallVector<Stage, 1> stages;
  Expr scratchBytes;
  /// On a GPU, how many its functions can take: its own, the packed ones and those of prologues.
  unsigned buffers = 0;
  llvm::SmallVector<PackedInput, 1> packedInputs;
  /// The inputs that it reads only in that form.
  llvm::SmallVector<unsigned, 1> unreadInputs;
  /// On a CPU, memory that the stages share, as an extra buffer after the packed inputs.
  Expr sharedBytes;
  /// For a group on a CPU, how each of its prologues needs its inputs.
  std::vector<KernelPlan> prologues;
};

} // namespace tw
