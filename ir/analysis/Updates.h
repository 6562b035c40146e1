// Which launches could write a result over one of their inputs.

#pragma once

#include "ir/dialect/Dialect.h"

namespace tw {

/// Marks a `tw.update` that writes one run of rows, as that of a cache does.
constexpr llvm::StringLiteral writesRun = "tw.run";

/// The graph's inputs of `result`'s size, of which its launch reads each element once, and only to
/// make that element of `result`. Empty unless `result` is that of a launch in the graph's own
/// body.
SmallVector<mlir::BlockArgument, 1> inputsUpdatedBy(Value result, mlir::SymbolTable &kernels);

/// The last op that reads `input`, also through a reshape.
Operation *lastReaderOf(Value input);

/// True of a kernel that only stores what it loads.
bool isCopy(KernelOp kernel);

} // namespace tw
