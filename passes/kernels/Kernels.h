// What the passes after fusion share.

#pragma once

#include "ir/dialect/Dialect.h"

namespace tw {

/// By the name of their kernel.
llvm::StringMap<SmallVector<LaunchOp, 1>> launchesOf(ModuleOp module);

/// Casts `value` right behind its definition, where all of its users can see the result.
Value castAfter(Value value, DType dtype);

} // namespace tw
