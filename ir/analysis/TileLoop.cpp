#include "ir/analysis/TileLoop.h"

#include "ir/analysis/Prologues.h"
#include "ir/dialect/Schedules.h"
#include "ir/dialect/Symbols.h"

namespace tw {
namespace {

/// Rows are found by trying a size at which nothing coincides, and each call checks the guess.
int64_t sampled(const Expr &expr) {
  constexpr int64_t oddSize = 1009;
  return valueAtSize(expr, oddSize);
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
  return isa<WindowScheduleAttr>(schedule) ||
         (isa<LoopsScheduleAttr>(schedule) &&
          llvm::none_of(llvm::make_pointer_range(*kernel.getBody()), reduces));
}

/// The indices that may be cut into tiles: they are never reduced, and pick no weights.
IndexSet freeIndicesOf(const KernelStructure &structure) {
  IndexSet free = IndexSet::ofAll(llvm::seq(structure.space.extents.size()));
  for (Operation &op : *KernelOp(structure.kernel).getBody())
    free = free - reducedIndices(&op);
  for (const Product &product : Product::match(structure, true).value_or(SmallVector<Product, 1>()))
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
    for (Value result : member.launch.getOutputs()) {
      ArrayRef<Expr> shape = shapeOf(result);
      if (shape.size() < (loop.hasImages ? 3 : 2))
        return false;
      Expr rows = loop.hasImages ? shape[1] : product(shape.drop_back());
      if (result == member.launch.getResult(0))
        member.rows = rows;
      if (rows != member.rows || (loop.hasImages && shape[0] != loop.images) ||
          sampled(loop.pitchOf(result)) <= 0)
        return false;
    }
    // The rows around a tile are computed by two threads, which must not both store them.
    return loop.hasImages ? member.launch.getNumResults() == 1
                          : loop.members.empty() || member.rows == loop.members.back().rows;
  }

  /// False if `low <= high` fails at the sampled size. Other sizes are left to the call.
  bool require(const Expr &low, const Expr &high) const {
    if (!provablyAtMost(low, high))
      loop.obstacle += max(low - high, 0);
    return sampled(low) <= sampled(high);
  }

  /// The row of the member's result that `offset` lies in, counted from the nearer end.
  Expr rowAt(const Expr &offset, const Expr &pitch) const {
    int64_t row = sampled(offset) / sampled(pitch);
    int64_t rows = sampled(member.rows);
    return 2 * row < rows ? row : member.rows - (rows - row);
  }

  bool addStore(StoreOp store) {
    Expr pitch = loop.pitchOf(
        member.launch.getResult(positionOf(store.getBuffer()) - member.kernel.getNumInputs()));
    Expr offset = store.getOffset();
    std::optional<unsigned> outermost;
    Expr stride = 0;
    bool spansImages = loop.images != 1;
    for (unsigned index : offset.indices().list()) {
      Expr step = offset.strideOf(index).value_or(0);
      if (!step.indices().empty() || sampled(step) <= 0)
        return false;
      if (spansImages && space.extents[index] == loop.images && member.rows * pitch == step) {
        if (member.imageIndex.value_or(index) != index || !free.contains(index))
          return false;
        member.imageIndex = index;
        spansImages = false;
        offset = offset.withIndex(index, 0);
      } else if (sampled(step) > sampled(stride)) {
        outermost = index;
        stride = step;
      }
    }
    std::optional<IndexSpace::Bounds> all = space.rangeOf(offset);
    if (!all)
      return false;
    Expr firstRow = rowAt(all->low, pitch);
    Expr start = firstRow * pitch;
    if (!require(start, all->low))
      return false;
    if (sampled(all->high) < sampled(start + pitch)) {
      member.bands.push_back({std::nullopt, store, firstRow, 1});
      return loop.hasImages && !spansImages && structure.indicesOf(store.getValue()).empty() &&
             require(all->high + 1, start + pitch);
    }
    if (!outermost || !free.contains(*outermost))
      return false;
    const Expr &extent = space.extents[*outermost];
    std::optional<Expr> steps = stride == pitch ? Expr(1) : exactDiv(pitch, stride);
    // An index that is finer than the rows, or that spans the images, runs through all rows.
    bool isWhole = steps != 1 || spansImages || !loop.hasImages;
    if (!steps || !require(all->high + 1, start + extent * stride) ||
        (isWhole &&
         (firstRow != 0 || extent != (spansImages ? loop.images : 1) * member.rows * *steps)))
      return false;
    TileLoop::Band band{outermost, store,      firstRow, isWhole ? member.rows : extent,
                        *steps,    spansImages};
    auto *known = llvm::find_if(
        member.bands, [&](const TileLoop::Band &other) { return other.index == outermost; });
    if (known == member.bands.end())
      known = &member.bands.emplace_back(band);
    return known->firstRow == band.firstRow && known->stepsInRow == band.stepsInRow &&
           known->spansImages == band.spansImages;
  }

  std::optional<TileLoop::Reach> reachOf(LoadOp load, const Expr &rows, const Expr &pitch) const {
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
    Expr step = offset.strideOf(index).value_or(0);
    std::optional<IndexSpace::Bounds> inner = space.rangeOf(offset.withIndex(index, 0));
    if (!inner || !step.indices().empty())
      return std::nullopt;
    Expr high = inner->high + step * (band->stepsInRow - 1);
    auto inRows = [&](const Expr &elements) { return sampled(elements) / sampled(pitch); };
    TileLoop::Reach found{static_cast<size_t>(band - member.bands.begin()),
                          inRows(step * band->stepsInRow), inRows(inner->low), inRows(high)};
    // The last condition keeps it from reading another image.
    bool holds = found.stride > 0 && found.stride * pitch == step * band->stepsInRow &&
                 (!band->spansImages || found.stride * member.rows == rows) && found.first >= 0 &&
                 require(found.first * pitch, inner->low) &&
                 require(high + 1, (found.last + 1) * pitch) &&
                 require((band->rows - 1) * found.stride + found.last + 1, rows);
    return holds ? std::optional(found) : std::nullopt;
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
  IndexSet free = freeIndicesOf(structure);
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

Expr TileLoop::pitchOf(Value result) const {
  ArrayRef<Expr> shape = shapeOf(result);
  return product(hasImages ? shape.drop_front(2) : shape.take_back());
}

Expr TileLoop::pays(size_t count, int64_t cacheBytes) const {
  // Tiles are the tasks, and a tile of plain rows has dozens of them.
  int64_t fewestRows = hasImages ? 14 : 512;
  Expr bytes = 0;
  for (const Member &member : ArrayRef(members).take_front(count))
    for (Value result : LaunchOp(member.launch).getOutputs())
      bytes += member.rows * rowBytesOf(result);
  return 1 - min(max(cacheBytes / 4 - bytes, 0) + max(fewestRows - members.back().rows, 0), 1);
}

Shape TileLoop::rowsFor(const Expr &tile) const {
  Shape rows(members.size(), tile);
  for (size_t number = members.size() - 1; number > 0; --number) {
    const Reach &reach = members[number].reach;
    rows[number - 1] = (rows[number] - 1) * reach.stride + reach.last - reach.first + 1;
  }
  return rows;
}

} // namespace tw
