// The part of LLVM IR that both of OpenCL's languages can say.

#pragma once

#include "llvm/Support/Error.h"

namespace llvm {
class Function;
class Module;
} // namespace llvm

namespace tw::gpu {

/// The first kernel that uses f64, which a device need not have, or null.
const llvm::Function *findF64Kernel(const llvm::Module &module);

/// Rewrites a scalarised module into the subset, or fails with the instruction that is outside it.
/// LLVM's SPIR-V back end would end the process on such an instruction.
///
/// In the subset, vectors are only loaded, stored, built and taken apart. An i1 takes part only in
/// logic, selects, phis and conversions without sign. Pointers are only moved and accessed. There
/// are no constant expressions.
llvm::Error restrictToOpenCl(llvm::Module &module);

} // namespace tw::gpu
