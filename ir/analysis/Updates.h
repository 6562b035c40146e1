// Which launches could write a result over one of their inputs.

#pragma once

#include "ir/dialect/Dialect.h"

namespace tw {

/// The graph's inputs of `result`'s size, of which its launch reads each element once, and only to
/// make that element of `result`. Empty unless `result` is that of a launch in the graph's own
/// body.
SmallVector<mlir::BlockArgument, 1> inputsUpdatedBy(Value result, mlir::SymbolTable &kernels);

/// The last op that reads `input`, also through a reshape.
Operation *lastReaderOf(Value input);

/// True of a kernel that only stores what it loads.
bool isCopy(KernelOp kernel);

/// A scatter that writes a run of rows for each entry of its result's first axis.
struct WrittenRows {
  /// The rows lie along `axis` of the result of `launch`.
  static std::optional<WrittenRows> of(LaunchOp launch, size_t axis);

  /// A tensor with an i64 for each entry.
  Value starts;
  Expr count;
};

/// Where a call can fail. One that does must spare its inputs, so they are overwritten only later.
class Risks {
public:
  Risks(GraphOp graph, mlir::SymbolTable &kernels);

  /// For a launch in the graph's own body that overwrites an input: the launch, no later than that
  /// one, which may start only once all before it have succeeded. Null if the call can fail after
  /// the input has changed.
  LaunchOp gateFor(LaunchOp writer) const;

private:
  /// The last op of the body that can fail where none before it has.
  Operation *last = nullptr;
  /// The launches that succeed or fail with `last`, if that is a joint write.
  llvm::DenseSet<Operation *> joined;
};

} // namespace tw
