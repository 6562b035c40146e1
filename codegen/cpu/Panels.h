// Right operands in the layout of runtime/cpu/Packing.h.

#pragma once

#include "codegen/cpu/Generators.h"

namespace tw::cpu {

/// Asks for the product's weights to be packed at compile time, and returns where they will be.
emit::Ptr prepack(const emit::Frame &frame, const Product &product, KernelNeeds &needs);

/// Where a column starts among panels that are `depth` deep.
emit::Ptr inPanels(emit::Ptr panels, emit::Val column, const emit::Operand &depth);

} // namespace tw::cpu
