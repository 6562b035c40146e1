// Slots of shared memory that a producer fills and consumers empty, in turn and in order.

#pragma once

#include "codegen/gpu/cuda/LaunchResources.h"
#include "codegen/gpu/cuda/Ptx.h"

namespace tw::gpu {

class Ring {
public:
  /// One use of a slot.
  struct Slot {
    void awaitFull() const { full.wait(lap); }
    void awaitEmpty() const { empty.wait(lap ^ 1); }

    /// Of bytes.
    Ptr memory;
    ptx::Barrier full, empty;
    Val lap;
  };

  /// `memory` holds `stages` slots of `slotBytes`.
  Ring(ThreadGroup &group, Ptr memory, int64_t stages, int64_t slotBytes)
      : memory(memory), barriers(shareDynamic(group, DType::U64, 2 * stages)), stages(stages),
        slotBytes(slotBytes) {}

  /// For one thread. A slot is empty after `consumers` arrivals, and full after `producers`.
  void init(int64_t consumers, int64_t producers = 1) const {
    for (int64_t stage = 0; stage < stages; ++stage) {
      ptx::Barrier(barriers + stage).init(producers);
      ptx::Barrier(barriers + stages + stage).init(consumers);
    }
  }

  /// The same ring, with each slot's memory from this byte on.
  Ring from(int64_t byte) const {
    Ring rest = *this;
    rest.memory = memory + byte;
    return rest;
  }

  /// `position` is a U32 that counts all uses of the ring from zero.
  Slot at(Val position) const {
    Val stage = position % stages;
    return {memory + stage * slotBytes, ptx::Barrier(barriers + stage),
            ptx::Barrier(barriers + stages + stage), (position / stages) & 1};
  }

private:
  Ptr memory, barriers;
  int64_t stages, slotBytes;
};

} // namespace tw::gpu
