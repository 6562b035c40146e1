// The queries of one task, and which blocks of keys they see.

#pragma once

#include "codegen/gpu/common/ThreadGroup.h"
#include "codegen/gpu/cuda/Ptx.h"
#include "codegen/gpu/cuda/attention/Intervals.h"
#include "codegen/gpu/cuda/attention/ScoreFormula.h"

namespace tw::gpu {

/// The same number as an I64 that LLVM then knows to fit in 32 bits. Rows and keys do.
inline Val knownSmall(Val index) { return widen(narrow(index)); }

/// The same as a U32 that LLVM cannot see through. It then neither widens the arithmetic that
/// follows, nor moves that out of the loops around it, where it would hold dozens of registers.
inline Val opaque(Val index) { return ptx::pin(narrow(index)).front(); }

/// What all tasks of a kernel have in common.
struct AttentionShape {
  /// A block's rows run over `rows`, which are some of `attention.rows`.
  AttentionShape(ThreadGroup &group, const FlashAttention &attention, IndexSet rows,
                 int64_t blockQueries, int64_t blockKeys);

  Expr heads() const { return group.frame.structure.space.volume(batch); }
  Expr rows() const { return group.frame.extent(row); }
  Expr keys() const { return group.frame.extent(attention.key); }
  Expr queryBlocks() const { return ceilDiv(rows(), blockQueries); }
  Expr keyBlocks() const { return ceilDiv(keys(), blockKeys); }
  /// The I64 position of a block's first key.
  Val firstKeyOf(Val keyBlock) const { return knownSmall(keyBlock * blockKeys); }
  bool endsInsideBlock() const { return !exactDiv(keys(), blockKeys); }

  ThreadGroup &group;
  const FlashAttention &attention;
  const ScoreFormula formula;
  /// The joined index of the rows, and the indices that make a head.
  const unsigned row;
  const IndexSet batch;
  const int64_t blockQueries, blockKeys;
};

/// The blocks of keys from `first` up to `end`. It is empty unless `first < end`. Their numbers are
/// I32s, since registers are scarce.
struct KeySpan {
  void forEach(llvm::function_ref<void(Val keyBlock)> visit, int64_t step = 1) const;

  Val first, end;
};

/// Every thread of a warp must call its functions together, and all warps get the same answers.
class QueryBlock {
public:
  QueryBlock(const AttentionShape &shape, Val headNumber, Val blockNumber);

  /// The point of one of the block's rows. Those past the last query stand for that one.
  Point at(Val row) const;
  Val hasRow(Val row) const;
  /// The same for one of a block's keys, with no row.
  Point atKey(Val keyBlock, Val key) const;

  /// Whether a block of keys is whole, and plain in the sense of `ScoreFormula`.
  Val isPlain(Val keyBlock) const;

  /// Calls `attend` with the part of `all` that the mask does not hide. A row that sees nothing
  /// there may yet give weight to the hidden keys, so `attend` says whether one of the thread's
  /// rows is blind. If any is, it is called again with all the keys, and starts over. `voters`
  /// threads take part.
  void overVisibleKeys(KeySpan all, int64_t voters, llvm::function_ref<Val(KeySpan)> attend) const;

  /// That vote, after the keys of `span`.
  Val mustStartOver(KeySpan span, KeySpan all, int64_t voters, Val isBlind) const;
  /// The barrier that they vote at.
  static constexpr int64_t votingBarrier = 1;

  const AttentionShape &shape;
  const Point head;
  const Val headNumber, number, firstRow, lastRow;

private:
  /// For all of the block's rows.
  Intervals intervalsAt(const Point &point) const;
  Intervals intervalsOver(Val keyBlock) const;
  KeySpan visiblePartOf(KeySpan all) const;

  GpuEmitter &e;
  const Frame &frame;
};

} // namespace tw::gpu
