// Products on Hopper. Groups stay on their multiprocessors and take one block after another.
//
//   one producer thread                      each consumer warpgroup
//   for each block, for each step:           for each block:
//     wait until the next slot is empty        for each step:
//     start TMA's copies into it                 wait until the next slot is full
//                                                start its wgmmas, and free the slot before it
//                                              run the epilogue
//
// The producer runs ahead into the next block during the epilogue. A convolution's windows are
// never stored: TMA walks through the pixels itself. SplitOperands.h has the steps for f32.

#include "codegen/gpu/common/GpuGenerators.h"
#include "codegen/gpu/cuda/mma/MmaEpilogue.h"
#include "codegen/gpu/cuda/mma/Products.h"
#include "codegen/gpu/cuda/mma/SplitOperands.h"
#include "runtime/core/Executable.h"

#include <variant>

namespace tw::gpu {
namespace {

using ptx::warpsInWarpgroup;
using ptx::warpThreads;

/// One copy brings a panel: 64 rows or columns of an operand, one step deep.
constexpr int64_t panelSide = 64;
constexpr int64_t panelBytes = panelSide * MmaProduct::stepBytes;
/// The producer's warpgroup gives up all but these. Three warpgroups start with 168 registers in
/// each thread, and two groups of two start with 128, which leaves the consumers so many.
constexpr int64_t producerRegisters = 56, registersOfTwoConsumers = 224,
                  registersOfOneConsumer = 200;
/// The shared memory of a multiprocessor exceeds a group's limit by what each group costs besides.
constexpr int64_t groupOverheadBytes = 1024;
/// The steps of its weights that a small product asks for before the earlier launch has ended.
constexpr int64_t earlySteps = 24;

/// An operand of one product, and its tensor map.
class Feed {
public:
  Feed(ThreadGroup &group, const MmaProduct &product, const MmaOperand &operand)
      : view(operand.tmaView.value_or(StridedView())), hasPixels(operand.own.size() > 1) {
    if (!operand.isAlongDepth || (product.isSplit && &operand == &product.right))
      lines = width = product.stepDepth();
    // TMA is slow to fill in zeros, and a row that is not there may as well hold anything.
    if (operand.isAlongDepth && !hasPixels)
      lines = min(view.axes[1].extent, width);
    // TMA would round f32 to tf32.
    if (product.isSplit)
      view.dtype = DType::U32;
    Shape box(view.axes.size(), 1);
    box[0] = product.stepDepth();
    box[1] = lines;
    map = addTensorMap(group, {view, box, hasPixels ? panelSide : 0});
  }

  /// `corner` binds all of the operand's indices.
  void load(Ptr to, const Point &corner, const ptx::Barrier &full, Val policy = {}) const {
    SmallVector<Val> coordinates = coordinatesOf(corner);
    Val tap =
        hasPixels ? std::exchange(coordinates[rt::TensorMap::tapAxis], corner.scalar(0)) : Val();
    ptx::loadBox(to, map, coordinates, full, tap, policy);
  }

  SmallVector<Val> coordinatesOf(const Point &corner) const {
    return llvm::map_to_vector(view.axes, [&](const StridedView::Axis &axis) {
      return corner.scalar(axis.extent == 1 ? 0 : Expr::index(axis.index));
    });
  }

  StridedView view;
  Ptr map;
  /// The rows or columns that one copy brings, and the lines that it fills.
  int64_t width = panelSide;
  Expr lines = panelSide;

private:
  bool hasPixels;
};

struct Job {
  Blocks blocks;
  /// Absent if a prologue leaves the only row in shared memory.
  std::optional<Feed> left;
  std::variant<Feed, SplitWeight> right;
  /// Each run along the depth starts a new step, and TMA fills its last one with zeros.
  Expr stepsInRun, steps;
};

class WgmmaGenerator {
public:
  WgmmaGenerator(ThreadGroup &group, ArrayRef<MmaProduct> products, GpuWgmmaScheduleAttr schedule)
      : group(group), frame(group.frame), e(group.e), schedule(schedule),
        blockM(schedule.getBlockM()), blockN(schedule.getBlockN()),
        consumerWarps(schedule.getWarpgroups() * warpsInWarpgroup),
        leftBytes(group.prologue.shareRow ? 0 : blockM * MmaProduct::stepBytes),
        slotBytes(MmaProduct::slotBytes(0, blockN, schedule.getPrepacked()) + leftBytes),
        stages(countStages()), slots(shareDynamic(group, DType::U8, stages * slotBytes)),
        patches(shareDynamic(group, products.front().sumType(),
                             consumerWarps * Epilogue::patchElements)),
        ring(group, slots, stages, slotBytes) {
    if (products.front().isSplit)
      split.emplace(group, ring, blockM, blockN, schedule.getPrepacked());
    for (const MmaProduct &product : products) {
      Expr stepsInRun = ceilDiv(frame.extent(product.k), product.stepDepth());
      auto right = [&]() -> decltype(Job::right) {
        if (schedule.getPrepacked())
          return SplitWeight(frame, product, std::ssize(jobs));
        return Feed(group, product, product.right);
      };
      jobs.push_back(
          {Blocks(frame, product, blockM, blockN),
           leftBytes > 0 ? std::optional(Feed(group, product, product.left)) : std::nullopt,
           right(), stepsInRun, frame.structure.space.volume(product.taps) * stepsInRun});
      blockCount += jobs.back().blocks.count();
    }
    pieces = countPieces(blockCount, jobs.front().steps * products.front().stepCost(), e.target,
                         schedule.getSplits());
  }

  Expr emit() {
    describeLaunch();
    clusterSize = narrow(frame.evaluate(pieces));
    piece = pieces == 1 ? e.constant(0) : ptx::clusterRank(e);
    firstBlock = widen(narrow(frame.task()) / clusterSize);
    blockStride = widen(narrow(groupCount(e)) / clusterSize);
    warp = ptx::uniform(group.thread / warpThreads);

    e.when(eq(group.thread, consumerWarps * warpThreads), [&] {
      for (const Job &job : jobs) {
        if (job.left)
          ptx::prefetchMap(job.left->map);
        if (const Feed *right = std::get_if<Feed>(&job.right))
          ptx::prefetchMap(right->map);
      }
      ring.init(consumerWarps + (hasSplitters() ? SplitOperands::splitterWarps : 0));
      if (split)
        split->init(consumerWarps);
      ptx::publishBarriers(e);
    });
    e.barrier();
    e.when(warp >= consumerWarps, [&] { produce(); }, [&] { consume(); });
    return max(blockCount, min(countPlainResults(frame), 1)) * pieces;
  }

private:
  /// Slots without rows are smaller, so more fit in what the schedule's would take.
  int64_t countStages() const {
    constexpr int64_t bytesOfCombining = 2048;
    if (leftBytes > 0)
      return schedule.getStages();
    int64_t bytes = schedule.getStages() * MmaProduct::slotBytes(blockM, blockN, false);
    return std::max<int64_t>((bytes - group.sharedBytes() - bytesOfCombining) / slotBytes, 2);
  }

  /// The groups that run at once on a multiprocessor.
  int64_t countGroups() const {
    int64_t bytesOfTwo = 2 * (group.launch.sharedBytes + group.sharedBytes()) + groupOverheadBytes;
    return schedule.getWarpgroups() == 1 && bytesOfTwo <= e.target.dynamicSharedBytes ? 2 : 1;
  }

  /// True of a small product whose weights come from memory, and are not needed again soon.
  bool streams() const {
    return e.streamsWeights && schedule.getConstantRhs() && schedule.getSplits() > 1;
  }

  /// True if those weights would push one another out of the L2 cache, were they asked for early.
  bool isLong(const Job &job) const {
    constexpr int64_t fewestBytes = int64_t{16} << 20;
    return streams() &&
           provablyAtMost(fewestBytes, job.blocks.columns * job.steps * MmaProduct::stepBytes);
  }

  bool hasSplitters() const { return split && !schedule.getPrepacked(); }

  bool sharesRegisters() const {
    return schedule.getWarpgroups() > 1 || (hasSplitters() && countGroups() > 1);
  }

  void describeLaunch() {
    KernelPlan::Stage &launch = group.launch;
    fitGroups(e, countGroups());
    launch.clusterSize = pieces;
    // The groups that share a block meet at barriers, which a producer with more to do would hold
    // up. So they take one block each.
    if (pieces == 1)
      launch.groupsPerUnit = countGroups();
    for (const Job &job : jobs)
      if (const Feed *right = std::get_if<Feed>(&job.right); right && schedule.getConstantRhs())
        launch.earlyInputs.push_back(right->view.buffer);
  }

  using Visit = llvm::function_ref<void(const Job &, const Block &, const StepRange &)>;

  /// The group's share of the block with this number among those of all products, if there is one.
  void visitBlock(Val number, Visit visit) {
    emit::TaskList list(frame, number);
    for (const Job &job : jobs)
      list.add(job.blocks.count(), [&](Val own) {
        StepRange steps(narrow(frame.evaluate(job.steps)), narrow(piece), clusterSize);
        visit(job, job.blocks.locate(own), steps);
      });
  }

  void visitBlocks(Visit visit) {
    e.loop(firstBlock, frame.evaluate(blockCount), blockStride,
           [&](Val number) { visitBlock(number, visit); });
  }

  Point atStep(const Job &job, const Point &point, Val step) const {
    const MmaProduct &product = job.blocks.product;
    Val stepsInRun = narrow(frame.evaluate(job.stepsInRun));
    Val run = product.taps.empty() ? constantLike(step, 0) : step / stepsInRun;
    Val depth = (step - run * stepsInRun) * product.stepDepth();
    return point.at(product.taps, widen(run)).at(product.k, widen(depth));
  }

  /// A panel of rows that would run past the last moves back to end there, which spares TMA the
  /// zeros. Only one that lies across the lines stays, since those must start on 16 bytes.
  Val startOfPanel(const Job &job, Val row) const {
    if (!job.blocks.product.left.isAlongDepth)
      return row;
    return minimum(row, frame.evaluate(max(job.blocks.rows - panelSide, 0)));
  }

  /// The corners of the right operand's panels in one step.
  SmallVector<Point, 0> rightPanels(const Job &job, const Block &block, Val step) const {
    SmallVector<Point, 0> panels;
    for (int64_t column = 0; column < blockN; column += std::get<Feed>(job.right).width)
      panels.push_back(
          atStep(job, block.point, step).at(job.blocks.product.n, block.column + column));
    return panels;
  }

  void loadRight(const Job &job, const Block &block, Val step, const Ring::Slot &slot) const {
    Expr lines = job.left ? blockM / panelSide * job.left->lines : 0;
    Ptr first = slot.memory + leftBytes;
    if (const auto *weight = std::get_if<SplitWeight>(&job.right)) {
      slot.full.expect(frame.evaluate(lines * MmaProduct::stepBytes) +
                       weight->countBytes(block.column, blockN));
      return weight->load(first, step, block.column, blockN, slot.full);
    }
    const Feed &right = std::get<Feed>(job.right);
    lines += blockN / right.width * right.lines;
    slot.full.expect(frame.evaluate(lines * MmaProduct::stepBytes));
    for (auto [panel, corner] : llvm::enumerate(rightPanels(job, block, step)))
      right.load(first + panel * right.width * MmaProduct::stepBytes, corner, slot.full,
                 streams() ? ptx::evictFirst(e) : Val());
  }

  /// Fills the ring with weights, and has the next ones come as far as the L2 cache. It returns the
  /// number of slots.
  Val loadEarly(const Job &job, const Block &block, const StepRange &steps) const {
    Val loaded = minimum(steps.count, stages);
    e.loop(0, widen(loaded), 1, [&](Val done) {
      loadRight(job, block, steps.begin + narrow(done), ring.at(narrow(done)));
    });
    // A large product would only ask for the same weights many times over.
    if (const Feed *right = std::get_if<Feed>(&job.right);
        right && schedule.getSplits() > 1 && !isLong(job))
      e.loop(widen(loaded), widen(minimum(steps.count, earlySteps)), 1, [&](Val done) {
        for (const Point &corner : rightPanels(job, block, steps.begin + narrow(done)))
          ptx::prefetchBox(right->map, right->coordinatesOf(corner));
      });
    return loaded;
  }

  void produce() {
    if (sharesRegisters())
      ptx::setRegisters(e, producerRegisters, /*isMore=*/false);
    e.when(eq(warp, consumerWarps), [&] { e.when(ptx::elect(e), [&] { fillRing(); }); });
    if (split && hasSplitters())
      e.when(warp > consumerWarps, [&] { splitRightOperands(*split); });
  }

  void splitRightOperands(const SplitOperands &operands) {
    Var position(e.constant(0, DType::U32));
    Val thread = narrow(group.thread) - (consumerWarps + 1) * warpThreads;
    visitBlocks([&](const Job &job, const Block &, const StepRange &steps) {
      e.loop(0, widen(steps.count), 1, [&](Val) {
        operands.splitRight(job.blocks.product, position.get(), thread);
        position.set(position.get() + 1);
      });
    });
  }

  void fillRing() {
    Var position(e.constant(0, DType::U32));
    // The slots that have their right operand before the earlier launch ends.
    Var early(e.constant(0, DType::U32));
    if (schedule.getConstantRhs())
      visitBlock(firstBlock, [&](const Job &job, const Block &block, const StepRange &steps) {
        early.set(loadEarly(job, block, steps));
      });
    group.awaitEarlierLaunch();

    visitBlocks([&](const Job &job, const Block &block, const StepRange &steps) {
      SmallVector<Point, 0> panels;
      for (int64_t row = 0; row < blockM; row += panelSide)
        panels.push_back(block.point.at(job.blocks.m, startOfPanel(job, block.row + row)));
      e.loop(0, widen(steps.count), 1, [&](Val done) {
        Val step = steps.begin + narrow(done);
        Ring::Slot slot = ring.at(position.get());
        e.when(position.get() >= early.get(), [&] {
          slot.awaitEmpty();
          loadRight(job, block, step, slot);
        });
        for (auto [panel, corner] : llvm::enumerate(panels))
          if (job.left)
            job.left->load(slot.memory + panel * panelBytes, atStep(job, corner, step), slot.full);
        position.set(position.get() + 1);
      });
    });
  }

  void consume() {
    if (sharesRegisters())
      ptx::setRegisters(
          e, schedule.getWarpgroups() > 1 ? registersOfTwoConsumers : registersOfOneConsumer,
          /*isMore=*/true);
    group.awaitEarlierLaunch();
    int64_t threads = consumerWarps * warpThreads;
    if (group.prologue.shareRow) {
      group.prologue.shareRow(threads);
      ptx::fenceAsyncProxy(e);
      ptx::namedSync(e, 1, threads);
    }
    storePlainParts(group, frame.task() * threads + group.thread, groupCount(e) * threads);
    if (split)
      split->start(warp);

    Var position(e.constant(0, DType::U32));
    visitBlocks([&](const Job &job, const Block &block, const StepRange &steps) {
      // The sums of bytes are ready before a residual could come from memory.
      if (job.blocks.product.isInteger())
        for (int64_t panel = 0; panel < blockM / schedule.getWarpgroups() / panelSide; ++panel)
          Epilogue(group, job.blocks, patches)
              .prefetch(block, rowsOf(job, block, e.constant(panel)).first, blockN);
      finish(job, block, multiply(job.blocks.product, position.get(), steps));
      position.set(position.get() + steps.count);
    });
  }

  /// The warpgroup's first row in the block.
  Val firstRow() const { return warp / warpsInWarpgroup * (blockM / schedule.getWarpgroups()); }

  void release(Val position, Val condition) const {
    ring.at(position).empty.arrive(condition & eq(group.thread % warpThreads, 0));
  }

  /// The warpgroup's sums, for each panel of its rows.
  SmallVector<Registers, 2> multiply(const MmaProduct &product, Val start,
                                     const StepRange &range) const {
    Val steps = range.count;
    if (split)
      return {split->multiply(product, start, steps, warp)};
    SmallVector<Registers, 2> sums;
    for (int64_t row = 0; row < blockM / schedule.getWarpgroups(); row += panelSide) {
      sums.emplace_back(blockN / 2, e.constant(0, product.sumType()));
      sums.back().set(ptx::pin(sums.back().get()));
    }
    auto describe = [&](const MmaOperand &operand, Ptr panel, int64_t depthBytes) {
      if (operand.isAlongDepth)
        return ptx::advance(ptx::describe(panel), depthBytes);
      return ptx::advance(ptx::describe(panel, MmaProduct::stepBytes, panelBytes),
                          depthBytes / sizeOf(product.dtype) * MmaProduct::stepBytes);
    };

    e.loop(0, widen(steps), 1, [&](Val done) {
      Ring::Slot slot = ring.at(start + narrow(done));
      Ptr left = slot.memory + firstRow() * MmaProduct::stepBytes;
      Ptr right = slot.memory + leftBytes;
      auto describeLeft = [&](size_t panel, int64_t depth) {
        if (leftBytes > 0)
          return describe(product.left, left + panel * panelBytes, depth);
        Ptr row = frame.buffer(loadBehind(product.lhs).getBuffer());
        return ptx::advance(
            ptx::describeRow(row + (range.begin + narrow(done)) * product.stepDepth()), depth);
      };
      slot.awaitFull();
      ptx::wgmmaFence(e);
      for (int64_t depth = 0; depth < MmaProduct::stepBytes; depth += ptx::depthBytes)
        for (auto [panel, sum] : llvm::enumerate(sums))
          sum.set(ptx::wgmma(
              {product.dtype, dtypeOf(product.right.value)}, describeLeft(panel, depth),
              describe(product.right, right, depth), sum.get(),
              {leftBytes > 0 && !product.left.isAlongDepth, !product.right.isAlongDepth}));
      ptx::wgmmaCommit(e);
      ptx::wgmmaWait(e, 1);
      release(start + narrow(done) - 1, done > 0);
    });
    ptx::wgmmaWait(e, 0);
    for (const Registers &sum : sums)
      sum.set(ptx::pin(sum.get()));
    release(start + steps - 1, steps > 0);
    return sums;
  }

  /// The warp's rows in one of its warpgroup's panels.
  Epilogue::Rows rowsOf(const Job &job, const Block &block, Val panel) const {
    Val row = block.row + firstRow() + panel * panelSide;
    return {startOfPanel(job, row) + warp % warpsInWarpgroup * Epilogue::patchRows, row};
  }

  void finish(const Job &job, const Block &block, ArrayRef<Registers> sums) const {
    Epilogue epilogue(group, job.blocks, patches);
    auto rowsInPanel = [&](Val panel) { return rowsOf(job, block, panel); };
    Epilogue::Strips strips{sums, block.column, rowsInPanel};
    if (pieces == 1 && !split)
      return epilogue.store(block, strips);
    auto store = [&](Point &point, Val total) {
      if (split)
        total = replaceNonFinite(job.blocks.product, std::get_if<SplitWeight>(&job.right), point,
                                 total);
      storeResults(job.blocks, point, total);
    };
    if (pieces == 1)
      return epilogue.run(block, strips, [&](Epilogue::Vector &vector) {
        store(vector.point, epilogue.read(vector));
      });

    // The groups share out the vectors, and each adds up all pieces of its own in order.
    Val count = widen(clusterSize);
    auto addAndStore = [&](Epilogue::Vector &vector) {
      Val number = narrow(warp * Epilogue::vectorsInRound + vector.turn);
      e.when(eq(number % clusterSize, narrow(piece)), [&] {
        Var total(e.constant(0, patches.dtype(), job.blocks.lanes()));
        e.loop(0, count, 1, [&](Val rank) {
          total.set(total.get() + epilogue.read(vector, [&](Ptr address, int64_t lanes) {
            return ptx::loadFromGroup(address, lanes, rank);
          }));
        });
        store(vector.point, total.get());
      });
    };
    epilogue.run(block, strips, addAndStore, [&](bool isWritten) {
      e.when(count > 1, [&] { ptx::syncCluster(e, isWritten); }, [&] { ptx::syncWarp(e); });
    });
  }

  ThreadGroup &group;
  Frame &frame;
  GpuEmitter &e;
  GpuWgmmaScheduleAttr schedule;
  int64_t blockM, blockN, consumerWarps, leftBytes, slotBytes, stages;
  /// A slot holds the left operand's panels, and then the right one's.
  Ptr slots, patches;
  Ring ring;
  std::optional<SplitOperands> split;
  SmallVector<Job, 0> jobs;
  /// Of all products.
  Expr blockCount = 0;
  Expr pieces;
  Val warp, clusterSize, piece, firstBlock, blockStride;
};

} // namespace

Generator wgmmaGenerator(const KernelStructure &structure,
                         const SmallVector<MmaProduct, 1> &products,
                         GpuWgmmaScheduleAttr schedule) {
  int64_t consumers = schedule.getWarpgroups() * ptx::warpgroupThreads;
  bool hasSplitters = products.front().isSplit && !schedule.getPrepacked();
  Generator generator{
      {hasSplitters ? consumers + ptx::warpgroupThreads : ptx::withProducer(consumers)},
      [=](ThreadGroup &group, int) { return WgmmaGenerator(group, products, schedule).emit(); }};
  if (schedule.getPrepacked())
    for (const MmaProduct &product : products) {
      generator.packedInputs.push_back(SplitWeight::packingOf(structure, product));
      if (product.packableRhs(structure).getBuffer().hasOneUse())
        generator.unreadInputs.push_back(generator.packedInputs.back().input);
    }
  return generator;
}

} // namespace tw::gpu
