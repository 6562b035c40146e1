// The innermost loop of every product: a tile of sums that stays in registers.

#pragma once

#include "codegen/cpu/MultiplyStep.h"

namespace tw::cpu {

/// `rows` by `vectors` vectors of sums.
class RegisterTile {
public:
  /// The sums start at zero.
  RegisterTile(emit::Emitter &e, DType dtype, int64_t lanes, int64_t rows, int64_t vectors);

  /// For each `k` below `depth`, adds the scalar `lhs(row, k)` times the vector `rhs(k, vector)` to
  /// each sum. `beside` runs once for each unrolled group of steps, with the group's first `k`.
  void accumulate(emit::Val depth, llvm::function_ref<emit::Val(int64_t, emit::Val)> lhs,
                  llvm::function_ref<emit::Val(emit::Val, int64_t)> rhs,
                  llvm::function_ref<void(emit::Val)> beside = nullptr);

  /// One such step, with its way of multiplying given by `step`.
  void add(const MultiplyStep &step, llvm::function_ref<emit::Val(int64_t row)> lhs,
           llvm::function_ref<emit::Val(int64_t vector)> rhs) const;
  /// The loop of `accumulate`, with any `step`.
  static void forEachStep(emit::Val depth, llvm::function_ref<void(emit::Val)> step,
                          llvm::function_ref<void(emit::Val)> beside);

  /// The sums of one row, as a single wide vector. `vectors` must be a power of two.
  emit::Val sumsOf(int64_t row) const;
  emit::Val at(int64_t row, int64_t vector) const { return sums[row * vectors + vector].get(); }
  void forEach(llvm::function_ref<void(int64_t row, int64_t vector, emit::Val sum)> visit) const;

  /// Steps in a group. Four keep the loop's own instructions under a tenth of the whole.
  static constexpr int64_t unroll = 4;

private:
  DType dtype;
  int64_t lanes, rows, vectors;
  SmallVector<emit::Var, 0> sums;
};

/// A register tile as a function of its own, with a loop for each number of rows. All of a model's
/// products share it, so it is compiled once, and an epilogue cannot make it spill.
struct TileFunction {
  struct Arguments {
    /// Between 1 and `maxRows` rows of the left operand, each of `runs` contiguous runs of `depth`
    /// steps. A run starts at `lhs + rowOffsets[row] + runOffsets[run]`.
    emit::Val rows, runs, depth;
    emit::Ptr lhs, rowOffsets, runOffsets;
    /// For each vector, where it starts in a packed panel.
    SmallVector<emit::Ptr> rhs;
    /// If `resumes` is true, the tile adds to what `sums` holds. Otherwise it overwrites `sums`.
    emit::Ptr sums;
    emit::Val sumStride, resumes;
    /// The tile prefetches from `ahead` bytes after the first of `rhs`, and advances by
    /// `aheadStep` for each unrolled group. There are no registers for a second such stream,
    /// except in a tile of `fewRows`. That one prefetches `ahead` bytes after each line it reads.
    emit::Val ahead, aheadStep;
  };

  /// With so few rows, a tile waits for its weights to come from memory.
  static constexpr int64_t fewRows = 3;

  std::string name() const;
  void define(emit::Emitter &emitter) const;
  void call(const Arguments &arguments) const;
  /// The function's loops for `rows` rows, inline. `rowOffset` replaces the table `rowOffsets`.
  RegisterTile multiply(const Arguments &arguments, int64_t rows,
                        llvm::function_ref<emit::Val(int64_t)> rowOffset) const;

  MultiplyStep step;
  int64_t lanes, maxRows, vectors;
};

} // namespace tw::cpu
