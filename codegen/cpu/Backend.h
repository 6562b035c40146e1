// From generated modules through LLVM to text or object code.

#pragma once

#include "codegen/cpu/KernelModules.h"
#include "codegen/llvm/Llvm.h"

namespace tw::cpu {

struct CompiledModules {
  /// One for each module.
  std::vector<std::string> artifacts;
  /// What the code needs: the target's level, and those of its features that the code uses.
  std::string arch;
};

/// LLVM works on the modules in parallel.
Expected<CompiledModules> compileModules(KernelModules &modules, const Target &target,
                                         Artifact artifact);

} // namespace tw::cpu
