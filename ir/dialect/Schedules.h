// The attributes of Schedules.td. They stand apart from Dialect.h, so that tuning a generator does
// not rebuild the whole compiler.

#pragma once

#include "ir/dialect/Dialect.h"
#include "ir/expr/IndexSpace.h"

#define GET_ATTRDEF_CLASSES
#include "ir/dialect/Schedules.h.inc"

namespace tw {

bool isForGpu(mlir::Attribute schedule);
/// The schedules of a choice and of the choices in it, or else the schedule itself.
SmallVector<mlir::Attribute> variantsOf(mlir::Attribute schedule);
/// For each of those: zero in the calls whose sizes are within its limits, and otherwise positive.
Shape excessesOf(mlir::Attribute schedule, const IndexSpace &space);

} // namespace tw
