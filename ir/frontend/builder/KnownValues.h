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

  explicit UnknownValue(Value value) : value(value) {}
  explicit UnknownValue(Expr size) : size(std::move(size)) {}

  void log(llvm::raw_ostream &os) const override;
  std::error_code convertToErrorCode() const override { return llvm::inconvertibleErrorCode(); }

  /// What must be a constant. `GraphBuilder::inputsBehind` tells what would make it one.
  Value value;
  Expr size;
};

int64_t countAtoms(const Expr &value);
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

  /// True if `op` has one result, whose elements are recorded as numbers.
  bool isConstant(Operation *op) const;
  /// False if `value` depends on an input's elements, a loop or a branch.
  bool mayBeComputed(Value value);
  /// Fails unless `value` is integers or bools, and not too many to be a list of sizes.
  static Error checkList(Value value);

  /// These compute whatever a value depends on, and fail with `UnknownValue` if that is not enough.
  Expected<Tensor> demandTensor(Value value);
  Expected<Elements> demandElements(Value value);

private:
  Expected<Contents> compute(Operation *op);
  /// The ops that `value` needs and whose results are not recorded, each after its operands'.
  /// Nothing if one of them cannot be computed.
  std::optional<SmallVector<Operation *>> missingOps(Value value);
  Error demand(Value value);

  Assumptions &assumptions;
  llvm::DenseMap<Value, Contents> known;
  /// Values that are known not to be computable.
  llvm::DenseSet<Value> opaque;
};

} // namespace tw
