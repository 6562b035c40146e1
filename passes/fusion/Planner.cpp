#include "passes/fusion/Planner.h"

#include "ir/Functions.h"

#include "llvm/ADT/TypeSwitch.h"

#include <map>

namespace tw::fusion {

using Anchor = Draft::Anchor;

/// Bounds a kernel's code, and with it the time that LLVM takes.
constexpr size_t maxNodesInKernel = 192;

/// Each reshape behind a transpose may double a position's divisions. Past this many, a copy is
/// cheaper both to compile and to run.
constexpr unsigned maxDivisions = 16;

constexpr Obstacle repeatedByProduct =
    "it is an operand of a product, which would compute it again for each block of results";
constexpr Obstacle repeatedByBroadcast = "the next kernel would compute each element many times";

static Obstacle unless(bool isAllowed, Obstacle obstacle) { return isAllowed ? "" : obstacle; }

static unsigned divisionsIn(const Node &node) {
  return llvm::sum_of(llvm::map_range(node.position, countIndexDivisions), 0U);
}

/// True if `node` visits no element of its value twice as its own indices run.
static bool visitsOnce(const Node &node) {
  return divisionsIn(node) == 0 || provablyAtMost(node.draft->space.volume(node.indices()),
                                                  typeOf(node.value).getNumElements());
}

/// True if the loops that `node` does not vary with are the innermost, so that it can be computed
/// before them.
static bool leadsLoops(const Node &node) {
  SmallVector<unsigned> unused = (node.loops - node.indices()).list();
  return unused.empty() || node.indices().empty() || unused.front() > node.indices().list().back();
}

static Shape reducedShape(ReduceOp op) {
  return llvm::map_to_vector<4>(op.getAxes(),
                                [&](int64_t axis) { return shapeOf(op.getInput())[axis]; });
}

const std::deque<Draft> &Planner::plan() {
  for (Value output : body.back().getOperands())
    graphOutputs.insert(stripReshapes(output));
  for (Operation &op : llvm::reverse(body))
    visit(&op);
  return drafts;
}

void Planner::visit(Operation *op) {
  if (isa<LaunchOp, LoopOp>(op))
    for (Value input : op->getOperands())
      readAsBuffer.insert(stripReshapes(input));
  if (op->getNumResults() != 1 || isa<LaunchOp, LoopOp, WeightOp>(op))
    return;

  Value value = op->getResult(0);
  SmallVector<Node *, 1> uses = std::move(pending[value]);
  pending.erase(value);
  bool needsBuffer = graphOutputs.contains(value) || readAsBuffer.contains(value);
  if (isa<ConstantOp>(op) && !splatOf(value))
    return;

  Obstacle obstacle =
      !needsBuffer || producers.isVirtual(value) ? obstacleToJoining(op, uses) : whyStored(value);
  if (obstacle.empty()) {
    for (Node *node : uses)
      expand(*node);
    if (needsBuffer)
      startKernel(op, whyStored(value));
  } else if (Node *host = findHost(op, uses)) {
    expand(*host);
    host->draft->stores.push_back({value, host->position, host});
  } else {
    startKernel(op, obstacle);
  }
}

Obstacle Planner::whyStored(Value value) const {
  if (readAsBuffer.contains(value))
    return "a convolution, pool, gather, scatter or loop needs all of it in memory";
  return isa<YieldOp>(body.back()) ? "the loop's next step needs it in memory"
                                   : "it is an output of the model";
}

Obstacle Planner::obstacleToJoining(Operation *op, ArrayRef<Node *> uses) {
  Value value = op->getResult(0);
  if (uses.empty() || attentionChains.contains(op) || softmaxes.contains(value))
    return {};
  if (!rules.joins && !isa<ViewOp, ConstantOp, IotaOp>(op))
    return "fusion is turned off";
  if (isa<ReshapeOp>(op) &&
      llvm::any_of(uses, [](Node *node) { return divisionsIn(*node) > maxDivisions; }))
    return "reading through so many views takes more divisions than a copy costs";
  if (producers.breaksChain(value))
    return "a kernel reads through only so many views";
  if (producers.isVirtual(value))
    return {};
  if (isa<ViewOp>(op))
    return unless(llvm::none_of(uses, [](Node *node) { return node->role == Role::Operand; }) ||
                      !isa<ReshapeOp>(op) || !producers.regroupsProduct(value),
                  "the next product would need divisions to read it through its views");
  auto canRepeat = [&](Node *node) {
    return node->role == Role::Plain && node->draft->nodes.size() < maxNodesInKernel &&
           obstacleToComputing(*node).empty();
  };
  if (uses.size() > 1 && Producers::isCentered(value) && llvm::all_of(uses, canRepeat))
    return {};
  if (uses.size() > 1)
    return "it is read in several places, and each would compute it again";
  return obstacleToJoiningOne(op, *uses.front());
}

Obstacle Planner::obstacleToJoiningOne(Operation *op, Node &node) const {
  Draft &draft = *node.draft;
  if (draft.nodes.size() >= maxNodesInKernel)
    return "the next kernel is as large as a kernel may be";
  if (isElementwise(op) || isa<GatherOp>(op)) {
    // Behind a reshape, a value for each group seems to vary with the whole index that was merged.
    if (draft.anchor == Anchor::None && !isa<ConcatOp>(draft.root) && !visitsOnce(node))
      draft.splitIndicesFor(node);
    return obstacleToComputing(node);
  }
  if (isa<ScanOp, SortOp>(op))
    return unless(canWalk(op, node), "the next kernel cannot take its rows whole and in order");
  if (!isa<ReduceOp, MatmulOp, ConvOp>(op))
    return "a concat, a pad or a scatter is always the end of its kernel";
  if (node.role == Role::Operand)
    return repeatedByProduct;
  if (node.role == Role::Score)
    return "attention computes only maps between its products";
  if (isa<ConcatOp>(draft.root))
    return "a concat takes in no product or reduction";
  if (draft.anchor == Anchor::None)
    draft.splitIndicesFor(node);
  return obstacleToAnchoring(op, node);
}

/// A map or a gather joins its only user if that evaluates each element once, or if repeating it
/// costs less than a launch, as with a norm's `1 + scale`.
Obstacle Planner::obstacleToComputing(const Node &node) const {
  bool isLight = producers.isLightPrologue(node.value);
  if (node.role == Role::Operand || (isLight && node.draft->anchor <= Anchor::Rows))
    return unless(isLight, repeatedByProduct);
  if (node.role == Role::Score && isPartialFunction(node.value))
    return "it can fail, and attention skips the scores that a mask hides";
  if (node.role == Role::Score && !node.indices().includes(node.loops))
    return repeatedByBroadcast;
  return unless(visitsOnce(node) && leadsLoops(node), repeatedByBroadcast);
}

Obstacle Planner::obstacleToAnchoring(Operation *op, const Node &node) const {
  const Draft &draft = *node.draft;
  IndexSet unused = node.loops - node.indices();
  if (!visitsOnce(node))
    return repeatedByBroadcast;
  // A convolution's results come a row of channels at a time. Storing them across is the job of a
  // kernel that transposes.
  auto conv = dyn_cast<ConvOp>(op);
  if (conv && product(conv.getTaps()) != 1 && conv.getResultsInGroup() != 1 &&
      !node.loops.empty() && !node.position.back().indices().contains(node.loops.list().back()))
    return "a convolution stores its channels innermost, and the next kernel does not";
  auto reduce = dyn_cast<ReduceOp>(op);
  if (draft.anchor == Anchor::Rows && !reduce)
    return "the next kernel reduces whole rows, and a product makes its results in tiles";
  if (draft.anchor != Anchor::None && draft.anchor != Anchor::Rows)
    return "the next kernel is built around another product, or a scan, sort or scatter";
  if (!reduce && !unused.empty())
    return repeatedByBroadcast;
  if (!reduce)
    return unless(divisionsIn(node) == 0, "the next kernel reads it through views that divide");

  // Row programs store no border.
  if (isa<PadOp>(draft.root))
    return unless(draft.anchor == Anchor::None && unused.empty() &&
                      reduce.getInput().getDefiningOp<WindowOp>(),
                  "the next kernel pads its result, which a reduction of rows cannot");

  // The loops that a reduction's result does not vary with become the ones that it runs over.
  Expr length = product(reducedShape(reduce));
  if (draft.anchor == Anchor::Rows)
    return unless(node.indices() == draft.rows && draft.space.volume(draft.columns) == length,
                  "the next kernel reduces along other rows");
  return unless(unused.empty() || (leadsLoops(node) && draft.space.volume(unused) == length),
                "the next kernel does not run along the rows that it reduces");
}

/// A map that must be stored needs no kernel of its own if the first kernel to read it visits each
/// element once: that one stores it as a second result. Behind a product it is an epilogue instead.
Node *Planner::findHost(Operation *op, ArrayRef<Node *> uses) const {
  Value value = op->getResult(0);
  if (!rules.joins || !isElementwise(op) || uses.empty() || readAsBuffer.contains(value) ||
      producers.followsProduct(value))
    return nullptr;
  Node *host = *llvm::min_element(uses, [](Node *lhs, Node *rhs) {
    return lhs->draft->root->isBeforeInBlock(rhs->draft->root);
  });
  const Draft &draft = *host->draft;
  bool isAlone = llvm::count_if(uses, [&](Node *node) { return node->draft == &draft; }) == 1;
  auto scatter = dyn_cast<ScatterOp>(draft.root);
  bool coversValue =
      host->position == draft.stores.front().position &&
      shapeOf(value) == shapeOf(scatter ? scatter.getUpdates() : draft.stores.front().result);
  bool fits = draft.anchor <= Anchor::Rows && !isa<ConcatOp, PadOp>(draft.root) &&
              draft.nodes.size() < maxNodesInKernel;
  return isAlone && coversValue && fits ? host : nullptr;
}

void Planner::startKernel(Operation *op, Obstacle obstacle) {
  Value value = op->getResult(0);
  Draft &draft = drafts.emplace_back(Draft{op, obstacle});
  if (auto concat = dyn_cast<ConcatOp>(op))
    return startConcat(concat, draft);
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

/// Each piece is a store of its own. Pieces of one length share their loops.
void Planner::startConcat(ConcatOp op, Draft &draft) {
  Shape shape(op.getType().getShape());
  shape[op.getAxis()] = 1;
  Shape position = draft.space.addAll(shape);
  IndexSet shared = draft.allIndices();
  std::map<Expr, Expr, Expr::Less> indexOfLength;
  Expr start = 0;
  for (Value input : op.getInputs()) {
    const Expr &length = shapeOf(input)[op.getAxis()];
    if (length == 0)
      continue;
    if (!indexOfLength.contains(length))
      indexOfLength[length] = draft.space.add(length);
    Expr &along = position[op.getAxis()] = indexOfLength[length];
    Node *source = need(draft, input, position, Role::Plain, shared | along.indices());
    along += start;
    draft.stores.push_back({op, position, source});
    start += length;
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
  if (product(inner) != 0)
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
      .Case<ScanOp, SortOp>([&](Operation *op) { expandWalk(op, node); })
      .Case([&](GatherOp op) {
        readAsBuffer.insert(stripReshapes(op.getData()));
        needBroadcast(op.getIndices());
      });
}

void Planner::expandReduce(ReduceOp op, Node &node) {
  Draft &draft = *node.draft;
  Shape reduced = reducedShape(op);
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
    IndexSet others = row.indices();
    for (const Expr &coordinate : ArrayRef(node.position).drop_back(2))
      others |= coordinate.indices();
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
  for (const Expr &coordinate : term)
    node.over |= coordinate.indices();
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
