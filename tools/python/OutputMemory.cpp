#include "tools/python/OutputMemory.h"

#include <atomic>
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <vector>

namespace tw::python {
namespace {

using Clock = std::chrono::steady_clock;

constexpr size_t cacheLine = 64;
/// Below this, malloc seldom gives pages back to the system.
constexpr size_t smallestKept = size_t{64} << 10;
/// A decoder's step frees a block for each tensor of its cache.
constexpr size_t mostBlocks = 512;
constexpr size_t mostBytes = size_t{512} << 20;
/// A block that no output has wanted for this long goes when the next one is freed.
constexpr std::chrono::seconds longestIdle(2);

/// It lies just before a block's start.
struct Header {
  void *allocation;
  size_t capacity;
  Clock::time_point freed;
};

Header &headerOf(void *start) { return static_cast<Header *>(start)[-1]; }

class Pool {
public:
  Pool() { blocks.reserve(mostBlocks + 1); }

  /// The block that was freed last, of those that waste at most a fifth.
  void *take(size_t bytes) {
    Turn turn(isBusy);
    for (size_t place = turn.isMine ? blocks.size() : 0; place-- > 0;)
      if (size_t capacity = headerOf(blocks[place]).capacity;
          bytes <= capacity && capacity - bytes <= bytes / 4)
        return remove(place);
    return nullptr;
  }

  bool keep(void *start) {
    Turn turn(isBusy);
    if (!turn.isMine)
      return false;
    Clock::time_point now = headerOf(start).freed = Clock::now();
    blocks.push_back(start);
    total += headerOf(start).capacity;
    while (!blocks.empty() && (blocks.size() > mostBlocks || total > mostBytes ||
                               now - headerOf(blocks.front()).freed > longestIdle))
      std::free(headerOf(remove(0)).allocation);
    return true;
  }

private:
  /// A thread that finds the pool in use does without it, so neither a thread nor a child of `fork`
  /// ever waits.
  struct Turn {
    explicit Turn(std::atomic<bool> &flag) : flag(flag), isMine(!flag.exchange(true)) {}
    Turn(const Turn &) = delete;
    Turn &operator=(const Turn &) = delete;
    ~Turn() {
      if (isMine)
        flag = false;
    }

    std::atomic<bool> &flag;
    bool isMine;
  };

  void *remove(size_t place) {
    void *start = blocks[place];
    blocks.erase(blocks.begin() + static_cast<ptrdiff_t>(place));
    total -= headerOf(start).capacity;
    return start;
  }

  std::atomic<bool> isBusy = false;
  /// The oldest comes first.
  std::vector<void *> blocks;
  size_t total = 0;
};

/// It is never destroyed, since arrays may be freed at exit.
Pool &pool() {
  static Pool &instance = *new Pool;
  return instance;
}

} // namespace

// It aligns by hand, because malloc reuses a freed block of the same size and aligned_alloc may
// not.
void *allocateBlock(size_t bytes) noexcept {
  size_t capacity = bytes;
  if (bytes >= smallestKept) {
    if (void *start = pool().take(bytes))
      return start;
    // An output that grows from call to call then fits for a while.
    capacity += bytes / 8;
  }
  size_t space = capacity + cacheLine;
  void *allocation = std::malloc(sizeof(Header) + space);
  if (!allocation)
    return nullptr;
  void *start = static_cast<Header *>(allocation) + 1;
  std::align(cacheLine, capacity, start, space);
  headerOf(start) = {allocation, capacity, {}};
  return start;
}

void freeBlock(void *start) noexcept {
  if (headerOf(start).capacity < smallestKept || !pool().keep(start))
    std::free(headerOf(start).allocation);
}

} // namespace tw::python
