// The plain meaning of the dialect, one element at a time. It shares no code with the passes or the
// generators, so it can judge them.

#pragma once

#include "ir/dialect/Dialect.h"

namespace tw {

/// Runs one of the graph's tensor ops (not a launch) on `operands`. `dims` must give every named
/// dimension that the op uses. An index out of range or an integer division by zero is an
/// `ErrorKind::Input` that names the node.
Expected<Tensor> evaluate(Operation *op, ArrayRef<Tensor> operands, const DimValues &dims = {});

/// The sizes that `inputs`, in the graph's order, give its named dimensions. Inputs that do not fit
/// the signature or a guard are an `ErrorKind::Input`.
Expected<DimValues> bindInputs(GraphOp graph, ArrayRef<Tensor> inputs);

/// Sees the results of each op outside loops, and may replace them.
using ResultObserver = llvm::function_ref<void(Operation *, llvm::MutableArrayRef<Tensor>)>;

/// Runs a module's graph, before or after fusion, on inputs that `bindInputs` accepts.
Expected<SmallVector<Tensor>> interpret(ModuleOp module, ArrayRef<Tensor> inputs,
                                        ResultObserver observe = nullptr);

} // namespace tw
