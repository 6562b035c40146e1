// The generator for `#tw.low_bit`.

#pragma once

#include "codegen/cpu/Generators.h"

namespace tw::cpu {

KernelNeeds emitLowBitProducts(emit::Frame &frame, LowBitScheduleAttr schedule);

} // namespace tw::cpu
