// One step of a register tile along the depth, for each kind of operand.

#pragma once

#include "codegen/emit/Emitter.h"
#include "ir/analysis/KernelStructure.h"
#include "ir/dialect/Schedules.h"

namespace tw::cpu {

/// A step reads one row of a packed panel, and `depth()` elements of each row of the left operand.
struct MultiplyStep {
  enum Kind : uint8_t {
    /// One float in each lane. A right operand of 16 bits is widened as it is read.
    MulAdd,
    /// Two bf16 in each lane, as `vdpbf16ps` takes them.
    Bf16Pairs,
    /// Four bytes in each lane, as `vpdpbusd` and `sdot` take them.
    ByteQuads,
    /// The same, for weights with which `pmaddubsw` cannot saturate.
    SmallQuads,
    /// The same panels in two halves: the even bytes and the odd ones, each widened to 16 bits for
    /// `pmaddwd`. Unlike `pmaddubsw`, that never saturates. The left operand is packed to match.
    WordPairs,
  };

  static MultiplyStep of(const Product &product, ProductScheduleAttr schedule);
  static MultiplyStep ofFloats(DType sums, DType rhs) { return {MulAdd, sums, sums, rhs}; }

  int64_t depth() const { return kind == MulAdd ? 1 : sizeOf(sums) / sizeOf(rhs); }
  int64_t halves() const { return kind == WordPairs ? 2 : 1; }
  /// A type as wide as what a panel holds for one column and one step.
  DType panelType() const { return kind == MulAdd ? rhs : DType::U32; }
  std::string name() const;

  /// A vector of consecutive elements of the left operand, in the form that `loadLeft` reads.
  emit::Val packLeft(emit::Val elements) const;
  /// `row` points to `lhs`, and `columns` to the `panelType` of this step.
  emit::Val loadLeft(emit::Ptr row, emit::Val step, int64_t half) const;
  emit::Val loadRight(emit::Ptr columns, int64_t lanes, int64_t half) const;
  /// `left` has been broadcast to the lanes of `sum`.
  emit::Val add(emit::Val sum, emit::Val left, emit::Val right) const;

  Kind kind;
  /// `lhs` and `rhs` are the elements that the tile reads from memory.
  DType sums, lhs, rhs;
};

} // namespace tw::cpu
