// The innermost loops of products with quantised weights. Like `TileFunction`, each is a function
// that all of a model's kernels share.

#pragma once

#include "codegen/cpu/lowbit/Codes.h"

namespace tw::cpu {

/// One row's quantised activations in one group: the i8 codes, an f32 scale, and an i32 that takes
/// the weights' zero point out of the sum. That is minus the sum of the codes, times the zero point
/// if the format has a constant one.
struct ActivationRecord {
  static int64_t bytesFor(int64_t group) {
    return group + int64_t{sizeof(float) + sizeof(int32_t)};
  }

  Ptr scale() const { return (codes + group).as(DType::F32); }
  Ptr correction() const { return (scale() + 1).as(DType::I32); }

  Ptr codes;
  int64_t group;
};

/// Multiplies some rows by some panels over the whole depth, and decodes the weights in registers.
struct LowBitTile {
  std::string name() const;
  void define(Emitter &emitter) const;
  /// `lhs` is where each row's floats start. For sums of integers it is one address, that of the
  /// first row's first record.
  void call(Val groups, const WeightPanel &weights, Ptr sums, ArrayRef<Ptr> lhs) const;

  WeightFormat format;
  /// A tile of floats has one panel.
  int64_t lanes, rows, panels;
  /// From one row of f32 sums to the next.
  int64_t sumStride;
  /// For sums of integers, the rows whose records for one group follow one another. Otherwise 0.
  int64_t recordsInGroup;
  /// As in `#tw.low_bit`.
  bool dotProduct;
};

/// Writes some groups of a panel as f32, in the layout that `TileFunction` reads.
struct DecodeFunction {
  std::string name() const;
  void define(Emitter &emitter) const;
  void call(Val groups, const WeightPanel &weights, Ptr decoded) const;

  WeightFormat format;
  int64_t lanes;
};

} // namespace tw::cpu
