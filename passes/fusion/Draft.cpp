#include "passes/fusion/Draft.h"

#include "passes/kernels/Reindex.h"

namespace tw::fusion {

IndexSet indicesIn(ArrayRef<Expr> position) {
  IndexSet result;
  for (const Expr &coordinate : position)
    result |= coordinate.indices();
  return result;
}

const Node &Node::behindViews() const {
  // A chain of views may be longer than the stack is deep.
  const Node *source = this;
  while (source->isExpanded && source->value.getDefiningOp<ViewOp>())
    source = source->operands.front();
  return *source;
}

std::pair<Node *, bool> Draft::need(Value value, Shape position, Role role, IndexSet loops) {
  for (Expr &coordinate : position)
    coordinate = space.simplify(coordinate);
  for (Node &node : nodes)
    if (node.value == value && node.position == position) {
      node.role = std::max(node.role, role);
      node.loops |= loops;
      return {&node, false};
    }
  return {&nodes.emplace_back(Node{this, value, std::move(position), role, loops}), true};
}

void Draft::splitIndicesFor(const Node &node) {
  while (std::optional<Reindexing> change = splitDividedIndex(space, node.position)) {
    auto move = [&](Shape &position) {
      for (Expr &coordinate : position)
        coordinate = change->apply(coordinate);
    };
    for (Node &other : nodes) {
      move(other.position);
      other.loops = change->apply(other.loops);
    }
    for (Store &store : stores)
      move(store.position);
    space = change->space;
  }
}

} // namespace tw::fusion
