// A product whose quantised weight NVIDIA's tensor cores take from registers, where it is decoded.
//
// The weight is the instructions' large operand, and the rows are their small one, so that a
// product of a few rows wastes little. The codes and their parameters are packed in tiles of 16
// columns (a *panel*) by one step of 64 along the depth.

#pragma once

#include "ir/analysis/MmaProduct.h"
#include "ir/analysis/QuantizedWeight.h"
#include "ir/dialect/Schedules.h"

namespace tw {

struct DecodedProduct : MmaProduct {
  /// Like `Product::match`. The codes have 2, 4 or 8 bits, and a block is 16, 32 or a multiple of
  /// 64 long, or else the whole depth. `dtype` is that of the rows, or BF16 if f32 rows are split.
  static std::optional<SmallVector<DecodedProduct, 1>> match(const KernelStructure &structure);

  static constexpr int64_t panelColumns = 16, depthOfStep = 64;
  /// One instruction multiplies a panel with this many rows, over this depth.
  static constexpr int64_t instructionRows = 8, instructionDepth = 16;
  static constexpr int64_t slicesInStep = depthOfStep / instructionDepth;

  /// The codes, or a tensor that the parameters are computed from.
  struct Tiles {
    /// The rows of `view` in a tile, and the steps that share a tile.
    int64_t rows() const { return std::max<int64_t>(depthOfStep / period, 1); }
    int64_t steps() const { return std::max<int64_t>(period / depthOfStep, 1); }
    int64_t bytes() const { return panelColumns * rows() * view.bits / CHAR_BIT; }

    WeightView view;
    /// The positions along the depth that share one row of `view`.
    int64_t period;
  };

  int64_t steps() const { return llvm::divideCeilSigned(weight.depth, depthOfStep); }
  /// The shared memory that one step takes: of `rows` rows, and of a warp's `panels` panels.
  int64_t bytesOfRows(int64_t rows) const;
  int64_t bytesOfPanels(int64_t panels) const;
  /// The length of a row of f32 sums in shared memory. The padding keeps a warp's stores from
  /// meeting in a bank.
  static int64_t paddedWidth(int64_t columns) { return columns + 4; }
  /// All that a group needs. The sums take the place of the steps.
  int64_t sharedBytes(GpuQuantizedScheduleAttr schedule) const;

  QuantizedWeight weight;
  /// The codes come first.
  SmallVector<Tiles, 3> tiles;
  /// True unless there is a zero point that may be no code, and so takes a subtraction of its own.
  bool hasCodeAsZero = true;
  /// The load or field that the zero point is, if that is a code and not a constant.
  Value zeroCode;

  /// True if the weight is a small integer times its scale, so that scaling the sums will do.
  bool isScaledInteger() const { return weight.hasWholeZero && !weight.offset; }
};

} // namespace tw
