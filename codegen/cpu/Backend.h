// From generated modules through LLVM to text or object code.

#pragma once

#include "codegen/Llvm.h"
#include "passes/Target.h"

namespace tw::cpu {

/// Gives one artifact for each module, which it lowers in place. LLVM works on them in parallel.
Expected<std::vector<std::string>> compileModules(ArrayRef<ModuleOp> modules, const Target &target,
                                                  Artifact artifact);

} // namespace tw::cpu
