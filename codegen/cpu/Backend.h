// From generated modules through LLVM to text or object code.

#pragma once

#include "codegen/cpu/KernelModules.h"
#include "codegen/llvm/Llvm.h"

namespace tw::cpu {

/// Gives one artifact for each module. LLVM works on them in parallel.
Expected<std::vector<std::string>> compileModules(KernelModules &modules, const Target &target,
                                                  Artifact artifact);

} // namespace tw::cpu
