// A stable sort of each of many rows, in stages.
//
// The first stage sorts chunks in shared memory with a bitonic network, several short rows to a
// group. Each further stage merges eight runs into one: a thread takes one entry, and finds its
// place by bisecting the other runs. A run keeps only as many entries as the row has places.

#pragma once

#include "codegen/emit/Ranking.h"
#include "codegen/gpu/common/ThreadGroup.h"
#include "ir/dialect/Schedules.h"

namespace tw::gpu {

class RowSorter {
public:
  static int stagesFor(const Expr &steps, GpuWalkScheduleAttr schedule);

  /// Of a row's `steps` entries, the first `places` are wanted.
  struct Sizes {
    Expr rows, steps, places;
  };
  RowSorter(ThreadGroup &group, GpuWalkScheduleAttr schedule, DType keyType, Sizes sizes);

  using KeyAt = llvm::function_ref<Val(Val row, Val step)>;
  /// Is called once for each place of each row, in whichever stage finishes the sort.
  using Deliver = llvm::function_ref<void(Val row, Val place, const emit::Entry &)>;
  /// Returns the number of groups.
  Expr emitStage(int stage, KeyAt keyAt, Deliver deliver) const;

private:
  /// The steps that one run covers after this stage.
  int64_t spanAfter(int stage) const;
  /// The entries in a whole run, and in all of a row's runs, which lie end to end.
  Expr runSize(int stage) const { return min(places, spanAfter(stage)); }
  Expr rowSize(int stage) const;
  emit::Entries runsOf(int stage, Val row) const;
  /// Passes on an entry that has this place in its run, if it is wanted.
  void pass(int stage, Val row, Val run, Val place, const emit::Entry &entry,
            Deliver deliver) const;

  Expr sortChunks(KeyAt keyAt, Deliver deliver) const;
  void sortShared(const emit::Entries &tile, Val chunk) const;
  Expr merge(int stage, Deliver deliver) const;

  ThreadGroup &group;
  Frame &frame;
  GpuEmitter &e;
  DType keyType;
  Expr rows, steps, places;
  int64_t chunkSize;
  int stages;
  /// The stages write these in turn.
  SmallVector<emit::Entries, 2> buffers;
};

} // namespace tw::gpu
