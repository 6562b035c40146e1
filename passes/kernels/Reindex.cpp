#include "passes/kernels/Reindex.h"

#include "ir/analysis/KernelStructure.h"

#include "llvm/ADT/TypeSwitch.h"

namespace tw {

IndexSet Reindexing::apply(IndexSet indices) const {
  IndexSet result;
  for (unsigned index : indices.list())
    result |= values[index].indices();
  return result;
}

void Reindexing::apply(Operation *op) const {
  auto moved = [&](const Expr &expr) { return ExprAttr::get(op->getContext(), apply(expr)); };
  llvm::TypeSwitch<Operation *>(op)
      .Case<LoadOp, FieldOp, LookupOp, StoreOp, UpdateOp>(
          [&](auto op) { op.setOffsetAttr(moved(op.getOffset())); })
      .Case([&](IotaOp op) { op.setValueAttr(moved(op.getValue())); })
      .Case<FoldOp, DotOp, SoftmaxOp>([&](auto op) {
        op.setOver(llvm::to_vector_of<int64_t>(apply(reducedIndices(op)).list()));
      });
}

/// Adds the old indices to a new space in order, as `place` says.
static Reindexing rebuild(const IndexSpace &old,
                          llvm::function_ref<Expr(IndexSpace &, unsigned, const Expr &)> place) {
  Reindexing result;
  for (auto [index, extent] : llvm::enumerate(old.extents))
    result.values.push_back(place(result.space, index, extent));
  return result;
}

std::optional<Reindexing> splitDividedIndex(const IndexSpace &space, ArrayRef<Expr> exprs) {
  constexpr size_t maxIndices = IndexSet::capacity - maxRank; // Leaves room for reductions.
  std::optional<Reindexing> result;
  auto trySplit = [&](const Expr::Atom &atom) {
    if (result || !atom.isDivision() || !atom.rhs.indices().empty())
      return;
    for (unsigned divided : atom.lhs.indices().list()) {
      // In `(4 * d0 + d1) floordiv 32` it is d0 that must split, by 8.
      std::optional<Expr> stride = atom.lhs.strideOf(divided);
      std::optional<Expr> inner = stride ? exactDiv(atom.rhs, *stride) : std::nullopt;
      std::optional<Expr> outer = inner ? exactDiv(space.extents[divided], *inner) : std::nullopt;
      if (!outer || *inner == 1 || *outer == 1 || !inner->isNonNegative())
        continue;
      result = rebuild(space, [&](IndexSpace &into, unsigned index, const Expr &extent) {
        if (index != divided)
          return into.add(extent);
        Expr high = into.add(*outer);
        return high * *inner + into.add(*inner);
      });
      return;
    }
  };
  if (space.extents.size() < maxIndices)
    for (const Expr &expr : exprs)
      expr.walk(trySplit);
  return result;
}

namespace {

/// Everything in a kernel's body that mentions indices.
struct IndexUses {
  explicit IndexUses(KernelOp kernel) {
    for (Operation &op : *kernel.getBody()) {
      if (std::optional<Expr> expr = indexMapOf(&op))
        exprs.push_back(*expr);
      if (auto store = dyn_cast<StoreOp>(op))
        loopNests.push_back(store.getOffset().indices());
      else if (reduces(&op))
        loopNests.push_back(reducedIndices(&op));
    }
  }

  /// True if `outer` and `inner` appear only as `outer * extent + inner`.
  bool moveAsOne(unsigned outer, unsigned inner, const Expr &extent) const {
    Expr joined = Expr::index(outer) * extent + Expr::index(inner);
    return llvm::all_of(
               loopNests,
               [&](IndexSet nest) { return nest.contains(outer) == nest.contains(inner); }) &&
           llvm::all_of(exprs, [&](const Expr &expr) {
             return expr.withIndex(outer, 0).withIndex(inner, joined) == expr;
           });
  }

  Shape exprs;
  SmallVector<IndexSet> loopNests;
};

std::optional<Reindexing> joinTwoIndices(const IndexSpace &space, const IndexUses &uses) {
  for (unsigned inner : llvm::seq<unsigned>(space.extents.size()))
    for (unsigned outer : llvm::seq<unsigned>(space.extents.size())) {
      if (outer == inner || !uses.moveAsOne(outer, inner, space.extents[inner]))
        continue;
      return rebuild(space, [&](IndexSpace &into, unsigned index, const Expr &extent) {
        return index == outer ? 0
                              : into.add(index == inner ? extent * space.extents[outer] : extent);
      });
    }
  return std::nullopt;
}

/// A kernel that stores along the indices that it folds, as a norm does, takes one pass for each
/// fold only if they are one index. Plain loops would repeat the folds for every piece of a row. So
/// two of them are joined even if an operand, such as a scale for each channel, must then divide.
std::optional<Reindexing> joinRowIndices(KernelOp kernel) {
  auto folds = kernel.getBody()->getOps<FoldOp>();
  if (folds.empty() || (*folds.begin()).getOver().size() < 2)
    return std::nullopt;
  SmallVector<unsigned> columns = reducedIndices(*folds.begin()).list();
  IndexSet pair = IndexSet::of(columns[0]) | IndexSet::of(columns[1]);
  auto runsAlong = [&](IndexSet nest) { return nest.includes(pair); };
  if (llvm::none_of(kernel.getBody()->getOps<StoreOp>(),
                    [&](StoreOp store) { return runsAlong(store.getOffset().indices()); }) ||
      llvm::any_of(IndexUses(kernel).loopNests,
                   [&](IndexSet nest) { return !runsAlong(nest) && !(nest & pair).empty(); }))
    return std::nullopt;

  IndexSpace space(kernel.getExtents());
  const Expr &inner = space.extents[columns[1]];
  Expr joined;
  return rebuild(space, [&](IndexSpace &into, unsigned index, const Expr &extent) {
    if (index != columns[0])
      return index == columns[1] ? mod(joined, inner) : into.add(extent);
    joined = into.add(extent * inner);
    return floorDiv(joined, inner);
  });
}

/// Attention has one index for its keys and one for its queries, whatever its mask divides them by.
Shape worthSplittingFor(KernelOp kernel) {
  SmallVector<Operation *> mask;
  for (SoftmaxOp softmax : kernel.getOps<SoftmaxOp>())
    mask.append(KernelStructure(kernel).slice(softmax.getInput(),
                                              llvm::to_vector_of<Value>(kernel.getOps<DotOp>())));
  Shape exprs;
  for (Operation &op : *kernel.getBody())
    if (std::optional<Expr> expr = indexMapOf(&op); expr && !llvm::is_contained(mask, &op))
      exprs.push_back(*expr);
  return exprs;
}

} // namespace

void reindex(KernelOp kernel, const Reindexing &change) {
  for (Operation &op : *kernel.getBody())
    change.apply(&op);
  kernel.setExtentsAttr(ExprsAttr::get(kernel.getContext(), change.space.extents));
}

void splitDividedIndices(KernelOp kernel) {
  while (auto change =
             splitDividedIndex(IndexSpace(kernel.getExtents()), worthSplittingFor(kernel)))
    reindex(kernel, *change);
}

void normalizeIndices(KernelOp kernel) {
  splitDividedIndices(kernel);
  while (auto change = joinTwoIndices(IndexSpace(kernel.getExtents()), IndexUses(kernel)))
    reindex(kernel, *change);
  while (auto change = joinRowIndices(kernel))
    reindex(kernel, *change);
}

void splitRowIntoRuns(KernelOp kernel, int64_t shortestRun) {
  KernelStructure structure(kernel);
  std::optional<RowProgram> rows = RowProgram::match(structure);
  if (!rows)
    return;
  std::optional<Reindexing> change = splitDividedIndex(structure.space, IndexUses(kernel).exprs);
  if (!change)
    return;
  SmallVector<unsigned> halves = change->values[rows->column].indices().list();
  if (halves.size() == 2 && !provablyAtMost(change->space.extents[halves.back()], shortestRun - 1))
    reindex(kernel, *change);
}

} // namespace tw
