#include "runtime/core/Workspace.h"

#include <sys/mman.h>

#include <cstring>
#include <utility>

namespace tw::rt {

/// x86-64's transparent huge page. One TLB entry then covers what 512 would.
constexpr int64_t hugePageBytes = int64_t{2} << 20;
/// From this size on, rounding up to huge pages at most doubles an arena.
constexpr int64_t hugeArenaBytes = hugePageBytes / 2;

Failure Arena::reserve(int64_t bytes) {
  if (bytes <= capacity)
    return nullptr;
  memory.reset();
  capacity = 0;

  bool isHuge = bytes >= hugeArenaBytes;
  size_t alignment = isHuge ? hugePageBytes : cacheLineBytes;
  size_t rounded = (static_cast<size_t>(bytes) + alignment - 1) / alignment * alignment;
  memory.reset(static_cast<std::byte *>(std::aligned_alloc(alignment, rounded)));
  if (!memory)
    return fail(TW_ERROR_SYSTEM, "out of memory: these inputs need {} bytes of working memory",
                bytes);
  if (isHuge)
    ::madvise(memory.get(), rounded, MADV_HUGEPAGE);
  capacity = static_cast<int64_t>(rounded);
  return nullptr;
}

Failure Arena::claim(int64_t bytes, bool keepsContents) {
  if (bytes <= capacity)
    return nullptr;
  int64_t wanted = grownSize(capacity, bytes);
  if (!keepsContents || capacity == 0)
    return reserve(wanted);
  Arena larger;
  TW_RT_TRY(larger.reserve(wanted));
  std::memcpy(larger.data(), data(), capacity);
  *this = std::move(larger);
  return nullptr;
}

WorkspacePool::~WorkspacePool() {
  for (Entry *entry = first.load(); entry;)
    delete std::exchange(entry, entry->next);
}

template <typename Predicate>
WorkspacePool::Entry *WorkspacePool::claim(const Predicate &suits) {
  for (Entry *entry = first.load(std::memory_order_acquire); entry; entry = entry->next) {
    if (entry->isTaken.exchange(true, std::memory_order_acquire))
      continue;
    if (suits(entry->workspace.pending))
      return entry;
    GiveBack()(&entry->isTaken);
  }
  return nullptr;
}

WorkspacePool::Entry *WorkspacePool::addEntry() {
  auto *entry = new Entry;
  while (!first.compare_exchange_weak(entry->next, entry)) {
  }
  return entry;
}

WorkspacePool::Lease WorkspacePool::take() {
  Entry *entry = claim([](PendingRuns &runs) { return runs.areDone(); });
  return (entry ? entry : addEntry())->lease();
}

WorkspacePool::Lease WorkspacePool::takeFor(StreamHandle stream) {
  Entry *entry = claim([&](const PendingRuns &runs) { return runs.endIn(stream); });
  return entry ? entry->lease() : take();
}

} // namespace tw::rt
