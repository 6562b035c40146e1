// The CUDA back end.

#pragma once

#include "codegen/gpu/common/GpuEmitter.h"

namespace tw::gpu {

/// `arch` is such as "sm_90a". Both arguments must outlive the emitter.
std::unique_ptr<GpuEmitter> makeCudaEmitter(mlir::MLIRContext *context, const GpuTarget &target,
                                            StringRef arch);

} // namespace tw::gpu
