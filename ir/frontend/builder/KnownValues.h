// The contents of tensors that do not depend on the inputs' values: constants, and small integer
// tensors whose elements are expressions over the dimensions. Shapes are computed from these.

#pragma once

#include "ir/frontend/builder/Assumptions.h"

#include <variant>

namespace tw {

/// The failure of a step that needs to know more than the graph's signature tells.
class UnknownValue : public llvm::ErrorInfo<UnknownValue> {
public:
  static char ID;

  UnknownValue() = default;
  explicit UnknownValue(SmallVector<unsigned> inputs) : inputs(std::move(inputs)) {}

  void log(llvm::raw_ostream &os) const override;
  std::error_code convertToErrorCode() const override { return llvm::inconvertibleErrorCode(); }

  /// The inputs whose values it needs. If there are none, it needs the sizes of the dimensions.
  SmallVector<unsigned> inputs;
};

/// False for an expression so long that further arithmetic on it could take exponential time.
bool isManageable(const Expr &value);

class KnownValues {
public:
  /// Elements in row-major order.
  using Elements = SmallVector<Expr, 4>;
  /// Expressions are used only where one of them is not a constant.
  using Contents = std::variant<Tensor, Elements>;

  explicit KnownValues(Assumptions &assumptions) : assumptions(assumptions) {}

  /// True for the types that shape arithmetic uses: a few elements of i64, i32 or bool.
  static bool isTracked(TensorType type);
  /// `type` must be tracked.
  static Expected<Contents> contentsOf(TensorType type, ArrayRef<Expr> elements);

  void record(Value value, Contents contents) { known[value] = std::move(contents); }
  /// The result of `op`, if its type is tracked and it follows from what is recorded.
  std::optional<Contents> fold(Operation *op);
  /// The elements of a recorded value of a tracked type.
  std::optional<Elements> lookup(Value value) const;

  /// These compute whatever a value depends on, and fail with `UnknownValue` if that is not enough.
  /// Demanding several at once finds all the inputs that they need. Null ones are skipped.
  Error demand(ArrayRef<Value> values);
  Expected<Tensor> demandTensor(Value value);
  /// `value` must hold integers.
  Expected<Elements> demandElements(Value value);

private:
  Expected<Contents> compute(Operation *op);

  Assumptions &assumptions;
  llvm::DenseMap<Value, Contents> known;
};

} // namespace tw
