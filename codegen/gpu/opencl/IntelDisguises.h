// Forms of ordinary instructions that Intel's OpenCL runtime for CPUs does not miscompile.

#pragma once

namespace llvm {
class Function;
} // namespace llvm

namespace tw::gpu {

/// Rewrites negations, or comparisons of a thread's number, so that the driver's compiler cannot
/// recognise them.
void disguiseForIntel(llvm::Function &kernel);

} // namespace tw::gpu
