// The queries of one task, and which blocks of keys they see.

#pragma once

#include "codegen/emit/Masking.h"
#include "codegen/gpu/cuda/Ptx.h"
#include "codegen/gpu/cuda/attention/Flash.h"
#include "codegen/gpu/cuda/attention/MaskMap.h"

namespace tw::gpu {

/// The same number as an I64 that LLVM then knows to fit in 32 bits. Rows and keys do.
inline Val knownSmall(Val index) { return widen(narrow(index)); }

/// The same number as a U32 that is opaque to LLVM. LLVM then neither widens the arithmetic that
/// follows nor hoists it out of loops, where it would hold dozens of registers.
inline Val opaque(Val index) { return ptx::pin(narrow(index)).front(); }

/// What all tasks of a kernel have in common.
struct AttentionShape : FlashAttention {
  AttentionShape(ThreadGroup &group, const FlashAttention &attention,
                 GpuFlashScheduleAttr schedule);

  Expr queryBlocks() const { return ceilDiv(queryCount(), blockQueries); }
  Expr keyBlocks() const { return ceilDiv(keyCount(), blockKeys); }
  /// The I64 position of a block's first key.
  Val firstKeyOf(Val keyBlock) const { return knownSmall(keyBlock * blockKeys); }
  bool endsInsideBlock() const { return !exactDiv(keyCount(), blockKeys); }
  /// Whether the conditions of `unmasked` hold throughout.
  Val holdsUnmasked(emit::Intervals &intervals) const;

  ThreadGroup &group;
  Frame &frame;
  /// One index that runs over all of a head's queries.
  const unsigned row;
  const int64_t blockQueries, blockKeys;
  MaskMap map;

  emit::Masking masking;
  /// The 16-bit type that the scores are declared in, if any. `masking.score` is not yet rounded.
  std::optional<DType> rounding;
  std::optional<emit::Masking::Unmasked> unmasked;
  /// Whether the formula reads memory at a key's position.
  bool readsByKey = false;
  /// The bools and f32s that come from such reads and are the same for all queries, as a padding
  /// mask is.
  SmallVector<Value, 1> ofKeys;
  /// Whether there are other such reads, which each score must then make for itself.
  bool readsByScore = false;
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

  /// The point of one of the block's rows. Rows past the last query repeat that query.
  Point at(Val row) const;
  Val hasRow(Val row) const;
  /// The point of one of a block's keys, with no row. Keys past the end repeat the last key.
  Point atKey(Val keyBlock, Val key) const;

  /// Whether a block of keys is whole, and the mask leaves it alone.
  Val isUnmasked(Val keyBlock) const;

  /// Calls `attend` with the part of `all` that the mask does not hide. `attend` returns whether a
  /// row of the thread breaks the assumption of `Masking::hidesBlock`. If one does in any of the
  /// `voters` threads, `attend` is called again with all the keys, and must start over.
  void overVisibleKeys(KeySpan all, int64_t voters, llvm::function_ref<Val(KeySpan)> attend) const;

  /// The vote on starting over, after the keys of `span`.
  Val mustStartOver(KeySpan span, KeySpan all, int64_t voters, Val needsAllKeys) const;
  static constexpr int64_t votingBarrier = 1;

  const AttentionShape &shape;
  const Point head;
  const Val headNumber, number, firstRow, lastRow;

private:
  /// Bounds over all of the block's rows, at one key or over a block of keys.
  emit::Intervals intervalsAt(const Point &point) const;
  emit::Intervals intervalsOver(Val keyBlock) const;
  Val computeUnmasked(Val keyBlock) const;
  KeySpan visiblePartOf(KeySpan all) const;

  GpuEmitter &e;
  const Frame &frame;
};

} // namespace tw::gpu
