// What the operators of sequences, optionals and loops remember during one import.
//
// A container is a sequence or an empty optional. Each is represented by a handle: a constant that
// no op ever uses. So a container passes through names, branches and calls as a tensor does, and
// the finished graph holds no trace of it. An optional that holds something is that thing.

#pragma once

#include "ir/frontend/onnx/Sequence.h"

namespace tw::onnx {

struct Node;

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
  /// True while a body is imported in a form that another can replace. A node that needs fixed
  /// sizes then fails, so that the model is not specialised for nothing.
  bool isTentative = false;
  /// See `Imported`.
  int64_t droppedBranches = 0;
  /// The random nodes so far, each of which has a stream of its own.
  uint64_t randomNodes = 0;
  /// For each random node that has a seed.
  llvm::DenseMap<const Node *, uint64_t> timesImported;
  /// For a tensor, the offsets of its elements that are not zero.
  llvm::DenseMap<Value, Value> offsetsOf;
  /// The different places that TensorScatters write: the indices, or null, and what bounds them.
  SmallVector<std::pair<Value, Shape>> cacheWrites;

private:
  GraphBuilder &graph;
  llvm::DenseMap<Value, std::optional<Sequence>> containers;
};

} // namespace tw::onnx
