// Chooses the kind of schedule for a GPU, and has the formulas for plain loops and windows.

#include "passes/tiling/GpuSubject.h"

namespace tw::tiling {

int64_t GpuSubject::widestLanes() const {
  auto elementOf = [](Value buffer) { return cast<BufferType>(buffer.getType()).getDtype(); };
  int64_t widest = 1;
  for (Value buffer : KernelOp(structure.kernel).getOutputs())
    widest = std::max(widest, sizeOf(elementOf(buffer)));
  bool hasHalves = llvm::any_of(KernelOp(structure.kernel).getBody()->getArguments(),
                                [&](Value buffer) { return isHalf(elementOf(buffer)); });
  return std::min(hasHalves ? 2 * usualLanes : usualLanes, target.vectorBytes / widest);
}

int64_t GpuSubject::lanesAlong(unsigned index, int64_t lanes) const {
  while (!exactDiv(structure.space.extents[index], lanes))
    lanes /= 2;
  return lanes;
}

static mlir::Attribute forLoops(const GpuSubject &subject) {
  const KernelStructure &structure = subject.structure;
  auto storesByte = [](StoreOp store) { return isByte(dtypeOf(store.getValue())); };
  int64_t lanes = llvm::all_of(KernelOp(structure.kernel).getOps<StoreOp>(), storesByte)
                      ? 2 * usualLanes
                      : subject.widestLanes();
  // A thread that reduces has work enough, and such kernels are short of threads.
  if (!llvm::all_of(structure.parts, [&](const Part &part) { return structure.isPlain(part); }))
    lanes = 1;
  return GpuLoopsScheduleAttr::get(subject.context(), lanes, subject.threads());
}

/// Windows in a tile share their loads, and the casts and the weights that follow them.
static mlir::Attribute forWindow(const GpuSubject &subject, const Window &window) {
  const KernelStructure &structure = subject.structure;
  int64_t lanes = subject.lanesAlong(window.column);
  auto withTile = [&](int64_t tile) {
    return GpuWindowScheduleAttr::get(subject.context(),
                                      tile > 2 ? lanes : std::min(lanes, usualLanes), tile,
                                      subject.threads(usualThreads / 2));
  };
  if (!window.across)
    return withTile(1);
  auto overlapsNext = [&](Operation *op) {
    auto load = dyn_cast<LoadOp>(op);
    std::optional<Expr> step = load ? load.getOffset().strideOf(*window.across) : std::nullopt;
    std::optional<Expr> tap =
        load ? load.getOffset().strideOf(FoldOp(window.fold).getOver().back()) : std::nullopt;
    return step && tap && *step != 0 && (step == tap || *step == 2 * *tap);
  };
  if (llvm::none_of(structure.slice(FoldOp(window.fold).getInput()), overlapsNext))
    return withTile(2);
  // The widest tile among those that repeat the fewest windows at the end of a row.
  int64_t tile = 4;
  if (std::optional<int64_t> width = structure.space.extents[*window.across].asConstant())
    tile = std::clamp<int64_t>(*width, 1, std::ranges::min({8, 7, 6, 5, 4}, {}, [&](int each) {
      return alignUp(*width, each);
    }));
  return chooseBySize(structure, window.part->indices, enoughThreads * lanes * tile / 4,
                      {withTile(2), withTile(tile)});
}

/// A large window is better shared among threads, if those can read it in runs.
static bool isWideRow(const KernelStructure &structure, const RowProgram &rows, Value input) {
  constexpr int64_t fewestTaps = 64;
  return provablyAtMost(fewestTaps,
                        structure.space.volume(rows.runs | IndexSet::of(rows.column))) &&
         llvm::none_of(rows.rows.list(),
                       [&](unsigned index) { return structure.contiguityOf(input, index) > 0; });
}

mlir::Attribute scheduleForGpu(const Subject &plain, const GpuTarget &gpu) {
  GpuSubject subject{plain, gpu};
  const KernelStructure &structure = subject.structure;
  if (std::optional<Walk> walk = Walk::match(structure))
    return scheduleGpuWalk(subject, *walk);
  if (!subject.enabled.has(Optimization::Tile))
    return forLoops(subject);
  for (auto *schedule : {scheduleGpuAttention, scheduleGpuProducts})
    if (mlir::Attribute chosen = schedule(subject))
      return chosen;
  std::optional<RowProgram> rows = RowProgram::match(structure);
  Value input = rows ? rows->sweeps.front().roots().front() : nullptr;
  if (std::optional<Window> window = Window::match(structure);
      window && window->isSmall(structure) && !(rows && isWideRow(structure, *rows, input)))
    return forWindow(subject, *window);
  return rows ? scheduleGpuRows(subject, *rows, input) : forLoops(subject);
}

/// Unless it is 0, `64 * batch` is at least 64.
static int64_t leastOf(const Expr &extent) {
  if (!extent.isNonNegative() || (extent.constantTerm() == 0 && extent.terms().size() != 1))
    return extent == 0 ? 0 : 1;
  return extent.constantTerm() > 0 ? extent.constantTerm() : extent.terms().front().coefficient;
}

int64_t leastVolume(const KernelStructure &structure, IndexSet indices) {
  int64_t least = 1;
  for (unsigned index : indices.list())
    least *= leastOf(structure.space.extents[index]);
  return least;
}

mlir::Attribute chooseBySize(const KernelStructure &structure, IndexSet over,
                             ArrayRef<int64_t> limits, ArrayRef<mlir::Attribute> schedules) {
  size_t tooSmall = llvm::lower_bound(limits, leastVolume(structure, over)) - limits.begin();
  limits = limits.drop_front(tooSmall);
  SmallVector<mlir::Attribute> kept(schedules.drop_front(tooSmall));
  if (structure.space.volume(over).asConstant()) {
    kept.erase(kept.begin() + 1, kept.begin() + 1 + limits.size());
    limits = {};
  }
  if (llvm::all_equal(kept))
    return kept.front();
  mlir::Builder builder(kept.front().getContext());
  return GpuChoiceScheduleAttr::get(
      builder.getContext(), builder.getDenseI64ArrayAttr(llvm::to_vector_of<int64_t>(over.list())),
      builder.getDenseI64ArrayAttr(limits), builder.getArrayAttr(kept));
}

} // namespace tw::tiling
