// OpenCL C 1.2, for the drivers that take no SPIR-V.

#pragma once

#include <string>

namespace llvm {
class Module;
} // namespace llvm

namespace tw::gpu {

/// `module` has passed `restrictToOpenCl`.
std::string printOpenClC(const llvm::Module &module);

} // namespace tw::gpu
