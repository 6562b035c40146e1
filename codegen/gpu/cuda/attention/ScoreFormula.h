// What lies between attention's first product and its softmax, as tensor cores' kernels need it.

#pragma once

#include "codegen/emit/Softmax.h"
#include "ir/analysis/FlashAttention.h"

namespace tw::gpu {

struct ScoreFormula {
  ScoreFormula(const KernelStructure &structure, const FlashAttention &attention);

  /// The kernel's own first product, and the score before any last rounding to 16 bits.
  Value product, score;
  std::optional<DType> rounding;

  /// Most blocks of keys are plain: no mask touches them, and a score is `factor` times what the
  /// tensor cores give. That is so wherever each of `conditions` has its number.
  struct Plain {
    double factor;
    SmallVector<std::pair<Value, double>> conditions;
  };
  /// Absent if no block is, as with a soft cap.
  std::optional<Plain> plain;

  /// Whether it reads memory by a key's position.
  bool readsByKey = false;
  /// What it makes of such reads before the query comes in, as with a padding mask: bools and f32s.
  SmallVector<Value, 1> ofKeys;
  /// Whether there are other such reads, which each score must then make for itself.
  bool readsByScore = false;
  /// Whether it may hide a key by a finite number, which leaves a row that sees none its weights.
  bool hidesFinitely = false;

  /// A score of at most this is taken for hidden. It is above the lowest f16 by more than
  /// `largestProduct`.
  static constexpr double hidingScore = -0x1p14;
  /// A larger product counts as infinite, and so may be ignored behind a mask.
  double largestProduct() const { return rounding == DType::F16 ? 0x1p15 : emit::largestProduct; }
};

} // namespace tw::gpu
