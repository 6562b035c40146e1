// The whole `tw` dialect.

include "ir/GraphOps.td"
include "ir/KernelOps.td"
include "ir/WindowOps.td"
