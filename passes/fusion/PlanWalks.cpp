// The planner's rules for scatters, scans, sorts and Fourier transforms. Each is the anchor of its
// kernel, and takes in the maps and views around it.

#include "passes/fusion/Planner.h"

namespace tw::fusion {

static uint64_t axisOf(Operation *op) {
  if (isa<FourierOp>(op))
    return shapeOf(op->getResult(0)).size() - 1;
  return isa<ScanOp>(op) ? cast<ScanOp>(op).getAxis() : cast<SortOp>(op).getAxis();
}

/// A scan, a sort or a transform joins its user if that has a loop for each of its axes and no
/// other, so that it can take a whole row in order.
bool Planner::canWalk(Operation *op, const Node &node) {
  const Draft &draft = *node.draft;
  if (draft.anchor != Draft::Anchor::None || isa<ConcatOp, PadOp>(draft.root))
    return false;
  // A walk stores at each of its steps, so it has no place for a value of a whole row.
  if (llvm::any_of(draft.stores, [&](const Draft::Store &store) {
        return indicesIn(store.position) != indicesIn(draft.stores.front().position);
      }))
    return false;
  IndexSet unused = node.loops;
  for (auto [coordinate, size] : llvm::zip_equal(node.position, shapeOf(op->getResult(0)))) {
    if (size == 1 && coordinate == 0)
      continue;
    std::optional<unsigned> index = coordinate.asIndex();
    if (!index || !unused.contains(*index) || draft.space.extents[*index] != size)
      return false;
    unused = unused - coordinate.indices();
  }
  return unused.empty();
}

void Planner::expandWalk(Operation *op, Node &node) {
  Draft &draft = *node.draft;
  draft.anchor = Draft::Anchor::Walk;
  Value input = op->getOperand(0);
  Shape position = node.position;
  Expr &along = position[axisOf(op)];
  IndexSet rows = node.loops - along.indices();
  if (!isa<ScanOp>(op))
    along = draft.space.add(shapeOf(input)[axisOf(op)]);
  node.over = along.indices();
  node.operands.push_back(need(draft, input, position, Role::Plain, rows | node.over));
}

/// The kernel runs over the updates. Another has stored the data by then.
void Planner::startScatter(ScatterOp op, Draft &draft) {
  draft.anchor = Draft::Anchor::Walk;
  readAsBuffer.insert(op.getData());
  // A walk's order is fixed, so it would compute these against their grain.
  if (auto transpose = op.getUpdates().getDefiningOp<TransposeOp>();
      transpose && transpose.getInput().getDefiningOp<MapOp>())
    readAsBuffer.insert(transpose);
  Shape position = draft.space.addAll(shapeOf(op.getUpdates()));
  IndexSet loops = draft.allIndices();
  draft.stores.push_back(
      {op, position, need(draft, op.getUpdates(), position, Role::Plain, loops)});
  for (Value index : op.getIndices())
    draft.scatterIndices.push_back(
        need(draft, index, broadcastPosition(position, shapeOf(index)), Role::Plain, loops));
}

} // namespace tw::fusion
