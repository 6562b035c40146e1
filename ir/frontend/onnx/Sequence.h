// A sequence of tensors, which exists only while importing. See ImportState.h.

#pragma once

#include "ir/frontend/builder/GraphBuilder.h"

namespace tw::onnx {

/// Either a list of tensors, or any number of tensors along the first axis of `stack`.
struct Sequence {
  Expr length() const { return stack ? shapeOf(stack).front() : Expr(std::ssize(items)); }
  bool isRagged() const {
    return llvm::any_of(extents, [](Value list) { return list != nullptr; });
  }

  SmallVector<Value> items;
  Value stack;
  /// Inside a `tw.loop`, the handle of the carried sequence whose unknown tensors precede `items`.
  Value earlier;
  /// Where the tensors of a stack differ along an axis, they are padded, and this has an i64 vector
  /// of their own sizes for that axis. The entries of the other axes are null or missing.
  SmallVector<Value, 4> extents;
};

/// The tensor at `position`, which counts from the end if it is negative.
Expected<Value> itemAt(GraphBuilder &graph, const Sequence &sequence, Value position);
/// The tensors of `sequence`. A symbolic length is an `UnknownValue`.
Expected<SmallVector<Value>> itemsOf(GraphBuilder &graph, const Sequence &sequence);
/// The tensors of `sequence` along a new first axis. Their shapes must be equal.
Expected<Value> stackOf(GraphBuilder &graph, const Sequence &sequence);
/// The tensors of `sequence`, joined along their `axis`.
Expected<Value> concatOf(GraphBuilder &graph, const Sequence &sequence, int64_t axis);

/// The tensors of `parts` in one stack, with `extents` for at least the axes that are `ragged`.
/// They must have one type and one rank, and at least one part must have a stack or a tensor.
Expected<Sequence> stacked(GraphBuilder &graph, ArrayRef<Sequence> parts,
                           ArrayRef<bool> ragged = {});
/// The tensors of `parts`, one part after another, in whichever form suits them.
Expected<Sequence> chained(GraphBuilder &graph, ArrayRef<Sequence> parts);
/// The tensors from `start` up to `end`, which is left out.
Expected<Sequence> partOf(GraphBuilder &graph, const Sequence &sequence, const Expr &start,
                          const Expr &end);

} // namespace tw::onnx
