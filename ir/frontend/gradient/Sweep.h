// One walk from outputs back to inputs, and the rules that take it through each op. The cotangent
// of a value is the gradient with respect to it, and has its type.

#pragma once

#include "ir/frontend/builder/Formula.h"

namespace tw::gradient {

/// `select(mask, value, 0)`, or `value` if there is no mask. The mask of a `select` is carried back
/// through the maps of its branch and applied last, so that an infinite derivative in the branch
/// that was not taken gives 0 and not NaN.
struct Cotangent {
  Value value, mask;
};

class Sweep {
public:
  /// Only the ops between `roots` and `outputs` are visited.
  Sweep(GraphBuilder &graph, ArrayRef<Value> roots, ArrayRef<Value> outputs);

  /// Call it once the outputs have their cotangents. It gives those of the roots.
  Expected<SmallVector<Value>> run();

  Formula of(Value value) const { return {graph, value}; }
  Formula zeros(TensorType type) const {
    return filled(graph, type.getDtype(), 0, type.getShape());
  }
  Formula resolve(Cotangent cotangent) const;

  /// True if the value changes with a root.
  bool isActive(Value value) const { return active.contains(value); }
  /// A rule that spans several ops must not pass over a root.
  bool isRoot(Value value) const { return llvm::is_contained(roots, value); }

  /// Adds to the cotangent of `value`, if that is active. `term` has a shape that `value`
  /// broadcasts to, and is summed along the axes that stretch.
  Error add(Value value, const Formula &term, Value mask = {});
  /// Takes away what has been added for `value` so far, so that a rule can scatter into it.
  Formula take(Value value);

  GraphBuilder &graph;

private:
  Error visit(Operation *op);

  SmallVector<Value> roots;
  /// In the graph's order.
  SmallVector<Operation *> ops;
  llvm::DenseSet<Value> active;
  llvm::DenseMap<Value, Cotangent> cotangents;
};

/// `x` at position `before` in zeros of `shape`. What does not fit is cut off.
Formula placed(Sweep &sweep, const Formula &x, ArrayRef<Expr> before, ArrayRef<Expr> shape);
/// What `weights` are the softmax of along their last axis, or null if they are something else.
Value scoresOfSoftmax(const Sweep &sweep, Value weights);

// Each rule is given the cotangent of its op's result, and adds to those of the operands.

// Arithmetic.cpp
Error pullBack(Sweep &sweep, MapOp op, Cotangent cotangent);
Error pullBack(Sweep &sweep, ApplyOp op, Cotangent cotangent);
Error pullBack(Sweep &sweep, MatmulOp op, Cotangent cotangent);
Error pullBack(Sweep &sweep, ReduceOp op, const Formula &g);
// Attention.cpp. False, with nothing added, if `op` is not the last product of a long attention.
Expected<bool> pullBackAttention(Sweep &sweep, MatmulOp op, Cotangent cotangent);
// Movement.cpp
Error pullBack(Sweep &sweep, ReshapeOp op, const Formula &g);
Error pullBack(Sweep &sweep, TransposeOp op, const Formula &g);
Error pullBack(Sweep &sweep, BroadcastOp op, const Formula &g);
Error pullBack(Sweep &sweep, SliceOp op, const Formula &g);
Error pullBack(Sweep &sweep, ConcatOp op, const Formula &g);
Error pullBack(Sweep &sweep, PadOp op, const Formula &g);
Error pullBack(Sweep &sweep, GatherOp op, const Formula &g);
Error pullBack(Sweep &sweep, WindowOp op, const Formula &g);
Error pullBack(Sweep &sweep, ConvOp op, const Formula &g);
// Ordered.cpp
Error pullBack(Sweep &sweep, ScatterOp op, const Formula &g);
Error pullBack(Sweep &sweep, ScanOp op, const Formula &g);
Error pullBack(Sweep &sweep, FourierOp op, const Formula &g);
// Loop.cpp. A result that nothing depends on has a null cotangent.
Error pullBack(Sweep &sweep, LoopOp op, ArrayRef<Value> cotangents);

} // namespace tw::gradient
