// The whole `tw` dialect.

include "ir/dialect/FunctionOps.td"
include "ir/dialect/GraphOps.td"
include "ir/dialect/KernelOps.td"
include "ir/dialect/OrderedOps.td"
include "ir/dialect/Schedules.td"
include "ir/dialect/StepOps.td"
include "ir/dialect/WindowOps.td"
