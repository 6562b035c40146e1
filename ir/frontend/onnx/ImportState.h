// What the operators of sequences, optionals and loops remember during one import.
//
// A container is a sequence or an empty optional. Each is represented by a handle: a constant that
// no op ever uses. So a container passes through names, branches and calls as a tensor does, and
// the finished graph holds no trace of it. An optional that holds something is that thing.

#pragma once

#include "ir/frontend/builder/GraphBuilder.h"

namespace tw::onnx {

/// Either a list of tensors, or any number of equal tensors along the first axis of `stack`.
struct Sequence {
  Expr length() const { return stack ? shapeOf(stack).front() : Expr(std::ssize(items)); }

  SmallVector<Value> items;
  Value stack;
  /// Inside a `tw.loop`, the handle of the carried sequence whose unknown tensors precede `items`.
  Value earlier;
};

/// The tensors of `sequence`. A symbolic length is an `UnknownValue`.
Expected<SmallVector<Value>> itemsOf(GraphBuilder &graph, const Sequence &sequence);
/// The tensors of `sequence` along a new first axis. It assumes that their shapes are equal.
Expected<Value> stackOf(GraphBuilder &graph, const Sequence &sequence);
/// The tensors of `parts`, one part after another.
Expected<Sequence> chained(GraphBuilder &graph, ArrayRef<Sequence> parts);

class ImportState {
public:
  explicit ImportState(GraphBuilder &graph) : graph(graph) {}

  /// Gives a new handle. Without a sequence, it stands for an empty optional.
  Value add(std::optional<Sequence> sequence);
  /// The handle of a sequence that a `tw.loop` carries, as a step finds it.
  Value addCarried();

  bool isContainer(Value value) const { return containers.contains(value); }
  bool isEmptyOptional(Value value) const { return isContainer(value) && !sequence(value); }
  std::optional<Sequence> sequence(Value value) const { return containers.lookup(value); }
  /// "a sequence", "an empty optional", or a tensor's type.
  std::string describe(Value value) const;

  /// The nodes that were imported as the steps of loops.
  int64_t repeatedNodes = 0;
  /// True while a body is imported with a symbolic counter, which unrolling can replace. A node
  /// that needs fixed sizes then fails, so that the model is not specialised for nothing.
  bool isTentative = false;

private:
  GraphBuilder &graph;
  llvm::DenseMap<Value, std::optional<Sequence>> containers;
};

} // namespace tw::onnx
