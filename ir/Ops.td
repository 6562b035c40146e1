// The whole `tw` dialect.

include "ir/FunctionOps.td"
include "ir/GraphOps.td"
include "ir/KernelOps.td"
include "ir/OrderedOps.td"
include "ir/Schedules.td"
include "ir/WindowOps.td"
