// A kernel while fusion still decides what goes into it.

#pragma once

#include "ir/dialect/Dialect.h"
#include "ir/expr/IndexSpace.h"

#include <deque>

namespace tw::fusion {

struct Draft;

/// Why an op does not join the kernels that use it, in words for the user. Empty if it does.
using Obstacle = StringRef;

/// The indices that any coordinate of `position` uses.
IndexSet indicesIn(ArrayRef<Expr> position);

/// Where in a kernel a value is needed. Later roles allow less to be fused.
enum class Role : uint8_t {
  /// On the way to a store or a fold.
  Plain,
  /// Between the two products of attention.
  Score,
  /// As the operand of a product, which evaluates it once for each block of results.
  Operand,
};

/// A kernel's need for one element of a graph's value. It starts as a load; expanding it makes it
/// a computation from other nodes.
struct Node {
  Draft *draft;
  Value value;
  /// In the draft's indices.
  Shape position;
  Role role;
  /// The indices of the loops around it.
  IndexSet loops;

  bool isExpanded = false;
  SmallVector<Node *, 2> operands;
  /// For a reduction, a product, a softmax or a walk.
  IndexSet over;
  /// Set if the node stands for a whole softmax of its operand, and true if that turns NaN into 0.
  std::optional<bool> softmaxNanToZero;

  IndexSet indices() const { return indicesIn(position); }
  /// The node that it stands for, past any views that were expanded.
  const Node &behindViews() const;
};

struct Draft {
  /// Stores `source` at `position` of the graph's value `result`. For a scatter, `position` is in
  /// its updates.
  struct Store {
    Value result;
    Shape position;
    Node *source;
  };
  /// The walk or the reduction that the kernel is built around. There is one at most.
  enum class Anchor : uint8_t { None, Walk, Rows, Product, Attention };

  /// The node for `value` at `position`, and whether it is new.
  std::pair<Node *, bool> need(Value value, Shape position, Role role, IndexSet loops);

  /// Splits indices until `node`'s position has no division that a split can remove. Only for a
  /// draft that has no anchor.
  void splitIndicesFor(const Node &node);
  /// Those that `space` has so far.
  IndexSet allIndices() const { return IndexSet::ofAll(llvm::seq(space.extents.size())); }

  /// The launch takes this op's place.
  Operation *root;
  Obstacle obstacle;
  IndexSpace space;
  std::deque<Node> nodes;
  SmallVector<Store, 1> stores;
  Anchor anchor = Anchor::None;
  /// True if it stores the pieces of a concat, which is its root or is padded by its root.
  bool hasPieces = false;
  /// With `Anchor::Rows`, what all its reductions keep and run over.
  IndexSet rows, columns;
  /// If the root is a scatter.
  SmallVector<Node *, 1> scatterIndices;
};

/// Writes `draft` as a kernel before the graph, and a launch of it before `draft.root`. The launch
/// has a result for each distinct `Store::result`, and those are returned beside it.
std::pair<LaunchOp, SmallVector<Value>> buildKernel(const Draft &draft, mlir::SymbolTable &symbols);

/// The traffic that storing each of the draft's intermediate tensors would add.
Expr bytesSavedBy(const Draft &draft);

} // namespace tw::fusion
