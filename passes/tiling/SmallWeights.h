// The weights that `vpmaddubsw` multiplies exactly.

#pragma once

#include "passes/tiling/ChooseSchedule.h"

namespace tw::tiling {

/// That instruction adds two products of u8 and i8 in 16 bits, and saturates. This is true if no
/// input can make it do so with any launch's weights, as when a quantiser has kept them to 7 bits.
bool hasSmallWeights(const Subject &subject, ArrayRef<Product> products);

/// False of a schedule that takes the weights to be small, where they are not.
bool suitsWeights(const Subject &subject, mlir::Attribute schedule);

} // namespace tw::tiling
