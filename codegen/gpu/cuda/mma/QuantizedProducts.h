// The generator of products whose quantised weights are decoded in registers.

#pragma once

#include "codegen/gpu/common/GpuEmitter.h"
#include "ir/analysis/DecodedProduct.h"

namespace tw::gpu {

Generator quantizedGenerator(const KernelStructure &structure,
                             const SmallVector<DecodedProduct, 1> &products,
                             GpuQuantizedScheduleAttr schedule);

} // namespace tw::gpu
