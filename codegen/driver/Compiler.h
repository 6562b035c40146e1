// From a graph to text or to machine code.

#pragma once

#include "ir/dialect/Dialect.h"
#include "passes/target/Target.h"
#include "runtime/core/Executable.h"

namespace tw {

enum class Stage : uint8_t {
  /// The simplified graph.
  Graph,
  /// Scheduled kernels and the launch list.
  Kernels,
  /// Optimised LLVM IR.
  Llvm,
  /// For a GPU, its whole image: PTX, the bytes of a SPIR-V module, or OpenCL C.
  Assembly,
};

// Both take a verified module at any point of the pipeline, rewrite it in place, and leave alone
// the schedules that it has.

Expected<std::string> compileToText(ModuleOp module, const Target &target, Stage stage);

/// Its code has yet to be loaded, and may be for another machine. Its weights are on the host.
/// Its `arch` names only those of the target's features that the code uses.
/// The executable depends neither on the module and its context nor on the files of its weights.
/// If `isSimplified`, the module has been through this target's passes before fusion.
Expected<rt::Executable> compileToExecutable(ModuleOp module, const Target &target,
                                             bool isSimplified = false);

/// The assembly of one scheduled kernel, and of the functions that it calls. For a GPU, PTX or
/// OpenCL C.
Expected<std::string> assemblyOf(KernelOp kernel, Target target);

} // namespace tw
