// What a CUDA kernel can ask of its launch, beyond what every GPU gives.

#pragma once

#include "codegen/gpu/common/ThreadGroup.h"

namespace tw::gpu {

/// The groups of the launch, as an i64.
Val groupCount(GpuEmitter &e);

/// Has the current kernel use few enough registers for `count` groups on a multiprocessor.
void fitGroups(GpuEmitter &e, int64_t count);

/// Dynamic shared memory, which may go beyond the usual limit. It is aligned to the largest power
/// of two that divides its size, up to 1024 bytes.
Ptr shareDynamic(ThreadGroup &group, DType dtype, int64_t count);

/// Appends a TMA descriptor to the current kernel's parameters, and gives its address.
Ptr addTensorMap(ThreadGroup &group, KernelPlan::TensorMap map);

/// Reads the special register `%name`, whose value is below `limit`, as an i64.
Val readRegister(GpuEmitter &e, StringRef name,
                 int64_t limit = std::numeric_limits<int32_t>::max());

} // namespace tw::gpu
