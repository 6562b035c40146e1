// The rows that a quantised weight multiplies, on their way through shared memory.

#pragma once

#include "codegen/gpu/cuda/mma/Blocks.h"
#include "ir/analysis/DecodedProduct.h"

namespace tw::gpu {

/// One step of a block's rows. Each row is a line, whose chunks of 16 bytes are swizzled; for
/// 16-bit rows as `wgmma` expects. The lines of rows past the last hold anything, which reaches
/// only sums that are not stored.
class StagedRows {
public:
  /// The threads that share the rows, and this thread's number among them.
  struct Team {
    int64_t threads;
    Val thread;
  };

  /// `depth` joins the indices of the depth.
  StagedRows(ThreadGroup &group, const DecodedProduct &product, const Blocks &blocks,
             const Block &block, unsigned depth, int64_t height, Team team);

  /// Starts to copy a step, if it `isWanted` and the rows are a plain load. Past the depth it gives
  /// zeros.
  void copy(Ptr slot, Val step, Val isWanted) const;
  /// Other rows are computed by `fetch` and stored by `put`, and other work can lie between.
  SmallVector<Val> fetch(Val step) const;
  void put(Ptr slot, ArrayRef<Val> fetched) const;

  /// The two registers of `mma.sync`'s right operand, for the eight rows from `row` on in one slice
  /// of the step. An f32 has three bf16 parts that add up to it, and the smallest comes first.
  using Parts = SmallVector<std::array<Val, 2>, 3>;
  /// For `count` slices from `first` on, both of which are even.
  SmallVector<Parts, 4> load(Ptr slot, int64_t row, int64_t first, int64_t count) const;

private:
  /// What a thread copies in each step.
  struct Chunk {
    Point row;
    /// The rows from the thread's first chunk to this one.
    int64_t distance;
    Val exists, isInBlock, offset;
  };

  Val offsetOf(Val row, Val chunk) const;
  Ptr placeOf(Ptr slot, const Chunk &chunk) const;

  GpuEmitter &e;
  const Frame &frame;
  const DecodedProduct &product;
  unsigned depth;
  DType dtype;
  int64_t chunkElements, chunksInLine;
  Val lane;
  /// Where the thread's chunks start in a step.
  Val along;
  /// The load whose chunks are contiguous and aligned, or null.
  LoadOp direct;
  SmallVector<Chunk, 0> chunks;
};

} // namespace tw::gpu
