// Runs the body of a `tw.apply` on one element of each operand.

#pragma once

#include "ir/interpreter/Scalar.h"

namespace tw::interpreter {

class FunctionRunner {
public:
  /// Gives nothing for an integer division by zero.
  std::optional<Scalar> call(ApplyOp op, ArrayRef<Scalar> arguments);
  /// The division that made `call` give nothing.
  Operation *culprit() const { return failed; }

private:
  using Scalars = SmallVector<Scalar, 4>;

  /// What the body yields; nothing if it fails, or if its `tw.while` ends it.
  std::optional<Scalars> run(mlir::Block &body, ArrayRef<Scalar> arguments);
  std::optional<Scalars> results(Operation *op, Scalars operands);

  llvm::DenseMap<Value, Scalar> values;
  Operation *failed = nullptr;
};

} // namespace tw::interpreter
