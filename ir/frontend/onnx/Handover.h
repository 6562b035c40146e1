// The values that leave a branch or that a loop carries, as tensors.

#pragma once

#include "ir/frontend/onnx/ImportState.h"

namespace tw::onnx {

/// A sequence goes as a stack and its extents, whose number and types all paths must share. So a
/// path that needs more than the earlier ones makes the caller start again.
class Handover {
public:
  Handover(GraphBuilder &graph, ImportState &state) : graph(graph), state(state) {}

  /// Calls `attempt` until it succeeds, or fails for another reason than a changed form.
  Expected<SmallVector<Value>> settle(llvm::function_ref<Expected<SmallVector<Value>>()> attempt);

  Expected<SmallVector<Value>> pack(ArrayRef<Value> values);
  /// Any tensors beyond those of the values stay as they are, at the end.
  SmallVector<Value> unpack(ArrayRef<Value> tensors);

private:
  struct Form {
    bool isSequence = false;
    /// That of a stack, once any path has had a tensor in the sequence.
    TensorType type;
    SmallVector<bool, 4> ragged;
  };

  Error packSequence(Sequence sequence, Form &form, SmallVector<Value> &tensors);

  GraphBuilder &graph;
  ImportState &state;
  SmallVector<Form, 0> forms;
  /// Whether anything has been packed in this attempt, and whether a form changed after that.
  bool isInUse = false, hasChanged = false;
};

} // namespace tw::onnx
