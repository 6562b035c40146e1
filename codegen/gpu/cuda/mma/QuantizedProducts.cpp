// Products with quantised weights on tensor cores. A group's warps form teams, each of which takes
// one piece of the depth. The warps of a team share the rows, and each has panels of its own.
//
//   start to copy the first steps of the weight, and wait for the launch before
//   for each step of the team's piece:
//     start to copy a later step, and wait for this one
//     decode each panel, and multiply it with the rows
//   add the teams' sums in order, and run the epilogue
//
// With few rows a team is a single warp, which never waits for another until the end.

#include "codegen/gpu/cuda/mma/QuantizedProducts.h"

#include "codegen/gpu/common/GpuGenerators.h"
#include "codegen/gpu/cuda/LaunchResources.h"
#include "codegen/gpu/cuda/Ptx.h"
#include "codegen/gpu/cuda/mma/MmaEpilogue.h"
#include "codegen/gpu/cuda/mma/StagedRows.h"
#include "codegen/gpu/cuda/mma/StagedWeight.h"

namespace tw::gpu {
namespace {

using ptx::warpThreads;
using Panel = StagedWeight::Panel;

constexpr int64_t panelColumns = DecodedProduct::panelColumns;
constexpr int64_t instructionRows = DecodedProduct::instructionRows;
constexpr int64_t slicesInStep = DecodedProduct::slicesInStep;
/// Of one `mma.sync`, in each thread.
constexpr int64_t sumsInInstruction = 4;
/// The next launch is let in this many steps before the end. Its first copies then keep the memory
/// busy while this launch finishes, and compete with none of this launch's. On an H100 that saves a
/// seventh of the time of a product with one row.
constexpr int64_t stepsOfOverlap = 3;
/// Up to this many rows, scaling the sums of each block is cheaper than scaling the weights.
constexpr int64_t mostRowsToScale = 16;
/// Two groups of this many threads can have 128 registers in each, which do for this many sums.
constexpr int64_t threadsBesideAnother = 256, sumsBesideAnother = 32;

/// What one group does for one block of a product.
class BlockGenerator {
public:
  BlockGenerator(ThreadGroup &group, const DecodedProduct &product, const Blocks &blocks,
                 GpuQuantizedScheduleAttr schedule, Ptr memory, Val number, int64_t firstBuffer)
      : group(group), frame(group.frame), e(group.e), product(product), blocks(blocks),
        schedule(schedule), height(schedule.getBlockM()), panels(schedule.getPanelsInWarp()),
        stages(schedule.getStages()), teamWarps(schedule.getWarps() / schedule.getTeams()),
        memory(memory), warp(ptx::uniform(narrow(group.thread) / warpThreads)),
        team(warp / teamWarps), block(blocks.locate(number)), matrix(block.point),
        steps(e.constant(product.steps(), DType::U32), team,
              e.constant(schedule.getTeams(), DType::U32)),
        weight(group, product, block.point, firstBuffer,
               narrow(block.column) / panelColumns + warp % teamWarps * panels, panels,
               schedule.getBlockN()),
        rows(group, product, blocks, block, frame.join(reducedIndices(product.dot)), height,
             {teamWarps * warpThreads, narrow(group.thread) % (teamWarps * warpThreads)}) {
    if (product.steps() % schedule.getTeams() == 0)
      steps.count = e.constant(product.steps() / schedule.getTeams(), DType::U32);
    for (int64_t panel = 0; panel < panels; ++panel)
      sums.emplace_back(height / 2, e.constant(0, DType::F32));
  }

  void emit() {
    fillFirstSlots();
    matrix.hoist(product.weight.parameters());
    if (schedule.getWgmma())
      runWithWgmma();
    else
      runWithMma();
    finish();
  }

private:
  /// The steps that are copied ahead of the one in use. `wgmma` may still read the one before it.
  int64_t lead() const { return stages - (schedule.getWgmma() ? 2 : 1); }

  Ptr rowsSlot(Val stage) const {
    return memory + (team * stages + stage) * product.bytesOfRows(height);
  }

  Ptr weightSlot(Val stage) const {
    return memory + (warp * stages + stage) * product.bytesOfPanels(panels) +
           schedule.getTeams() * stages * product.bytesOfRows(height);
  }

  void syncTeam() const {
    if (teamWarps == 1)
      ptx::syncWarp(e);
    else if (schedule.getTeams() == 1)
      e.barrier();
    else
      ptx::namedSync(e, team + 1, teamWarps * warpThreads);
  }

  void fillFirstSlots() const {
    for (int64_t done = 0; done < lead(); ++done)
      weight.copy(weightSlot(constantLike(warp, done)), steps.begin + done, done < steps.count);
    group.launch.startsEarly = e.target.overlapsLaunches();
    if (group.launch.startsEarly)
      ptx::execute(e, "griddepcontrol.wait;");
    if (group.prologue.shareRow)
      group.prologue.shareRow(group.size);
    e.loop(0, lead(), 1, [&](Val done) {
      rows.copy(rowsSlot(narrow(done)), steps.begin + narrow(done), narrow(done) < steps.count);
      rows.put(rowsSlot(narrow(done)), rows.fetch(steps.begin + narrow(done)));
      ptx::commitCopies(e);
    });
  }

  /// Calls `body` with each step's stage, and with a function that starts to copy a later step.
  void forEachStep(llvm::function_ref<void(Val, llvm::function_ref<void()>)> body) const {
    Var current(e.constant(0, DType::U32));
    Var spare(e.constant(lead(), DType::U32));
    e.loop(0, widen(steps.count), 1, [&](Val done) {
      if (group.launch.startsEarly)
        ptx::execute(e, "@$0 griddepcontrol.launch_dependents;",
                     {narrow(done) + stepsOfOverlap >= steps.count});
      Val isWanted = narrow(done) + lead() < steps.count;
      Val later = steps.begin + narrow(done) + lead();
      SmallVector<Val> fetched = rows.fetch(later);
      body(current.get(), [&] {
        weight.copy(weightSlot(spare.get()), later, isWanted);
        rows.copy(rowsSlot(spare.get()), later, isWanted);
        ptx::commitCopies(e);
      });
      rows.put(rowsSlot(spare.get()), fetched);
      for (const Var &stage : {current, spare})
        stage.set(select(eq(stage.get(), stages - 1), 0, stage.get() + 1));
    });
  }

  std::vector<Panel> loadPanels(Val stage) const {
    std::vector<Panel> loaded;
    loaded.reserve(panels);
    for (int64_t panel = 0; panel < panels; ++panel)
      loaded.emplace_back(weight, weightSlot(stage), panel, matrix);
    return loaded;
  }

  void runWithWgmma() const {
    for (const Registers &sum : sums)
      sum.set(ptx::pin(sum.get()));
    forEachStep([&](Val stage, llvm::function_ref<void()> copyLater) {
      ptx::awaitCopies(e, lead() - 1);
      ptx::fenceAsyncProxy(e);
      syncTeam();
      std::vector<Panel> loaded = loadPanels(stage);
      // Each slice is decoded while the tensor cores work on the one before it.
      for (int64_t slice = 0; slice < slicesInStep; ++slice) {
        auto decoded = llvm::map_to_vector(
            loaded, [&](Panel &panel) { return ptx::pin(panel.weights(slice)); });
        Val lines = ptx::advance(ptx::describe(rowsSlot(stage)), slice * ptx::depthBytes);
        ptx::wgmmaFence(e);
        for (auto [sum, registers] : llvm::zip_equal(sums, decoded))
          sum.set(ptx::wgmma(product.dtype, registers, lines, sum.get()));
        ptx::wgmmaCommit(e);
        ptx::wgmmaWait(e, 1);
      }
      // ptxas may branch around the copies. Between the slices, that would make it wait for each
      // `wgmma` as soon as it starts.
      copyLater();
    });
    ptx::wgmmaWait(e, 0);
    for (const Registers &sum : sums)
      sum.set(ptx::pin(sum.get()));
  }

  void runWithMma() const {
    // These rows stay in registers while the warp goes through its panels.
    int64_t bandRows = std::min(height, (product.isSplit ? 1 : 2) * instructionRows);
    int64_t bandSlices = height == bandRows && !product.isSplit ? slicesInStep : 2;
    forEachStep([&](Val stage, llvm::function_ref<void()> copyLater) {
      syncTeam();
      copyLater();
      ptx::awaitCopies(e, lead());
      syncTeam();
      std::vector<Panel> loaded = loadPanels(stage);
      for (int64_t slice = 0; slice < slicesInStep; slice += bandSlices)
        for (int64_t top = 0; top < height; top += bandRows) {
          SmallVector<SmallVector<StagedRows::Parts, 4>, 2> band;
          for (int64_t row = top; row < top + bandRows; row += instructionRows)
            band.push_back(rows.load(rowsSlot(stage), row, slice, bandSlices));
          for (auto [panel, sum] : llvm::zip_equal(loaded, sums))
            for (int64_t row = top; const auto &slices : band) {
              multiply(panel, slice, slices, sum, row / 2);
              row += instructionRows;
            }
        }
    });
  }

  /// Adds the product of a panel with eight rows, over `slices` from `firstSlice` on, to the sums
  /// from `firstSum` on.
  void multiply(Panel &panel, int64_t firstSlice, ArrayRef<StagedRows::Parts> slices,
                const Registers &sum, int64_t firstSum) const {
    auto total = llvm::map_to_vector(llvm::seq(sumsInInstruction),
                                     [&](int64_t number) { return sum[firstSum + number].get(); });
    bool scalesSums = product.isSplit || (product.isScaledInteger() && height <= mostRowsToScale);
    int64_t run = 1;
    if (scalesSums)
      run = product.weight.blockSize == product.weight.depth
                ? std::ssize(slices)
                : std::min(product.weight.blockSize / DecodedProduct::instructionDepth,
                           std::ssize(slices));
    for (int64_t first = 0; first < std::ssize(slices); first += run) {
      int64_t slice = firstSlice + first;
      if (!scalesSums) {
        total = ptx::mma(product.dtype, panel.weights(slice), slices[first].front(), total);
        continue;
      }
      SmallVector<Val> unscaled(sumsInInstruction, e.constant(0, DType::F32));
      for (size_t part = 0; part < slices.front().size(); ++part)
        for (int64_t next = 0; next < run; ++next)
          unscaled = ptx::mma(product.dtype, panel.integers(slice + next),
                              slices[first + next][part], unscaled);
      for (int64_t number = 0; number < sumsInInstruction; ++number)
        total[number] = mulAdd(unscaled[number], panel.scale(slice, number / 2), total[number]);
    }
    for (int64_t number = 0; number < sumsInInstruction; ++number)
      sum[firstSum + number].set(total[number]);
  }

  /// In shared memory, the sums are `[team][row][column]`.
  Ptr sumAt(Val number, Val row, Val column) const {
    int64_t width = DecodedProduct::paddedWidth(schedule.getBlockN());
    return memory.as(DType::F32) + ((number * height + row) * width + column);
  }

  // The tensor cores' rows are the product's columns, so this transposes their results.
  void shareSums() const {
    int64_t width = DecodedProduct::paddedWidth(schedule.getBlockN());
    Val lane = narrow(group.thread) % warpThreads;
    Ptr corner = sumAt(team, lane % 4 * 2, warp % teamWarps * panels * panelColumns + lane / 4);
    e.barrier();
    for (int64_t panel = 0; panel < panels; ++panel)
      for (int64_t number = 0; number < height / 2; ++number) {
        int64_t row = number / sumsInInstruction * instructionRows + number % 2;
        int64_t column = panel * panelColumns + number / 2 % 2 * panelColumns / 2;
        (corner + (row * width + column)).store(sums[panel][number].get());
      }
    e.barrier();
  }

  Val addTeams(Val row, Val column, int64_t lanes) const {
    Val total;
    for (int64_t number = 0; number < schedule.getTeams(); ++number) {
      Val piece = sumAt(constantLike(row, number), row, column)
                      .aligned(std::min(lanes * sizeOf(DType::F32), ptx::copyBytes))
                      .load(lanes);
      total = total ? total + piece : piece;
    }
    return total;
  }

  // A vector outside the product loads what the nearest one inside does, so no load needs a branch,
  // and the first loads are under way while the sums are shared.
  void finish() const {
    int64_t inThread = std::max<int64_t>(height * schedule.getBlockN() / group.size, 1);
    int64_t lanes = std::min({blocks.lanes(), inThread, ptx::copyBytes / 2});
    int64_t inRound = std::min(inThread / lanes, Epilogue::vectorsInRound);
    int64_t across = schedule.getBlockN() / lanes;
    Val rowsLeft = narrow(minimum(frame.evaluate(blocks.rows) - block.row, height));
    Val columnsLeft = narrow(frame.evaluate(blocks.columns) - block.column);
    auto runRound = [&](Val first) {
      SmallVector<std::tuple<Val, Val, Point>, 0> vectors;
      for (int64_t turn = 0; turn < inRound; ++turn) {
        Val number = narrow(first + group.thread) + turn * group.size;
        Val row = number / across;
        Val column = number % across * lanes;
        Point point =
            block.point.at(blocks.m, block.row + widen(minimum(row, rowsLeft - 1)))
                .along(product.n,
                       {block.column + widen(minimum(column, columnsLeft - lanes)), lanes});
        for (Operation *op : frame.structure.slice(product.part->values(), product.sum()))
          if (auto load = dyn_cast<LoadOp>(op))
            point.get(load);
        vectors.emplace_back(row, column, point);
      }
      e.when(eq(first, 0), [&] { shareSums(); });
      for (auto &[row, column, point] : vectors)
        e.when((row < rowsLeft) & (column < columnsLeft),
               [&] { storeResults(blocks, point, addTeams(row, column, lanes)); });
    };
    if (inRound * lanes == inThread)
      runRound(e.constant(0));
    else
      e.loop(0, widen(rowsLeft) * across, inRound * group.size, runRound);
  }

  ThreadGroup &group;
  Frame &frame;
  GpuEmitter &e;
  const DecodedProduct &product;
  const Blocks &blocks;
  GpuQuantizedScheduleAttr schedule;
  int64_t height, panels, stages, teamWarps;
  /// The slots of each team's rows, and then those of each warp's panels.
  Ptr memory;
  Val warp, team;
  Block block;
  /// It has the parameters that are the same for the whole matrix.
  Point matrix;
  StepRange steps;
  StagedWeight weight;
  StagedRows rows;
  /// For each panel.
  SmallVector<Registers, 4> sums;
};

Expr emitProducts(ThreadGroup &group, ArrayRef<DecodedProduct> products,
                  GpuQuantizedScheduleAttr schedule) {
  int64_t bytes = 0;
  for (const DecodedProduct &product : products)
    bytes = std::max(bytes, product.sharedBytes(schedule));
  Ptr memory = shareDynamic(group, DType::U8, bytes);
  // The parts of f32 rows take as many registers as the sums do.
  int64_t sums = schedule.getBlockM() / 2 * schedule.getPanelsInWarp();
  if (sums * (products.front().isSplit ? 2 : 1) <= sumsBesideAnother &&
      group.size <= threadsBesideAnother && 2 * bytes <= group.e.target.dynamicSharedBytes)
    fitGroups(group.e, 2);

  emit::TaskList tasks(group.frame);
  int64_t firstBuffer = 0;
  for (const DecodedProduct &product : products) {
    Blocks blocks(group.frame, product, schedule.getBlockM(), schedule.getBlockN());
    tasks.add(blocks.count(), [&](Val number) {
      BlockGenerator(group, product, blocks, schedule, memory, number, firstBuffer).emit();
    });
    firstBuffer += std::ssize(product.tiles);
  }
  if (countPlainResults(group.frame) != 0)
    group.e.when(group.frame.task() >= group.frame.evaluate(tasks.size()),
                 [&] { group.awaitEarlierLaunch(); });
  addPlainParts(group, tasks);
  return tasks.size();
}

/// The inputs that the kernel reads for nothing but the weights' packed tiles.
SmallVector<unsigned, 1> findUnreadInputs(const KernelStructure &structure,
                                          ArrayRef<DecodedProduct> products) {
  SmallVector<Value> roots;
  SmallVector<Value> dots;
  for (const Part &part : structure.parts)
    roots.append(part.values());
  llvm::DenseSet<Operation *> packed;
  for (const DecodedProduct &product : products) {
    roots.push_back(product.lhs);
    dots.push_back(product.sum());
    for (const DecodedProduct::Tiles &tiles : product.tiles)
      packed.insert(tiles.view.element.getDefiningOp());
  }
  for (Operation *op : structure.slice(roots, dots))
    packed.erase(op);
  SmallVector<unsigned, 1> unread;
  for (Value input : KernelOp(structure.kernel).getInputs())
    if (llvm::all_of(input.getUsers(), [&](Operation *user) { return packed.contains(user); }))
      unread.push_back(positionOf(input));
  return unread;
}

} // namespace

Generator quantizedGenerator(const KernelStructure &structure,
                             const SmallVector<DecodedProduct, 1> &products,
                             GpuQuantizedScheduleAttr schedule) {
  Generator generator{{schedule.getWarps() * warpThreads}, [=](ThreadGroup &group, int) {
                        return emitProducts(group, products, schedule);
                      }};
  for (const DecodedProduct &product : products)
    for (const DecodedProduct::Tiles &tiles : product.tiles)
      generator.packedInputs.push_back({tiles.view.input, packedLayoutOf(tiles)});
  generator.unreadInputs = findUnreadInputs(structure, products);
  return generator;
}

} // namespace tw::gpu
