// The innermost loops of a product on AMX, whose eight registers each hold 16 rows of 64 bytes.

#pragma once

#include "codegen/cpu/MultiplyStep.h"

namespace tw::cpu {

/// Multiplies up to `maxRows` packed rows by a block of panels. Sixteen steps of a panel are just
/// what a matrix register takes, so the weights have the layout that `TileFunction` reads. Like
/// that one, it is a function that all of a model's products share.
struct MatrixTile {
  /// The rows in a register. It holds as many columns of sums, or steps of an operand.
  static constexpr int64_t side = 16;
  static constexpr int64_t maxRows = 2 * side;

  /// The panels of a block, which are `stride` words apart.
  struct Panels {
    emit::Ptr first;
    emit::Val stride;
  };

  struct Arguments {
    /// Rows and columns are read and written up to a multiple of `side`, and the rows' steps too.
    emit::Val rows, columns, steps;
    emit::Ptr lhs;
    emit::Val lhsStride;
    /// `last` stands in for the last `side` steps of `rhs`. See `lastSteps`.
    Panels rhs, last;
    /// As in `TileFunction`.
    emit::Ptr sums;
    emit::Val sumStride, resumes;
    /// With each register of `rhs`, it prefetches so many lines from `ahead` bytes further on.
    emit::Val ahead, aheadLines;
  };

  /// The registers must be set up around the calls. That takes about 60 ns, so a task does it once.
  static void reserveRegisters(emit::Emitter &e);
  /// Spares the system from saving 8 KB at each switch, and lets the core sleep.
  static void releaseRegisters(emit::Emitter &e);

  /// The last steps of `rhs`. If they do not fill a register, they are copied to `room`, which has
  /// `side` words for each column, and padded with zeros.
  static Panels lastSteps(const Panels &rhs, emit::Val columns, emit::Val steps, emit::Ptr room);

  std::string name() const;
  void define(emit::Emitter &emitter) const;
  void call(const Arguments &arguments) const;

  MultiplyStep step;
};

} // namespace tw::cpu
