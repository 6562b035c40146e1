// How the planner starts a kernel, and what an op that joins one needs of its operands.

#include "passes/fusion/Planner.h"
#include "passes/fusion/Room.h"

#include "llvm/ADT/TypeSwitch.h"

#include <map>

namespace tw::fusion {

using Anchor = Draft::Anchor;

void Planner::startKernel(Operation *op, Obstacle obstacle) {
  Value value = op->getResult(0);
  Draft &draft = drafts.emplace_back(Draft{op, obstacle});
  if (auto concat = dyn_cast<ConcatOp>(op))
    return startConcat(concat, draft, Shape(shapeOf(value).size(), 0));
  if (auto pad = dyn_cast<PadOp>(op))
    return startPad(pad, draft);
  if (auto scatter = dyn_cast<ScatterOp>(op))
    return startScatter(scatter, draft);
  Shape position = draft.space.addAll(shapeOf(value));
  IndexSet loops = draft.allIndices();
  Node *node = draft.need(value, position, Role::Plain, loops).first;
  draft.stores.push_back({value, position, node});
  expand(*node);
}

/// Each piece is a store of its own, from `corner` of the root's result on. Pieces of one length
/// share their loops.
void Planner::startConcat(ConcatOp op, Draft &draft, ArrayRef<Expr> corner) {
  draft.hasPieces = true;
  Shape shape(op.getType().getShape());
  shape[op.getAxis()] = 1;
  Shape position = draft.space.addAll(shape);
  IndexSet shared = indicesIn(position);
  std::map<Expr, Expr, Expr::Less> indexOfLength;
  for (auto [input, start] : llvm::zip_equal(op.getInputs(), startsOf(op))) {
    const Expr &length = shapeOf(input)[op.getAxis()];
    if (length == 0)
      continue;
    if (!indexOfLength.contains(length))
      indexOfLength[length] = draft.space.add(length);
    Expr &along = position[op.getAxis()] = indexOfLength[length];
    Node *source = need(draft, input, position, Role::Plain, shared | along.indices());
    along += start;
    Shape moved = position;
    for (auto [coordinate, offset] : llvm::zip_equal(moved, corner))
      coordinate += offset;
    draft.stores.push_back({draft.root->getResult(0), moved, source});
  }
}

/// Whatever makes the input stores it straight into the interior. Each side of the border is a
/// further store, which spans the interior along earlier axes and everything along later ones.
void Planner::startPad(PadOp op, Draft &draft) {
  ArrayRef<Expr> inner = shapeOf(op.getInput());
  ArrayRef<Expr> outer = op.getType().getShape();
  Shape source = draft.space.addAll(inner);
  IndexSet loops = draft.allIndices();
  Shape interior = source;
  for (auto [coordinate, before] : llvm::zip_equal(interior, op.getBefore()))
    coordinate += before;
  if (auto concat = op.getInput().getDefiningOp<ConcatOp>();
      concat && concat->hasOneUse() && rules.joins)
    startConcat(concat, draft, op.getBefore());
  else if (product(inner) != 0)
    draft.stores.push_back({op, interior, need(draft, op.getInput(), source, Role::Plain, loops)});

  Shape position = interior;
  bool isBorderAhead = !llvm::equal(inner, outer);
  for (size_t axis = inner.size(); isBorderAhead && axis-- > 0;) {
    if (inner[axis] == outer[axis])
      continue;
    Expr end = op.getBefore()[axis] + inner[axis];
    for (const auto &[start, width] :
         {std::pair{Expr(0), op.getBefore()[axis]}, {end, outer[axis] - end}})
      if (width * product(inner.take_front(axis)) != 0) {
        position[axis] = start + draft.space.add(width);
        draft.stores.push_back({op, position, need(draft, op.getFill(), {}, Role::Plain, {})});
      }
    isBorderAhead = inner.take_front(axis) != outer.take_front(axis);
    if (isBorderAhead)
      position[axis] = draft.space.add(outer[axis]);
  }
}

Node *Planner::need(Draft &draft, Value value, Shape position, Role role, IndexSet loops) {
  auto [node, isNew] = draft.need(value, std::move(position), role, loops);
  if (isNew)
    pending[value].push_back(node);
  return node;
}

void Planner::expand(Node &node) {
  node.isExpanded = true;
  auto needOperand = [&](Value operand, Shape position) {
    node.operands.push_back(need(*node.draft, operand, std::move(position), node.role, node.loops));
  };
  auto needBroadcast = [&](mlir::ValueRange operands) {
    for (Value operand : operands)
      needOperand(operand, broadcastPosition(node.position, shapeOf(operand)));
  };
  if (auto softmax = softmaxes.find(node.value); softmax != softmaxes.end()) {
    node.softmaxNanToZero = softmax->second.nanToZero;
    node.over = node.position.back().indices();
    return needOperand(softmax->second.scores, node.position);
  }
  llvm::TypeSwitch<Operation *>(node.value.getDefiningOp())
      .Case([&](ViewOp op) {
        // Windows overlap, so what they read is not computed where it is read.
        if (isa<WindowOp>(op))
          readAsBuffer.insert(stripReshapes(op->getOperand(0)));
        needOperand(op->getOperand(0), op.getInputPosition(node.position));
      })
      .Case<MapOp, ApplyOp>([&](auto op) { needBroadcast(op.getInputs()); })
      .Case([&](ReduceOp op) { expandReduce(op, node); })
      .Case([&](MatmulOp op) { expandMatmul(op, node); })
      .Case([&](ConvOp op) { expandConv(op, node); })
      .Case<ScanOp, SortOp, FourierOp>([&](Operation *op) { expandWalk(op, node); })
      .Case([&](UnpackOp op) { readAsBuffer.insert(stripReshapes(op.getInput())); })
      .Case([&](GatherOp op) {
        readAsBuffer.insert(stripReshapes(op.getData()));
        needBroadcast(op.getIndices());
      });
}

void Planner::expandReduce(ReduceOp op, Node &node) {
  Draft &draft = *node.draft;
  Shape reduced = llvm::map_to_vector<4>(
      op.getAxes(), [&](int64_t axis) { return shapeOf(op.getInput())[axis]; });
  if (draft.anchor == Anchor::None) {
    draft.anchor = Anchor::Rows;
    draft.rows = node.indices();
    draft.columns = node.loops - draft.rows;
    if (draft.columns.empty())
      draft.columns = draft.space.add(product(reduced)).indices();
  }
  // Any one-to-one map from the columns to the reduced axes would do. Row-major order is the one
  // that lets a norm's sweeps share their nodes.
  Expr column = 0;
  for (unsigned index : draft.columns.list())
    column = column * draft.space.extents[index] + Expr::index(index);
  Shape position = node.position;
  for (auto [axis, coordinate] : llvm::zip_equal(op.getAxes(), delinearize(column, reduced)))
    position[axis] = coordinate;
  node.over = draft.columns;
  node.operands.push_back(
      need(draft, op.getInput(), position, Role::Plain, draft.rows | draft.columns));
}

void Planner::expandMatmul(MatmulOp op, Node &node) {
  Draft &draft = *node.draft;
  Expr k = draft.space.add(shapeOf(op.getLhs()).back());
  node.over = k.indices();
  auto operandPosition = [&](Value operand, const Expr &row, const Expr &column) {
    Shape position =
        broadcastPosition(ArrayRef(node.position).drop_back(2), shapeOf(operand).drop_back(2));
    position.append({row, column});
    return position;
  };
  const Expr &row = node.position[node.position.size() - 2];
  const Expr &column = node.position.back();
  IndexSet loops = node.loops | node.over;

  Role lhsRole = Role::Operand;
  IndexSet lhsLoops = loops;
  if (draft.anchor == Anchor::None) {
    draft.anchor = Anchor::Product;
    // A column index that also picks the weights would have the softmax repeated for each column.
    IndexSet others = indicesIn(ArrayRef(node.position).drop_back());
    std::optional<AttentionPattern> attention = AttentionPattern::match(op);
    if (attention && rules.joins && rules.joinsAttention && !(column.indices() - others).empty()) {
      draft.anchor = Anchor::Attention;
      attentionChains.insert_range(attention->chain);
      softmaxes[attention->weights] = *attention;
      lhsRole = Role::Score;
      lhsLoops = loops - (column.indices() - others);
    }
  }
  node.operands = {
      need(draft, op.getLhs(), operandPosition(op.getLhs(), row, k), lhsRole, lhsLoops),
      need(draft, op.getRhs(), operandPosition(op.getRhs(), k, column), Role::Operand, loops)};
}

void Planner::expandConv(ConvOp op, Node &node) {
  Draft &draft = *node.draft;
  draft.anchor = Anchor::Product;
  Shape term = draft.space.addAll(shapeOf(op.getWeights()).drop_back());
  node.over = indicesIn(term);
  if (product(op.getTaps()) != 1)
    readAsBuffer.insert(stripReshapes(op.getInput()));
  Shape weight = term;
  weight.push_back(node.position.back());
  IndexSet loops = node.loops | node.over;
  node.operands = {
      need(draft, op.getInput(), op.getInputPosition(node.position, term), Role::Operand, loops),
      need(draft, op.getWeights(), weight, Role::Operand, loops)};
}

} // namespace tw::fusion
