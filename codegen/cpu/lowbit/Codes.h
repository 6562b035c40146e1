// How quantised weights are packed, and how they are decoded in registers.
//
// A panel is 16 columns. It holds one word of 32 bits for each column, then the next word for each,
// and so on, so a vector of any width loads one word of neighbouring columns. A *step* is four
// positions along the depth, one in each byte of the word, which is what `vpdpbusd` and `sdot`
// multiply. The steps fill each byte from its low bits, and go on in the same byte of the next
// word:
//
//   4 bits:   word 0 = [k0 k4] [k1 k5] [k2 k6] [k3 k7]      word 1 = [k8 k12] [k9 k13] ...

#pragma once

#include "codegen/cpu/Iteration.h"
#include "ir/analysis/LowBitProduct.h"
#include "runtime/cpu/Packing.h"

namespace tw::cpu {

constexpr int64_t codesInStep = sizeof(uint32_t);

/// Where the codes and the parameters of a panel start. Each parameter has `panelColumns` elements
/// for each group of the depth, and those that the format lacks may point anywhere.
struct WeightPanel {
  /// The bytes of the codes.
  Ptr codes;
  Ptr scales;
  /// f32, or for sums of integers an i16 in the low half of an i32. A whole zero point includes the
  /// format's `bias`.
  Ptr zeros;
  /// f32, to be added.
  Ptr offsets;
};

/// All that the code for one kind of weight depends on.
struct WeightFormat {
  std::string name() const;
  /// One group of a panel, in pieces of `pieceBits` bits.
  rt::PackLayout::Tile tile(int64_t pieceBits) const;
  int64_t groupBytes() const { return group * panelColumns * bits / CHAR_BIT; }
  /// Moves `panel` on by some groups. The next panel follows the last group of this one.
  WeightPanel advance(const WeightPanel &panel, Val groups, const emit::Operand &column = 0) const;
  /// How far ahead of the group that it reads a tile prefetches.
  int64_t groupsAhead() const;
  /// Asks for one group's codes and scales.
  void prefetch(const WeightPanel &group) const;

  /// The codes of one step as bytes, for `lanes` columns. Each has `bias` added.
  Val bytesOf(const WeightPanel &group, int64_t step, int64_t lanes) const;
  /// Calls `visit` with each position in the group, and the codes there less their zero point.
  void forEachDifference(const WeightPanel &group, int64_t lanes,
                         llvm::function_ref<void(int64_t k, Val)> visit) const;
  /// The same with the weights, as the formula rounds them.
  void forEachWeight(const WeightPanel &group, int64_t lanes,
                     llvm::function_ref<void(int64_t k, Val)> visit) const;
  /// True if a weight is the difference times the scale, so that the scale can follow a sum.
  bool isLinear() const { return !hasOffset && roundedTo == DType::F32; }

  int64_t bits, group;
  /// What flipping each code's top bit adds to it, or 0 if it is not flipped. That makes signed
  /// codes unsigned, or unsigned bytes signed, as the instructions want them.
  int64_t bias;
  /// Absent if it is read from `WeightPanel::zeros`. It includes `bias`.
  std::optional<int64_t> zero;
  bool hasWholeZero, hasOffset;
  DType scaleType, roundedTo;
};

} // namespace tw::cpu
