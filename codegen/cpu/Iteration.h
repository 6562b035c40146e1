// Loops that all of the CPU's generators use.

#pragma once

#include "codegen/emit/Point.h"
#include "codegen/emit/Tasks.h"
#include "passes/target/Target.h"

namespace tw::cpu {

using emit::Emitter;
using emit::Frame;
using emit::infinity;
using emit::Lanes;
using emit::Point;
using emit::Ptr;
using emit::TaskList;
using emit::Val;
using emit::Var;

/// 1 or 0, as a factor for a number of tasks.
inline Expr isAtMost(const Expr &value, int64_t limit) { return min(max(limit + 1 - value, 0), 1); }

/// Part of the range of one index.
struct Span {
  static Span whole(const Frame &frame, unsigned index);
  /// The `number`th block of `size` values. The last block may be shorter.
  static Span block(const Frame &frame, unsigned index, Val number, const Expr &size);

  Val size() const { return end - begin; }

  unsigned index;
  Val begin, end;
  /// Known to divide the size. Where the lanes divide this, no tail is emitted.
  int64_t multipleOf = 1;
};

/// Shares out the rows that `outer` spans, which run along `column`. A task is several short rows,
/// or one piece of a long row.
struct RowTasks {
  struct Share {
    Span piece;
    Val firstRow, endRow;
  };

  Expr count() const { return ceilDiv(frame.structure.space.volume(outer), rowsInTask) * pieces(); }
  Expr pieces() const { return ceilDiv(frame.extent(column), pieceSize); }
  Share shareOf(Val task) const;

  const Frame &frame;
  IndexSet outer;
  unsigned column;
  Expr pieceSize, rowsInTask;
  /// True if neighbouring tasks have the same piece of different rows.
  bool sharesColumns = false;
};

/// Calls `body` for each whole vector of `span`, and with a mask for the rest.
void forEachVector(const Span &span, int64_t lanes, llvm::function_ref<void(const Lanes &)> body);

/// The same, but as far as it can with several `vectors` joined into one. Their instructions then
/// come interleaved, and the processor need not look far ahead to overlap their long chains.
void forEachWideVector(const Span &span, int64_t lanes, int64_t vectors,
                       llvm::function_ref<void(const Lanes &)> body);
/// How many such vectors suit a formula.
int64_t vectorsToInterleave(ArrayRef<Operation *> formula);

/// Calls `body` at the points from `begin` up to `end` of those that `indices` span, in row-major
/// order, with each one's number. It divides only once for each run of the last index.
void forEachPoint(const Frame &frame, const Point &point, IndexSet indices, Val begin, Val end,
                  llvm::function_ref<void(Point, Val)> body);

/// Cuts `size` into the fewest tiles of at most `most`, as evenly as can be: 16 is 6, 5 and 5.
void forEachEvenTile(Val size, int64_t most,
                     llvm::function_ref<void(Val number, Val first, Val count)> body);

/// Emits `body` once for each value from 1 to `most`, and runs the one for `count`.
void forKnownCount(Val count, int64_t most, llvm::function_ref<void(int64_t)> body);

/// Lets a task use what its thread's last task of the same launch has left in scratch memory.
class Memo {
public:
  /// It must be the first to take scratch memory, since that is the word which a launch clears.
  explicit Memo(Frame &frame) : word(frame.allocate(DType::I64, 1)) {}

  /// Runs `prepare`, unless the last call had the same `key`, which is not negative.
  void unlessHeld(Val key, llvm::function_ref<void()> prepare) const;
  /// The same for one of `mostPieces` pieces, which are all kept until the key changes.
  void unlessHeld(Val key, Val piece, llvm::function_ref<void()> prepare) const;
  static constexpr int64_t mostPieces = 32;
  /// For when something else overwrites what was prepared.
  void forget() const { word.store(word.emitter().constant(0)); }

private:
  Ptr word;
};

} // namespace tw::cpu
