// The rules for which op joins which kernel.

#include "passes/fusion/Planner.h"

#include "ir/analysis/Means.h"
#include "ir/dialect/FunctionBodies.h"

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

/// Fewer channels than this do not fill a vector.
constexpr int64_t fewestChannels = 8;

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

/// True of a product's operand, and of a row that is quantised to become one.
static bool feedsProduct(const Node *node) {
  const Draft &draft = *node->draft;
  return node->role == Role::Operand ||
         (draft.anchor == Anchor::Rows && isByte(dtypeOf(draft.root->getResult(0))));
}

/// True if maps and reshapes lead to `value` from a transpose that moves the last axis, as behind a
/// convolution. The value's own last axis then does not run along memory.
static bool isTransposed(Value value) {
  constexpr int longestChain = 6; // Those of a norm: a reshape, a cast, a difference and a square.
  Operation *source = value.getDefiningOp();
  for (int steps = 0; steps < longestChain && llvm::isa_and_present<MapOp, ReshapeOp>(source);
       ++steps)
    source = source->getOperand(0).getDefiningOp();
  auto transpose = llvm::dyn_cast_if_present<TransposeOp>(source);
  return transpose && transpose.getPermutation().back() != transpose.getType().getRank() - 1;
}

/// True of a reduction that needs a kernel of its own to be shared out along the axes that it
/// reduces. A kernel that goes on along a row gives all of it to one thread, or one group of them.
static bool needsSplitting(ReduceOp op) {
  // A row of this length for each of the rows takes one core longer than another launch does.
  constexpr int64_t longRow = 1 << 15;
  // With symbolic lengths, which are mostly short, only so few rows are worth that risk.
  constexpr int64_t fewRows = 4;
  constexpr int64_t longColumn = 1024;
  // Within a kernel a sum of f16 has the range of f32, which a long one needs.
  if (dtypeOf(op) == DType::F16 && op.getFn() == Fn::Add)
    return false;
  Expr length = reducedCount(op);
  ArrayRef<Expr> shape = shapeOf(op.getInput());
  if (!op.getAxes().empty() &&
      (product(shape.drop_front(op.getAxes().back() + 1)) != 1 || isTransposed(op.getInput())))
    return !provablyAtMost(length, longColumn);
  std::optional<int64_t> rows = op.getType().getNumElements().asConstant();
  return rows && length.asConstant().value_or(fewRows * longRow) / longRow >= *rows;
}

/// The maps that need a reduction which comes later than any product that they need. A norm's
/// result is one, and cannot be the epilogue of the product before the norm.
static llvm::DenseSet<Value> findMapsOfReductions(mlir::Block &body) {
  llvm::DenseMap<Value, Operation *> latest;
  llvm::DenseSet<Value> found;
  for (Operation &op : body) {
    if (isa<ReduceOp, MatmulOp, ConvOp>(op))
      latest[op.getResult(0)] = &op;
    if (!isa<MapOp, ApplyOp, ReshapeOp>(op))
      continue;
    Operation *last = nullptr;
    for (Value operand : op.getOperands())
      if (Operation *other = latest.lookup(operand);
          other && (!last || last->isBeforeInBlock(other)))
        last = other;
    latest[op.getResult(0)] = last;
    if (llvm::isa_and_present<ReduceOp>(last))
      found.insert(op.getResult(0));
  }
  return found;
}

/// The windows that `op` reduces, perhaps after it has multiplied them by weights; or null.
static WindowOp windowsBehind(Operation *op) {
  constexpr int longestChain = 4; // A transpose, a cast, a zero point and the weights.
  if (!isa<ReduceOp>(op))
    return nullptr;
  Operation *source = op->getOperand(0).getDefiningOp();
  for (int steps = 0; steps < longestChain && llvm::isa_and_present<MapOp, TransposeOp>(source);
       ++steps)
    source = source->getOperand(0).getDefiningOp();
  return llvm::dyn_cast_if_present<WindowOp>(source);
}

/// A convolution's or a pool's results come a row of channels at a time, and storing them across is
/// the job of a kernel that transposes. This is the axis of those channels, if they fill a vector.
static std::optional<size_t> channelAxisOf(Operation *op) {
  auto isWide = [](Value input) { return provablyAtMost(fewestChannels, shapeOf(input).back()); };
  if (auto conv = dyn_cast<ConvOp>(op))
    return product(conv.getTaps()) != 1 && (conv.getResultsInGroup() != 1 || isWide(conv))
               ? std::optional(shapeOf(conv).size() - 1)
               : std::nullopt;
  WindowOp window = windowsBehind(op);
  if (!window || window.getAxes().empty() || !isWide(window.getInput()) ||
      window.getAxes().back() == window.getInput().getType().getRank() - 1)
    return std::nullopt;
  // The reduced taps may come before the channels or after them.
  ArrayRef<Expr> shape = shapeOf(op->getResult(0));
  while (!shape.empty() && shape.back() == 1)
    shape = shape.drop_back();
  bool keepsChannels = !shape.empty() && shape.back() == shapeOf(window.getInput()).back();
  return keepsChannels ? std::optional(shape.size() - 1) : std::nullopt;
}

/// True if the innermost loop runs over only a few of a product's columns, as after DepthToSpace.
/// The product would take those few for all of its columns, and pad its weights to whole panels.
static bool interleavesColumns(const Node &node) {
  constexpr int64_t panelColumns = 16;
  unsigned innermost = node.loops.list().back();
  IndexSet column = node.position.back().indices();
  return column.contains(innermost) && column.size() > 1 &&
         provablyAtMost(node.draft->space.extents[innermost], panelColumns - 1);
}

/// True if the kernel's innermost loop crosses the rows of a product, and of another tensor like
/// it.
static bool hasTransposedAddend(const Node &node) {
  unsigned innermost = node.loops.list().back();
  return !node.position.back().indices().empty() &&
         !node.position.back().indices().contains(innermost) &&
         llvm::any_of(node.draft->nodes, [&](const Node &other) {
           return &other != &node && !other.isExpanded && other.position == node.position;
         });
}

/// True if `op` moves the last axis of a large table of scores that a batch shares.
static bool turnsBias(TransposeOp op, const Node &node) {
  constexpr int64_t smallTable = 1 << 16; // It stays in the cache, however it is read.
  return node.role == Role::Score && !provablyAtMost(op.getType().getNumElements(), smallTable) &&
         !node.indices().includes(node.loops) && node.indices().size() > 1 &&
         op.getPermutation().back() != op.getType().getRank() - 1;
}

const std::deque<Draft> &Planner::plan() {
  followReductions = findMapsOfReductions(body);
  for (Value output : body.back().getOperands())
    graphOutputs.insert(stripReshapes(output));
  for (Operation &op : llvm::reverse(body))
    visit(&op);
  return drafts;
}

void Planner::visit(Operation *op) {
  if (isa<LaunchOp, ControlOp, ReadOp, ExtendOp>(op))
    for (Value input : op->getOperands())
      readAsBuffer.insert(stripReshapes(input));
  if (op->getNumResults() != 1 || isa<LaunchOp, ControlOp, ExtendOp, WeightOp>(op))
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
    return "a convolution, pool, gather, scatter, loop, branch or size needs all of it in memory";
  if (isa<BranchOp>(body.getParentOp()))
    return "it is a result of the branch";
  return isa<YieldOp>(body.back()) ? "the loop's next step needs it in memory"
                                   : "it is an output of the model";
}

Obstacle Planner::obstacleToJoining(Operation *op, ArrayRef<Node *> uses) {
  Value value = op->getResult(0);
  if (uses.empty() || attentionChains.contains(op) || softmaxes.contains(value))
    return {};
  if (!rules.joins && !isa<ViewOp, ConstantOp, IotaOp, UnpackOp>(op))
    return "fusion is turned off";
  if (isa<ReshapeOp>(op) &&
      llvm::any_of(uses, [](Node *node) { return divisionsIn(*node) > maxDivisions; }))
    return "reading through so many views takes more divisions than a copy costs";
  if (producers.breaksChain(value))
    return "a kernel reads through only so many views";
  if (producers.isVirtual(value))
    return {};
  if (auto transpose = dyn_cast<TransposeOp>(op);
      transpose && llvm::any_of(uses, [&](Node *node) { return turnsBias(transpose, *node); }))
    return "attention reads its bias in runs along the keys, and more than once";
  if (isa<ViewOp>(op) && llvm::any_of(op->getUsers(), llvm::IsaPred<ConvOp>) &&
      producers.shufflesChannels(value))
    return "the next convolution would gather its shuffled channels one by one";
  if (isa<ViewOp>(op))
    return unless(llvm::none_of(uses, feedsProduct) || !isa<ReshapeOp>(op) ||
                      !producers.regroupsProduct(value),
                  "the next product would need divisions to read it through its views");
  auto canRepeat = [&](Node *node) {
    return node->role == Role::Plain && node->draft->nodes.size() < maxNodesInKernel &&
           obstacleToComputing(*node).empty();
  };
  if (uses.size() > 1 && (Producers::isCentered(value) || Producers::widensHalves(value)) &&
      llvm::all_of(uses, canRepeat))
    return {};
  if (uses.size() > 1)
    return "it is read in several places, and each would compute it again";
  return obstacleToJoiningOne(op, *uses.front());
}

Obstacle Planner::obstacleToJoiningOne(Operation *op, Node &node) const {
  Draft &draft = *node.draft;
  if (draft.nodes.size() >= maxNodesInKernel)
    return "the next kernel is as large as a kernel may be";
  if (draft.anchor != Anchor::None && producers.requantizesProduct(op->getResult(0)))
    return "the product before it needs a kernel of its own, which stores less as bytes";
  if (isElementwise(op) || isa<GatherOp>(op)) {
    // Behind a reshape, a value for each group seems to vary with the whole index that was merged.
    if (draft.anchor == Anchor::None && !draft.hasPieces && !visitsOnce(node))
      draft.splitIndicesFor(node);
    return obstacleToComputing(node);
  }
  if (isa<ScanOp, SortOp, FourierOp>(op))
    return unless(canWalk(op, node), "the next kernel cannot take its rows whole and in order");
  if (!isa<ReduceOp, MatmulOp, ConvOp>(op))
    return "a concat, a pad or a scatter is always the end of its kernel";
  if (node.role == Role::Operand)
    return repeatedByProduct;
  if (node.role == Role::Score)
    return "attention computes only maps between its products";
  if (draft.hasPieces)
    return "a concat takes in no product or reduction";
  if (draft.anchor == Anchor::None)
    draft.splitIndicesFor(node);
  return obstacleToAnchoring(op, node);
}

/// A map or a gather joins its only user if that evaluates each element once, or if repeating it
/// costs less than a launch, as with a norm's `1 + scale`.
Obstacle Planner::obstacleToComputing(const Node &node) const {
  bool isPrologue = producers.isCheapPrologue(node.value);
  if (node.role == Role::Operand || (isPrologue && node.draft->anchor <= Anchor::Rows))
    return unless(isPrologue, repeatedByProduct);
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
  if (std::optional<size_t> axis = channelAxisOf(op);
      axis && !node.loops.empty() &&
      !node.position[*axis].indices().contains(node.loops.list().back()))
    return "a convolution or pool stores its channels innermost, and the next kernel does not";
  if (isa<ConvOp, MatmulOp>(op) && !node.loops.empty() && interleavesColumns(node))
    return "the next kernel takes a product's columns only a few at a time";
  if (isa<ConvOp, MatmulOp>(op) && !node.loops.empty() && hasTransposedAddend(node))
    return "the next kernel transposes another tensor too, which a product's epilogue would gather";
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
    return unless(draft.anchor == Anchor::None && unused.empty() && windowsBehind(op),
                  "the next kernel pads its result, which a reduction of rows cannot");

  // The loops that a reduction's result does not vary with become the ones that it runs over.
  if (!unused.empty() && needsSplitting(reduce))
    return "it reduces long rows, which only a kernel of its own can share out among threads";
  Expr length = reducedCount(reduce);
  if (draft.anchor == Anchor::Rows)
    return unless(node.indices() == draft.rows && draft.space.volume(draft.columns) == length,
                  "the next kernel reduces along other rows");
  return unless(unused.empty() || (leadsLoops(node) && draft.space.volume(unused) == length),
                "the next kernel does not run along the rows that it reduces");
}

/// True if `node` is computed once for each element of its value, and for each row of its kernel's
/// stores, as the scale of a quantised row is.
static bool isOnceForEachRow(const Node &node) {
  const Draft &draft = *node.draft;
  ArrayRef<Expr> stored = draft.stores.front().position;
  ArrayRef<Expr> whole = shapeOf(draft.stores.front().result);
  ArrayRef<Expr> shape = shapeOf(node.value);
  if (shape.size() != whole.size() || draft.anchor == Anchor::Walk || isa<ScatterOp>(draft.root))
    return false;
  size_t kept = llvm::mismatch(shape, whole).first - shape.begin();
  return product(shape.drop_front(kept)) == 1 && product(whole.drop_front(kept)).asConstant() > 1 &&
         ArrayRef(node.position).take_front(kept) == stored.take_front(kept);
}

/// A map that must be stored needs no kernel of its own if the first kernel to read it computes
/// each element once: that one stores it as a second result. Behind a product it is an epilogue
/// instead.
Node *Planner::findHost(Operation *op, ArrayRef<Node *> uses) const {
  Value value = op->getResult(0);
  if (!rules.joins || !isElementwise(op) || uses.empty() || readAsBuffer.contains(value) ||
      (producers.followsProduct(value) && !followReductions.contains(value)))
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
  bool isStatistic = followReductions.contains(value) && isOnceForEachRow(*host);
  bool fits = draft.anchor <= Anchor::Rows && !isa<ConcatOp, PadOp>(draft.root) &&
              draft.nodes.size() < maxNodesInKernel;
  return isAlone && (coversValue || isStatistic) && fits ? host : nullptr;
}

} // namespace tw::fusion
