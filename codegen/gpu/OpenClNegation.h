// Negation in a form that every OpenCL driver compiles correctly.

#pragma once

namespace llvm {
class Function;
} // namespace llvm

namespace tw::gpu {

/// If `kernel` has a barrier, rewrites each of its scalar floats' negations as a flip of the sign
/// bit that the driver's compiler cannot recognise.
void hideNegations(llvm::Function &kernel);

} // namespace tw::gpu
