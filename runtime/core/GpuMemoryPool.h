// Keeps the small blocks that a model's callers have freed, since a GPU's driver takes longer to
// allocate and free one than a small model takes to run.

#pragma once

#include "runtime/core/Gpu.h"

namespace tw::rt {

/// Thread-safe. Any stream may still be using a block that comes back, so it is given out again
/// only after a wait for the whole device. One wait serves many blocks.
class GpuMemoryPool {
public:
  FailureOr<std::unique_ptr<GpuMemory>> take(Gpu &gpu, int64_t bytes);
  void giveBack(Gpu &gpu, std::unique_ptr<GpuMemory> memory);

private:
  using Blocks = std::vector<std::unique_ptr<GpuMemory>>;

  std::mutex mutex;
  Blocks returned, idle;
};

} // namespace tw::rt
