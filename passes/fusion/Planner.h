// Decides which values are stored, and which kernel computes each of the others.

#pragma once

#include "passes/fusion/AttentionPattern.h"
#include "passes/fusion/Draft.h"
#include "passes/fusion/Producers.h"

namespace tw::fusion {

/// Turning these off is for finding a fault.
struct Rules {
  /// If not, only views and constants join their users.
  bool joins, joinsAttention;
};

/// Walks a graph, or the body of a loop, backwards. By the time it reaches an op, every kernel has
/// said at which positions it needs the op's result. The op then either joins those kernels or
/// starts one of its own.
class Planner {
public:
  Planner(mlir::Block &body, Rules rules) : body(body), rules(rules), producers(body) {}

  /// The kernels, last first. They stay valid while the planner lives.
  const std::deque<Draft> &plan();

private:
  void visit(Operation *op);
  Obstacle whyStored(Value value) const;
  Obstacle obstacleToJoining(Operation *op, ArrayRef<Node *> uses);
  Obstacle obstacleToJoiningOne(Operation *op, Node &node) const;
  Obstacle obstacleToComputing(const Node &node) const;
  Obstacle obstacleToAnchoring(Operation *op, const Node &node) const;
  Node *findHost(Operation *op, ArrayRef<Node *> uses) const;

  // Expansion.cpp has these.
  void startKernel(Operation *op, Obstacle obstacle);
  void startConcat(ConcatOp op, Draft &draft, ArrayRef<Expr> corner);
  void startPad(PadOp op, Draft &draft);
  Node *need(Draft &draft, Value value, Shape position, Role role, IndexSet loops);
  void expand(Node &node);
  void expandReduce(ReduceOp op, Node &node);
  void expandMatmul(MatmulOp op, Node &node);
  void expandConv(ConvOp op, Node &node);
  // PlanWalks.cpp has these.
  static bool canWalk(Operation *op, const Node &node);
  void startScatter(ScatterOp op, Draft &draft);
  void expandWalk(Operation *op, Node &node);

  mlir::Block &body;
  Rules rules;
  Producers producers;
  std::deque<Draft> drafts;
  /// The nodes that wait for a value's op to be visited.
  llvm::DenseMap<Value, SmallVector<Node *, 1>> pending;
  /// Values that need a buffer whatever their users are.
  llvm::DenseSet<Value> graphOutputs, readAsBuffer;
  /// The maps behind a reduction, up to the next product.
  llvm::DenseSet<Value> followReductions;
  /// The ops between the products of an attention kernel, and its softmax by its result.
  llvm::DenseSet<Operation *> attentionChains;
  llvm::DenseMap<Value, AttentionPattern> softmaxes;
};

} // namespace tw::fusion
