#include "ir/support/WeightMemory.h"

#include "ir/support/Tensor.h"

#include <sys/mman.h>

namespace tw {
namespace {

constexpr size_t page = 4096;
/// Only addresses, until they are written.
constexpr size_t regionBytes = size_t{64} << 20;
/// A smaller weight is not worth whole pages.
constexpr int64_t smallestBytes = int64_t{128} << 10;

/// A mapping that weights are cut from, one after the other.
struct Region {
  Region(void *start, size_t size) : start(static_cast<std::byte *>(start)), size(size) {}
  Region(const Region &) = delete;
  Region &operator=(const Region &) = delete;
  ~Region() { ::munmap(start, size); }

  std::byte *start;
  size_t size, used = 0;
};

} // namespace

llvm::Expected<std::shared_ptr<std::byte>> allocateWeight(int64_t size) {
  if (size < smallestBytes)
    return allocateBytes(size);
  size_t bytes = llvm::alignTo(size, page);
  thread_local std::weak_ptr<Region> latest;
  std::shared_ptr<Region> region = latest.lock();
  if (!region || region->size - region->used < bytes) {
    size_t reserved = std::max(bytes, regionBytes);
    void *start =
        ::mmap(nullptr, reserved, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED)
      return allocateBytes(size);
    ::madvise(start, reserved, MADV_HUGEPAGE);
    latest = region = std::make_shared<Region>(start, reserved);
  }
  std::byte *weight = region->start + std::exchange(region->used, region->used + bytes);
  // Its pages go back at once, however long its neighbours live.
  return std::shared_ptr<std::byte>(
      weight, [region, bytes](std::byte *start) { ::madvise(start, bytes, MADV_DONTNEED); });
}

} // namespace tw
