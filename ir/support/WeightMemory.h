// Memory for the weights that kernels read.

#pragma once

#include "llvm/Support/Error.h"

#include <cstddef>
#include <memory>

namespace tw {

/// As `allocateBytes`, but neighbours share huge pages where the system has them. A call streams
/// through all of a model's weights, and would otherwise miss the TLB every 4 KB.
llvm::Expected<std::shared_ptr<std::byte>> allocateWeight(int64_t size);

} // namespace tw
