// The attributes of Schedules.td. They stand apart from Dialect.h, so that tuning a generator does
// not rebuild the whole compiler.

#pragma once

#include "ir/dialect/Dialect.h"

#define GET_ATTRDEF_CLASSES
#include "ir/dialect/Schedules.h.inc"

namespace tw {

bool isForGpu(mlir::Attribute schedule);
/// The schedules of a choice, or else the schedule itself.
SmallVector<mlir::Attribute> variantsOf(mlir::Attribute schedule);

} // namespace tw
