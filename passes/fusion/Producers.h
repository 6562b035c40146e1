// What fusion needs to know about how a value is made, before it looks at the value's users.

#pragma once

#include "ir/dialect/Dialect.h"

namespace tw::fusion {

class Producers {
public:
  explicit Producers(mlir::Block &body);

  /// True if the value is a few cheap steps from indices, constants and smaller tensors, as a mask
  /// or a dequantised tensor is. Each user computes it again, and it is never stored.
  bool isVirtual(Value value) const { return virtualCosts.contains(value); }

  /// True of bytes that a product's epilogue could make.
  bool requantizesProduct(Value value) const {
    return isByte(dtypeOf(value)) && followsProduct(value);
  }

  /// True if the value could be the epilogue of a product: only maps and reshapes lie between.
  bool followsProduct(Value value) const { return productTails.contains(value); }

  /// True if the value is one stored tensor with a scale, a cast or the like on each element. A
  /// product applies that while it packs the operand, which is cheaper than another launch.
  bool isCheapPrologue(Value value) const { return cheapPrologues.contains(value); }

  /// True if the value is a tensor that has other users, less a smaller one such as its mean.
  /// Subtracting again in each user reads no more than storing it would.
  static bool isCentered(Value value);
  /// True of a cast from 16 bits to f32, whose operand is the smaller tensor to store.
  static bool widensHalves(Value value);

  /// True if the value is a product's result with its axes regrouped, as when attention's heads are
  /// joined again. Reading through that takes divisions, but the product can store it by strides.
  bool regroupsProduct(Value value) const;
  /// True if views interleave distant runs along the last axis of `value`, as in ShuffleNet.
  bool shufflesChannels(Value value) const;

  /// True of the views at which a very long chain of views is cut. Storing their results bounds the
  /// work of each kernel that reads through the chain.
  bool breaksChain(Value value) const { return chainBreaks.contains(value); }

private:
  std::optional<int> virtualCost(Operation *op) const;
  bool isCheapOnOperand(MapOp map) const;

  llvm::DenseMap<Value, int> virtualCosts;
  /// The constants, and what views and maps make of them.
  llvm::DenseSet<Value> constants;
  llvm::DenseSet<Value> productTails, cheapPrologues, chainBreaks;
};

} // namespace tw::fusion
