// A subgraph as the step of a loop, for Scan, Loop and SequenceMap.

#pragma once

#include "ir/frontend/onnx/Operator.h"

namespace tw::onnx {

/// Imports the node's body once. It gives nothing if a node that a result needs was passed over.
Expected<std::optional<Results>> importStep(const Call &call, ArrayRef<Value> arguments);
/// What a node gives when a step was passed over.
Results passedOver(const Call &call);

/// As `GraphBuilder::BuildStep`, but it gives nothing if the step was passed over.
using ImportStep = llvm::function_ref<Expected<std::optional<GraphBuilder::Step>>(
    const Expr &counter, ArrayRef<Value> carried)>;

/// As `GraphBuilder::loop`, for a step that may use the counter in any way. It fails if a `tw.loop`
/// cannot express that use, and it turns guards on the counter into guards on `steps`.
Expected<std::optional<Results>> importLoop(const Call &call, const Expr &steps,
                                            ArrayRef<Value> initial, ImportStep step);

/// Finds the ops that were built since it was made.
class NewOps {
public:
  /// The graph must hold an op already, as it does in a step.
  explicit NewOps(GraphBuilder &graph) : last(&graph.unchecked().getInsertionBlock()->back()) {}

  mlir::Block::iterator begin() const { return std::next(last->getIterator()); }
  mlir::Block::iterator end() const { return last->getBlock()->end(); }

private:
  Operation *last;
};

/// `expr` with the loop index `d0` in place of the symbol `counter`.
Expr withStepAsIndex(const Expr &expr, const Expr &counter);

/// `stack` with its first axis moved to `axis`.
Expected<Value> moveSteps(GraphBuilder &graph, Value stack, int64_t axis);

} // namespace tw::onnx
