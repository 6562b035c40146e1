// The OpenCL back end. SPIR-V and OpenCL C come from the same optimised LLVM IR, so the two cannot
// drift apart.

#pragma once

#include "codegen/gpu/common/GpuEmitter.h"

namespace tw::gpu {

/// `target` says which language to write, and must outlive the emitter.
std::unique_ptr<GpuEmitter> makeOpenClEmitter(mlir::MLIRContext *context, const GpuTarget &target);

} // namespace tw::gpu
