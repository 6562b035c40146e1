#include "runtime/core/GpuMemoryPool.h"

#include "runtime/core/Streams.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace tw::rt {

/// The device is waited for once this many blocks or bytes have come back. About as many stay idle.
constexpr size_t mostBlocks = 64;
constexpr int64_t mostBytes = int64_t{64} << 20;

FailureOr<std::unique_ptr<GpuMemory>> GpuMemoryPool::take(Gpu &gpu, int64_t bytes) {
  if (bytes >= mostBytes / 2 || gpu.opener.isInherited())
    return gpu.allocate(bytes);
  auto size = static_cast<int64_t>(std::bit_ceil<uint64_t>(std::max(bytes, gpuAlignment)));
  std::unique_lock lock(mutex);
  auto found = std::ranges::find(idle, size, &GpuMemory::bytes);
  if (found == idle.end()) {
    lock.unlock();
    return gpu.allocate(size);
  }
  std::unique_ptr<GpuMemory> memory = std::move(*found);
  idle.erase(found);
  return memory;
}

void GpuMemoryPool::giveBack(Gpu &gpu, std::unique_ptr<GpuMemory> memory) {
  if (memory->bytes > mostBytes / 2 || gpu.opener.isInherited())
    return;
  std::unique_lock lock(mutex);
  returned.push_back(std::move(memory));
  int64_t bytes = 0;
  for (const auto &block : returned)
    bytes += block->bytes;
  if (returned.size() < mostBlocks && bytes < mostBytes)
    return;
  Blocks blocks = std::exchange(returned, {});
  lock.unlock();
  if (gpu.streams()->finishAll())
    return;
  // What has stayed idle for so long is of sizes that are no longer wanted.
  lock.lock();
  std::swap(idle, blocks);
  lock.unlock();
}

} // namespace tw::rt
