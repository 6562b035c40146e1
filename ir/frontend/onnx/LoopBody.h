// A subgraph as the step of a loop, for Scan, Loop and SequenceMap.

#pragma once

#include "ir/frontend/onnx/Operator.h"

namespace tw::onnx {

/// Imports the node's body once. It gives nothing if a node that a result needs was passed over.
Expected<std::optional<Results>> importStep(const Call &call, ArrayRef<Value> arguments);
/// What a node gives when a step was passed over.
Results passedOver(const Call &call);

/// Fails if a body gives a sequence or an empty optional as `value`.
Error checkTensor(const Call &call, Value value);

/// As `GraphBuilder::BuildStep`, but it gives nothing if the step was passed over.
using ImportStep = llvm::function_ref<Expected<std::optional<GraphBuilder::Step>>(
    const Expr &counter, ArrayRef<Value> carried)>;

/// As `GraphBuilder::loop`, for a step that may use the counter in any way. It fails if a `tw.loop`
/// cannot express that use, and it turns guards on the counter into guards on `steps`.
Expected<std::optional<Results>> importLoop(const Call &call, const Expr &steps,
                                            ArrayRef<Value> initial, ImportStep step);

using ImportTurn = llvm::function_ref<Expected<std::optional<GraphBuilder::Turn>>(
    const Expr &counter, ArrayRef<Value> carried)>;
/// As `GraphBuilder::iterate`, but the carried values may be sequences.
Expected<std::optional<Results>> importOpenLoop(const Call &call, const Expr &starts,
                                                ArrayRef<Value> initial, ImportTurn step);

/// `expr` with the loop index `d0` in place of the symbol `counter`.
Expr withStepAsIndex(const Expr &expr, const Expr &counter);

/// `stack` with its first axis moved to `axis`.
Expected<Value> moveSteps(GraphBuilder &graph, Value stack, int64_t axis);

} // namespace tw::onnx
