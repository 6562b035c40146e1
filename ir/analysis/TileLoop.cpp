#include "ir/analysis/TileLoop.h"

#include "ir/analysis/Prologues.h"
#include "ir/dialect/Schedules.h"

namespace tw {
namespace {

/// The least and the greatest value of an offset, if they are constants.
std::optional<std::pair<int64_t, int64_t>> limitsOf(const IndexSpace &space, const Expr &offset) {
  std::optional<IndexSpace::Bounds> range = space.rangeOf(offset);
  if (!range || !range->low.asConstant() || !range->high.asConstant())
    return std::nullopt;
  return std::pair(range->low.constantTerm(), range->high.constantTerm());
}

/// True if the kernel is one stage that cannot fail, and its generator takes any number of rows.
bool runsInTiles(const KernelStructure &structure) {
  KernelOp kernel = structure.kernel;
  mlir::Attribute schedule = kernel.getScheduleAttr();
  if (!schedule || !kernel.getFallibleOps().empty() || !kernel.getOps<ApplyOp>().empty() ||
      llvm::any_of(kernel.getOps<StoreOp>(), [](StoreOp store) { return !!store.getRange(); }))
    return false;
  if (auto product = dyn_cast<ProductScheduleAttr>(schedule))
    return product.getPrepacked();
  if (std::optional<RowProgram> rows = RowProgram::match(structure);
      rows && isa<RowsScheduleAttr>(schedule))
    return !rows->isPlainReduction();
  return isa<WindowScheduleAttr>(schedule);
}

/// The indices that may be cut into tiles: they are never reduced, and pick no weights.
IndexSet freeIndicesOf(const KernelStructure &structure) {
  IndexSet free = IndexSet::ofAll(llvm::seq(structure.space.extents.size()));
  for (Operation &op : *KernelOp(structure.kernel).getBody())
    free = free - reducedIndices(&op);
  for (const Product &product : Product::match(structure).value_or(SmallVector<Product, 1>()))
    free = free - structure.indicesOf(product.rhs);
  return free;
}

class MemberMatcher {
public:
  MemberMatcher(TileLoop &loop, LaunchOp launch, KernelOp kernel)
      : loop(loop), structure(kernel), space(structure.space), member{launch, kernel} {}

  bool add() {
    if (member.launch.getParameters() || member.launch.getTarget() || !runsInTiles(structure) ||
        !findRows() || !llvm::all_of(member.kernel.getOps<StoreOp>(), [&](StoreOp store) {
          return addStore(store);
        }))
      return false;
    for (auto [tensor, buffer] : llvm::zip(member.launch.getInputs(), member.kernel.getInputs()))
      for (TileLoop::Member &earlier : loop.members)
        if (Value result = stripReshapes(tensor);
            result.getDefiningOp() == earlier.launch && !addInput(earlier, result, buffer))
          return false;
    if (!loop.members.empty() && (!reach || (loop.hasImages && !loop.members.back().handed)))
      return false;
    member.reach = reach.value_or(TileLoop::Reach());
    loop.members.push_back(member);
    return true;
  }

private:
  bool findRows() {
    size_t outerAxes = 0;
    for (Value result : member.launch.getOutputs()) {
      ArrayRef<Expr> shape = shapeOf(result);
      if (shape.size() < (loop.hasImages ? 3 : 2))
        return false;
      outerAxes = loop.hasImages ? 2 : shape.size() - 1;
      Expr rows = loop.hasImages ? shape[1] : product(shape.drop_back());
      if (result == member.launch.getResult(0))
        member.rows = rows;
      if (rows != member.rows || (loop.hasImages && shape[0] != loop.images) ||
          product(shape.drop_front(outerAxes)).asConstant().value_or(0) == 0)
        return false;
    }
    // The rows around a tile are computed by two threads, which must not both store them.
    return loop.hasImages ? member.launch.getNumResults() == 1 && member.rows.asConstant()
                          : loop.members.empty() || member.rows == loop.members.back().rows;
  }

  bool addStore(StoreOp store) {
    int64_t pitch = loop.pitchOf(
        member.launch.getResult(positionOf(store.getBuffer()) - member.kernel.getNumInputs()));
    Expr offset = store.getOffset();
    std::optional<unsigned> outermost;
    int64_t stride = 0;
    bool hasImageIndex = false;
    for (unsigned index : offset.indices().list()) {
      int64_t step = offset.strideOf(index).value_or(0).asConstant().value_or(0);
      if (step <= 0)
        return false;
      if (loop.images != 1 && space.extents[index] == loop.images && member.rows * pitch == step) {
        if (member.imageIndex.value_or(index) != index || !freeIndicesOf(structure).contains(index))
          return false;
        member.imageIndex = index;
        hasImageIndex = true;
        offset = offset.withIndex(index, 0);
      } else if (step > stride) {
        outermost = index;
        stride = step;
      }
    }
    bool spansImages = loop.images != 1 && !hasImageIndex;
    if (auto all = limitsOf(space, offset); all && all->first / pitch == all->second / pitch) {
      member.bands.push_back({std::nullopt, store, all->first / pitch, 1});
      return loop.hasImages && !spansImages && structure.indicesOf(store.getValue()).empty();
    }
    if (!outermost || pitch % stride != 0 || !freeIndicesOf(structure).contains(*outermost))
      return false;
    auto inner = limitsOf(space, offset.withIndex(*outermost, 0));
    std::optional<Expr> rows = exactDiv(space.extents[*outermost], pitch / stride);
    if (!inner || !rows || inner->second - inner->first / pitch * pitch >= stride ||
        ((spansImages || !loop.hasImages) && *rows != loop.images * member.rows))
      return false;
    TileLoop::Band band{
        outermost,      store,      inner->first / pitch, spansImages ? member.rows : *rows,
        pitch / stride, spansImages};
    auto *known = llvm::find_if(
        member.bands, [&](const TileLoop::Band &other) { return other.index == outermost; });
    if (known == member.bands.end())
      known = &member.bands.emplace_back(band);
    return known->firstRow == band.firstRow && known->stepsInRow == band.stepsInRow &&
           known->spansImages == band.spansImages;
  }

  std::optional<TileLoop::Reach> reachOf(LoadOp load, const Expr &rows, int64_t pitch) const {
    Expr offset = load.getOffset();
    const auto *band = llvm::find_if(member.bands, [&](const TileLoop::Band &each) {
      return each.index && offset.indices().contains(*each.index);
    });
    if (band == member.bands.end())
      return std::nullopt;
    if (member.imageIndex) {
      if (offset.strideOf(*member.imageIndex) != rows * pitch)
        return std::nullopt;
      offset = offset.withIndex(*member.imageIndex, 0);
    }
    unsigned index = band->index.value_or(0);
    int64_t step = offset.strideOf(index).value_or(0).asConstant().value_or(0);
    int64_t stride = step * band->stepsInRow / pitch;
    auto inner = limitsOf(space, offset.withIndex(index, 0));
    if (!inner || stride <= 0 || stride * pitch != step * band->stepsInRow ||
        (band->spansImages && stride * member.rows != rows))
      return std::nullopt;
    int64_t last = (inner->second + step * (band->stepsInRow - 1)) / pitch;
    // Nothing may be read from another image.
    if (inner->first < 0 || !provablyAtMost((band->rows - 1) * stride + last + 1, rows))
      return std::nullopt;
    return TileLoop::Reach{static_cast<size_t>(band - member.bands.begin()), stride,
                           inner->first / pitch, last};
  }

  bool addInput(TileLoop::Member &earlier, Value result, Value buffer) {
    bool isLatest = &earlier == &loop.members.back();
    for (Operation *user : buffer.getUsers()) {
      auto load = dyn_cast<LoadOp>(user);
      auto found = load ? reachOf(load, earlier.rows, loop.pitchOf(result)) : std::nullopt;
      if (!found || (loop.hasImages ? !isLatest || reach.value_or(*found) != *found
                                    : *found != TileLoop::Reach{found->band}))
        return false;
      if (isLatest)
        reach = found;
    }
    if (isLatest && onlyUserOf(result) == member.launch)
      earlier.handed = result;
    return true;
  }

  TileLoop &loop;
  KernelStructure structure;
  const IndexSpace &space;
  TileLoop::Member member;
  std::optional<TileLoop::Reach> reach;
};

} // namespace

std::optional<TileLoop> TileLoop::match(ArrayRef<LaunchOp> launches, mlir::SymbolTable &kernels) {
  ArrayRef<Expr> shape = shapeOf(LaunchOp(launches.back()).getResult(0));
  for (bool hasImages : {false, true}) {
    TileLoop loop{hasImages, hasImages && !shape.empty() ? shape.front() : 1};
    if (llvm::all_of(launches, [&](LaunchOp launch) {
          return MemberMatcher(loop, launch, kernels.lookup<KernelOp>(launch.getKernel())).add();
        }))
      return loop;
  }
  return std::nullopt;
}

int64_t TileLoop::pitchOf(Value result) const {
  ArrayRef<Expr> shape = shapeOf(result);
  return product(hasImages ? shape.drop_front(2) : shape.take_back()).constantTerm();
}

SmallVector<int64_t> TileLoop::rowsFor(int64_t tile) const {
  SmallVector<int64_t> rows(members.size(), tile);
  for (size_t number = members.size() - 1; number > 0; --number) {
    const Reach &reach = members[number].reach;
    rows[number - 1] = (rows[number] - 1) * reach.stride + reach.last - reach.first + 1;
  }
  return rows;
}

} // namespace tw
