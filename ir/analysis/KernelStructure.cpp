#include "ir/analysis/KernelStructure.h"

#include "llvm/ADT/TypeSwitch.h"

namespace tw {

IndexSet reducedIndices(Operation *op) {
  return llvm::TypeSwitch<Operation *, IndexSet>(op)
      .Case<FoldOp, DotOp, SoftmaxOp>([](auto op) { return IndexSet::ofAll(op.getOver()); })
      .Default(IndexSet());
}

std::optional<Expr> indexMapOf(Operation *op) {
  return llvm::TypeSwitch<Operation *, std::optional<Expr>>(op)
      .Case<LoadOp, FieldOp, LookupOp, StoreOp, UpdateOp>([](auto op) { return op.getOffset(); })
      .Case([](IotaOp op) { return op.getValue(); })
      .Default(std::nullopt);
}

Value narrowBehind(Value value) {
  MapOp cast = definedByMap(value, Fn::Cast);
  if (!cast)
    return value;
  Value narrow = cast.getInputs().front();
  bool widens = (isHalf(dtypeOf(narrow)) && dtypeOf(value) == DType::F32) ||
                (isByte(dtypeOf(narrow)) && dtypeOf(value) == DType::I32);
  return widens ? narrow : value;
}

LoadOp loadBehind(Value value) { return narrowBehind(value).getDefiningOp<LoadOp>(); }

SmallVector<Value> Part::values() const {
  SmallVector<Value> result;
  for (StoreOp store : stores)
    result.push_back(store.getValue());
  return result;
}

KernelStructure::KernelStructure(KernelOp kernel)
    : kernel(kernel), space(kernel.getExtents()), exactValues(findExactValues(*kernel.getBody())) {
  for (Operation &op : *kernel.getBody()) {
    if (auto store = dyn_cast<StoreOp>(op)) {
      IndexSet indices = store.getOffset().indices();
      auto *part = llvm::find_if(parts, [&](const Part &part) { return part.indices == indices; });
      (part == parts.end() ? parts.emplace_back(Part{indices, {}}) : *part).stores.push_back(store);
      continue;
    }
    if (isa<UpdateOp>(op))
      continue;
    IndexSet indices = indexMapOf(&op).value_or(0).indices();
    for (Value operand : op.getOperands())
      indices |= indicesOf(operand);
    if (auto prefix = dyn_cast<PrefixOp>(op))
      indices |= IndexSet::ofAll(prefix.getOver());
    llvm::TypeSwitch<Operation *>(&op).Case<OrderOp, SpectrumOp>([&](auto row) {
      indices = (indices - IndexSet::ofAll(row.getOver())) | IndexSet::ofAll(row.getPlaces());
    });
    dependences[op.getResult(0)] = isa<SoftmaxOp>(op) ? indices : indices - reducedIndices(&op);
  }
}

SmallVector<Operation *> KernelStructure::slice(ArrayRef<Value> roots,
                                                ArrayRef<Value> leaves) const {
  llvm::DenseSet<Value> needed(roots.begin(), roots.end());
  SmallVector<Operation *> ops;
  for (Operation &op : llvm::reverse(*KernelOp(kernel).getBody())) {
    if (op.getNumResults() == 0 || !needed.contains(op.getResult(0)) ||
        llvm::is_contained(leaves, op.getResult(0)))
      continue;
    ops.push_back(&op);
    needed.insert_range(op.getOperands());
  }
  std::ranges::reverse(ops);
  return ops;
}

SmallVector<Operation *> KernelStructure::reductionsIn(ArrayRef<Value> roots,
                                                       ArrayRef<Value> leaves) const {
  return llvm::to_vector(llvm::make_filter_range(slice(roots, leaves), reduces));
}

int KernelStructure::contiguityOf(Value value, unsigned index) const {
  int balance = 0;
  for (Operation *op : slice(value)) {
    if (!isa<LoadOp, FieldOp, LookupOp>(op) || !indicesOf(op->getResult(0)).contains(index))
      continue;
    int gathering = isa<LookupOp>(op) ? -2 : -1;
    balance += indexMapOf(op).value_or(0).strideOf(index) == 1 ? 1 : gathering;
  }
  return balance;
}

std::optional<unsigned> KernelStructure::indexAlongLookups(const Part &part) const {
  // One scattered store costs about as much as two gathers.
  constexpr int64_t fewestLookups = 3;
  std::optional<unsigned> innermost =
      innermostIndex(StoreOp(part.stores.front()).getOffset(), part.indices);
  SmallVector<Operation *> ops = slice(part.values());
  for (unsigned index : part.indices.list()) {
    auto gains = [&](Operation *op) {
      auto lookup = dyn_cast<LookupOp>(op);
      auto follows = [&](unsigned one) {
        return llvm::any_of(lookup.getIndices(),
                            [&](Value value) { return indicesOf(value).contains(one); });
      };
      return lookup && lookup.getOffset().strideOf(index) == 1 && !follows(index) &&
             follows(innermost.value_or(index));
    };
    if (!provablyAtMost(space.volume(IndexSet::of(index)), 4) &&
        llvm::count_if(ops, gains) >= fewestLookups)
      return index;
  }
  return std::nullopt;
}

std::optional<unsigned> innermostIndex(const Expr &offset, IndexSet indices) {
  if (indices.empty())
    return std::nullopt;
  for (unsigned index : indices.list())
    if (offset.strideOf(index) == 1)
      return index;
  return indices.list().back();
}

SmallVector<Value> RowProgram::Sweep::roots() const {
  SmallVector<Value> values;
  for (Fold fold : folds)
    llvm::append_range(values, fold.op->getOperands());
  for (StoreOp store : stores)
    values.push_back(store.getValue());
  return values;
}

bool RowProgram::sweepsWell(const KernelStructure &structure) const {
  return rows.empty() ||
         llvm::any_of(sweeps, [](const Sweep &sweep) { return !sweep.stores.empty(); }) ||
         structure.contiguityOf(sweeps.front().roots().front(), column) >= 0;
}

bool RowProgram::reducesColumns(const KernelStructure &structure) const {
  constexpr int64_t shortColumn = 64;
  return isPlainReduction() && !sweepsWell(structure) &&
         !provablyAtMost(structure.space.volume(runs | IndexSet::of(column)), shortColumn);
}

static void planSweeps(KernelOp kernel, RowProgram &program) {
  llvm::DenseMap<Value, size_t> readyAfter;
  for (Operation &op : *kernel.getBody()) {
    size_t round = 0;
    for (Value operand : op.getOperands())
      round = std::max(round, readyAfter.lookup(operand));
    auto sweep = [&]() -> RowProgram::Sweep & {
      program.sweeps.resize(std::max(program.sweeps.size(), round + 1));
      return program.sweeps[round];
    };
    if (auto store = dyn_cast<StoreOp>(op)) {
      bool isAlongRow = store.getOffset().indices().contains(program.column);
      (isAlongRow ? sweep().stores : program.rowStores).push_back(store);
      continue;
    }
    if (reduces(&op)) {
      sweep().folds.emplace_back(&op);
      program.folds.push_back(op.getResult(0));
      ++round;
    }
    readyAfter[op.getResult(0)] = round;
  }
}

std::optional<RowProgram> RowProgram::match(const KernelStructure &structure, bool takesDots) {
  SmallVector<Operation *> folds;
  for (Operation &op : *KernelOp(structure.kernel).getBody()) {
    if (isa<SoftmaxOp>(op) || (isa<DotOp>(op) && !takesDots))
      return std::nullopt;
    if (reduces(&op))
      folds.push_back(&op);
  }
  if (folds.empty() || reducedIndices(folds.front()).empty())
    return std::nullopt;
  IndexSet columns = reducedIndices(folds.front());
  IndexSet rows = structure.parts.front().indices - columns;
  if (llvm::any_of(folds, [&](Operation *fold) { return reducedIndices(fold) != columns; }) ||
      llvm::any_of(structure.parts, [&](const Part &part) {
        return part.indices != rows && part.indices != (rows | columns);
      }))
    return std::nullopt;
  unsigned column = columns.list().back();
  for (unsigned index : columns.list())
    if (structure.contiguityOf(folds.front()->getOperand(0), index) >
        structure.contiguityOf(folds.front()->getOperand(0), column))
      column = index;
  RowProgram program{rows, column, columns - IndexSet::of(column)};
  planSweeps(structure.kernel, program);
  return program;
}

std::optional<Window> Window::match(const KernelStructure &structure) {
  auto parts = llvm::make_filter_range(structure.parts,
                                       [&](const Part &part) { return !structure.isPlain(part); });
  if (!llvm::hasSingleElement(parts))
    return std::nullopt;
  const Part &part = *parts.begin();
  SmallVector<Operation *> reductions = structure.reductionsIn(part.values());
  auto fold = reductions.size() == 1 ? dyn_cast<FoldOp>(reductions.front()) : nullptr;
  if (!fold || fold.getOver().empty() || structure.indicesOf(fold) != part.indices ||
      structure.space.extents[fold.getOver().back()].asConstant().value_or(INT64_MAX) > maxTaps)
    return std::nullopt;
  Expr offset = StoreOp(part.stores.front()).getOffset();
  std::optional<unsigned> column = innermostIndex(offset, part.indices);
  if (!column)
    return std::nullopt;
  return Window{&part, fold, *column, innermostIndex(offset, part.indices - IndexSet::of(*column))};
}

bool Window::isSmall(const KernelStructure &structure) const {
  constexpr int64_t shortestRow = 8;
  constexpr int64_t mostTaps = 4096;
  // A lookup takes several instructions for each lane, which is too much code to unroll.
  if (!KernelOp(structure.kernel).getBody()->getOps<LookupOp>().empty())
    return false;
  IndexSet taps = reducedIndices(fold);
  return provablyAtMost(structure.space.volume(taps), taps.size() > 1 ? mostTaps : shortestRow - 1);
}

/// The index of `candidates` with the largest extent, where a symbolic extent beats any constant.
static std::optional<unsigned> longestIndex(const IndexSpace &space, IndexSet candidates) {
  std::optional<unsigned> best;
  auto length = [&](unsigned index) {
    return space.extents[index].asConstant().value_or(INT64_MAX);
  };
  for (unsigned index : candidates.list())
    if (!best || length(index) >= length(*best))
      best = index;
  return best;
}

/// The index of `rows` along which `lhs` fills tiles best. A symbolic extent is often a batch of
/// one, so it beats only short ones.
static unsigned bestRowIndex(const KernelStructure &structure, Value lhs, IndexSet rows) {
  constexpr int64_t ofSymbol = 32;
  constexpr double costOfGather = 4;
  return std::ranges::max(llvm::to_vector(llvm::reverse(rows.list())), {}, [&](unsigned index) {
    return static_cast<double>(structure.space.extents[index].asConstant().value_or(ofSymbol)) /
           (structure.contiguityOf(lhs, index) > 0 ? 1 : costOfGather);
  });
}

static std::optional<Product> matchProduct(const KernelStructure &structure, const Part &part,
                                           Operation *reduction) {
  auto dot = dyn_cast<DotOp>(reduction);
  if (!dot || dot.getOver().empty() || !(reducedIndices(dot) & part.indices).empty())
    return std::nullopt;
  auto widensByte = [](Value operand) { return narrowBehind(operand) != operand; };
  if (!isFloat(dtypeOf(dot)) && !llvm::all_of(dot.getOperands(), widensByte))
    return std::nullopt;

  Value lhs = dot.getLhs();
  Value rhs = dot.getRhs();
  auto onlyIn = [&](Value one, Value other) {
    return (structure.indicesOf(one) - structure.indicesOf(other)) & part.indices;
  };
  unsigned k = dot.getOver().back();
  IndexSet taps = reducedIndices(dot) - IndexSet::of(k);
  // The operands swap places where the result is stored transposed, unless that would have windows
  // packed.
  Expr offset = StoreOp(part.stores.front()).getOffset();
  std::optional<unsigned> n =
      innermostIndex(offset, onlyIn(rhs, lhs) | (taps.empty() ? onlyIn(lhs, rhs) : IndexSet()));
  if (!n)
    return std::nullopt;
  if (structure.indicesOf(lhs).contains(*n)) {
    if (onlyIn(rhs, lhs).empty())
      return std::nullopt; // A matrix times a vector: rows of the matrix reduce on their own.
    std::swap(lhs, rhs);
  }
  // Rows that must be transposed on their way in are read along one index.
  IndexSet rows = onlyIn(lhs, rhs);
  if (!rows.empty() && structure.contiguityOf(lhs, k) <= 0)
    rows = IndexSet::of(bestRowIndex(structure, lhs, rows));
  return Product{&part, dot, lhs, rhs, part.indices - IndexSet::of(*n) - rows, rows, taps, *n, k};
}

static bool isSibling(const KernelStructure &structure, const Product &product, Operation *op) {
  auto dot = dyn_cast<DotOp>(op);
  return dot && dot.getLhs() == product.lhs && dot.getOver() == DotOp(product.dot).getOver() &&
         structure.indicesOf(dot.getRhs()) == structure.indicesOf(product.rhs) &&
         loadBehind(dot.getRhs()) && loadBehind(product.rhs) &&
         dtypeOf(loadBehind(dot.getRhs())) == dtypeOf(loadBehind(product.rhs));
}

SmallVector<Product, 1> Product::withSiblings() const {
  SmallVector<Product, 1> all{*this};
  for (DotOp sibling : siblings) {
    all.push_back(*this);
    all.back().dot = sibling;
    all.back().rhs = sibling.getRhs();
  }
  return all;
}

std::optional<SmallVector<Product, 1>> Product::match(const KernelStructure &structure,
                                                      bool takesSiblings) {
  SmallVector<Product, 1> products;
  for (const Part &part : structure.parts) {
    if (structure.isPlain(part))
      continue;
    SmallVector<Operation *> reductions = structure.reductionsIn(part.values());
    std::optional<Product> product = matchProduct(structure, part, reductions.front());
    for (Operation *other : llvm::drop_begin(reductions)) {
      if (!product || !takesSiblings || structure.parts.size() > 1 ||
          !isSibling(structure, *product, other))
        return std::nullopt;
      product->siblings.push_back(cast<DotOp>(other));
    }
    if (!product || (!products.empty() && dtypeOf(product->dot) != dtypeOf(products.front().dot)))
      return std::nullopt;
    products.push_back(*product);
  }
  return products.empty() ? std::nullopt : std::optional(products);
}

LoadOp Product::packableRhs(const KernelStructure &structure) const {
  LoadOp load = loadBehind(rhs);
  if (!load)
    return nullptr;
  Expr rest = load.getOffset();
  for (unsigned index : (load.getOffset().indices() | reducedIndices(dot)).list()) {
    std::optional<Expr> stride = load.getOffset().strideOf(index);
    if (!stride || !stride->asConstant() || !structure.space.extents[index].asConstant())
      return nullptr;
    rest = rest.withIndex(index, 0);
  }
  // The runs must follow one another, as the rows of one matrix do.
  Expr step = load.getOffset().strideOf(k).value_or(0);
  SmallVector<unsigned> depth = reducedIndices(dot).list();
  for (unsigned index : llvm::reverse(depth)) {
    if (load.getOffset().strideOf(index) != step)
      return nullptr;
    step *= structure.space.extents[index];
  }
  return rest.asConstant() ? load : nullptr;
}

Expr Product::isDeep(const KernelStructure &structure) const {
  if (isInteger())
    return 0;
  constexpr int64_t ordinaryDepth = 1 << 14; // The widest layers of language models are within it.
  return min(max(structure.space.volume(reducedIndices(dot)) - ordinaryDepth, 0), 1);
}

LoadOp Product::directLoad(Value operand) const {
  auto load = operand.getDefiningOp<LoadOp>();
  auto stepsEvenly = [&](unsigned tap) {
    std::optional<Expr> stride = load.getOffset().strideOf(tap);
    return stride && stride->indices().empty();
  };
  return load && load.getOffset().strideOf(k) == 1 && llvm::all_of(taps.list(), stepsEvenly)
             ? load
             : nullptr;
}

std::optional<Attention> Attention::match(const KernelStructure &structure) {
  if (structure.parts.size() != 1)
    return std::nullopt;
  const Part &part = structure.parts.front();
  SmallVector<Operation *> reductions = structure.reductionsIn(part.values());
  if (reductions.size() != 3)
    return std::nullopt;
  auto scores = dyn_cast<DotOp>(reductions[0]);
  auto softmax = dyn_cast<SoftmaxOp>(reductions[1]);
  auto result = dyn_cast<DotOp>(reductions[2]);
  if (!scores || !softmax || !result || result.getLhs() != softmax ||
      scores.getOver().size() != 1 || result.getOver().size() != 1 ||
      softmax.getOver() != result.getOver() || dtypeOf(scores) != dtypeOf(result) ||
      !structure.reductionsIn(result.getRhs()).empty() ||
      !structure.reductionsIn(part.values(), result.getResult()).empty())
    return std::nullopt;

  unsigned key = result.getOver().front();
  unsigned depth = scores.getOver().front();
  Value q = scores.getLhs();
  Value k = scores.getRhs();
  Value v = result.getRhs();
  if (structure.indicesOf(q).contains(key))
    std::swap(q, k);
  IndexSet weights = structure.indicesOf(softmax);
  std::optional<unsigned> column = innermostIndex(
      StoreOp(part.stores.front()).getOffset(), (structure.indicesOf(v) - weights) & part.indices);
  if (!column || key == depth || structure.indicesOf(q).contains(key) || weights.contains(depth) ||
      part.indices.contains(key) || part.indices.contains(depth))
    return std::nullopt;
  std::optional<unsigned> query = longestIndex(
      structure.space, (weights - structure.indicesOf(k) - structure.indicesOf(v)) & part.indices);
  IndexSet batch =
      part.indices - IndexSet::of(*column) - (query ? IndexSet::of(*query) : IndexSet());
  return Attention{scores, result, softmax, q, k, v, batch, query, key, depth, *column};
}

} // namespace tw
