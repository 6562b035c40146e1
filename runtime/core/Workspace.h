// The memory that a call works in. It is kept for later calls, which then allocate nothing.

#pragma once

#include "runtime/core/PendingRun.h"

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdlib>
#include <vector>

namespace tw::rt {

constexpr int64_t cacheLineBytes = 64;

/// What memory of `capacity` bytes grows to when `bytes` are claimed.
inline int64_t grownSize(int64_t capacity, int64_t bytes) {
  return std::max(bytes, capacity + capacity / 2);
}

/// Uninitialised memory that starts on a cache line and only grows.
class Arena {
public:
  /// Growing loses the contents.
  Failure reserve(int64_t bytes);
  /// Leaves room when it grows again, since a loop may ask for a little more at each step.
  Failure claim(int64_t bytes, bool keepsContents);
  std::byte *data() const { return memory.get(); }
  int64_t size() const { return capacity; }

private:
  struct Free {
    void operator()(std::byte *pointer) const { std::free(pointer); }
  };

  std::unique_ptr<std::byte, Free> memory;
  int64_t capacity = 0;
};

struct Workspace {
  /// True if the launch at `position` would only copy an input onto itself.
  bool skips(size_t position) const {
    return std::ranges::any_of(overwrites, [&](Overwrite each) {
      return each.takeover && each.takeover->copy == position;
    });
  }

  /// True if the launch at `position` is the gate of an input that is overwritten.
  bool isGate(size_t position) const {
    return std::ranges::any_of(overwrites, [&](Overwrite each) {
      return each.takeover && each.takeover->gate == position;
    });
  }

  /// The inputs, in the order of the model or of the executable that is about to run.
  std::vector<const tw_tensor *> inputs;
  /// For `Call::hostInputs`: they point to `inputCopies`.
  std::vector<const tw_tensor *> hostInputs;
  std::vector<tw_tensor> inputCopies;
  /// What a `SizeRef` indexes.
  std::vector<int64_t> sizes;
  /// The shape of one output, or any other few sizes.
  std::vector<int64_t> shape;
  /// Those that the caller has given so far.
  std::vector<void *> outputs;
  std::vector<int64_t> obtainedBytes;
  /// The outputs that were given the memory of an input.
  struct Overwrite {
    size_t input;
    /// Null if the kernels need the input after they have written the output.
    const Takeover *takeover;
  };
  std::vector<Overwrite> overwrites;
  /// On the CPU, for each of `overwrites` without a takeover: a copy of the input.
  std::vector<Arena> savedInputs;
  std::span<const TensorSpec> outputSpecs;
  std::vector<int64_t> outputBytes;
  /// Each slot's offset in `arena`, or its position in `claimedSlots`.
  std::vector<int64_t> slotPlaces;
  /// The slots of an executable with stretches, which are not in `arena`.
  std::vector<Arena> claimedSlots;
  /// The arguments of one launch.
  std::vector<void *> buffers;
  /// For each launch on a CPU, whether its next run takes its tasks in descending order.
  std::vector<bool> descends;
  /// The slots, and then each thread's scratch.
  Arena arena;
  GpuWorkspace gpu;
  /// It comes last, so that it waits before the memory is freed.
  PendingRuns pending;
};

/// As many workspaces as there have been calls, and streams with runs in flight, at once. It has no
/// lock that a call could wait for, or that `fork` could leave held.
class WorkspacePool {
  struct GiveBack {
    void operator()(std::atomic<bool> *isTaken) const {
      isTaken->store(false, std::memory_order_release);
    }
  };

public:
  /// The sole use of a workspace, until the lease is destroyed.
  struct Lease {
    Workspace &workspace;
    std::unique_ptr<std::atomic<bool>, GiveBack> claim;
  };

  WorkspacePool() = default;
  WorkspacePool(const WorkspacePool &) = delete;
  WorkspacePool &operator=(const WorkspacePool &) = delete;
  ~WorkspacePool();

  /// One without runs in flight.
  Lease take();
  /// If it can, the one that the runs in `stream` use: they take turns anyway.
  Lease takeFor(StreamHandle stream);

private:
  struct Entry {
    Lease lease() { return {workspace, {&isTaken, GiveBack()}}; }

    Workspace workspace;
    std::atomic<bool> isTaken = true;
    Entry *next = nullptr;
  };

  /// Null if no entry that is free `suits`.
  template <typename Predicate>
  Entry *claim(const Predicate &suits);
  Entry *addEntry();

  /// Entries are added at the front and never removed.
  std::atomic<Entry *> first = nullptr;
};

} // namespace tw::rt
