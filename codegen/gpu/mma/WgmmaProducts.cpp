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
// never stored: TMA walks through the pixels itself.

#include "codegen/gpu/generators/Generators.h"
#include "codegen/gpu/mma/Epilogue.h"
#include "codegen/gpu/mma/Products.h"
#include "codegen/gpu/mma/Ring.h"
#include "runtime/Executable.h"

namespace tw::gpu {
namespace {

using ptx::warpgroupThreads;
using ptx::warpThreads;

/// One copy brings a panel: 64 rows or columns of an operand, one step deep.
constexpr int64_t panelSide = 64;
constexpr int64_t panelBytes = panelSide * MmaProduct::stepBytes;
/// Three warpgroups start with 168 registers in each thread, and share them out like this.
constexpr int64_t producerRegisters = 56, consumerRegisters = 224;
/// The shared memory of a multiprocessor exceeds a group's limit by what each group costs besides.
constexpr int64_t groupOverheadBytes = 1024;

/// An operand of one product, and its tensor map.
class Feed {
public:
  Feed(ThreadGroup &group, const MmaProduct &product, const MmaOperand &operand)
      : view(operand.tmaView.value_or(StridedView())), hasPixels(operand.own.size() > 1) {
    SmallVector<int64_t> box(view.axes.size(), 1);
    box[0] = product.stepDepth();
    box[1] = panelSide;
    map = group.tensorMap({view, box, hasPixels ? panelSide : 0});
  }

  /// `corner` binds all of the operand's indices.
  void load(Ptr to, const Point &corner, const ptx::Barrier &full, int64_t groups = 0) const {
    auto coordinates = llvm::map_to_vector(view.axes, [&](const StridedView::Axis &axis) {
      return corner.scalar(axis.extent == 1 ? 0 : Expr::index(axis.index));
    });
    Val tap =
        hasPixels ? std::exchange(coordinates[rt::TensorMap::tapAxis], corner.scalar(0)) : Val();
    ptx::loadBox(to, map, coordinates, full, {tap, groups});
  }

  StridedView view;
  Ptr map;

private:
  bool hasPixels;
};

struct Job {
  Blocks blocks;
  Feed left, right;
  /// Each run along the depth starts a new step, and TMA fills its last one with zeros.
  Expr stepsInRun, steps;
};

class WgmmaGenerator {
public:
  WgmmaGenerator(ThreadGroup &group, ArrayRef<MmaProduct> products, GpuWgmmaScheduleAttr schedule)
      : group(group), frame(group.frame), e(group.e), schedule(schedule),
        blockM(schedule.getBlockM()), blockN(schedule.getBlockN()), cluster(schedule.getCluster()),
        teamThreads(schedule.getWarpgroups() * warpgroupThreads),
        consumers(schedule.getTeams() * teamThreads),
        slotBytes((blockM + blockN) * MmaProduct::stepBytes),
        slots(group.shareDynamic(DType::U8, schedule.getStages() * slotBytes)),
        patches(group.shareDynamic(DType::F32, consumers / warpThreads * Epilogue::patchElements)),
        ring(group, slots, schedule.getStages(), slotBytes) {
    for (const MmaProduct &product : products) {
      Expr stepsInRun = ceilDiv(frame.extent(product.k), product.stepDepth());
      jobs.push_back({Blocks(frame, product, cluster * blockM, blockN),
                      Feed(group, product, product.left), Feed(group, product, product.right),
                      stepsInRun, frame.structure.space.volume(product.taps) * stepsInRun});
      blockCount += jobs.back().blocks.count();
    }
    pieces =
        countPieces(blockCount, jobs.front().steps, e.target.multiprocessors, schedule.getSplits());
  }

  Expr emit() {
    describeLaunch();
    Val clusterSize = narrow(frame.evaluate(group.launch.clusterSize));
    rank = group.launch.clusterSize == 1 ? e.constant(0) : ptx::clusterRank(e);
    firstBlock = widen(narrow(frame.task()) / clusterSize);
    blockStride = widen(narrow(e.groupCount()) / clusterSize);
    warp = ptx::uniform(group.thread / warpThreads);

    setUp();
    e.when(warp >= consumers / warpThreads, [&] { produce(); }, [&] { consume(); });
    // No group may end while another can still arrive at its barriers.
    if (cluster > 1)
      ptx::syncCluster(e);
    return max(blockCount, min(countPlainResults(frame), 1)) * group.launch.clusterSize;
  }

private:
  bool sharesRegisters() const { return consumers > warpgroupThreads; }

  void describeLaunch() {
    KernelPlan::Stage &launch = group.launch;
    bool twoFit = !sharesRegisters() &&
                  2 * launch.sharedBytes + groupOverheadBytes <= e.target.dynamicSharedBytes;
    e.fitGroups(twoFit ? 2 : 1);
    launch.clusterSize = cluster * pieces;
    // The groups that share a block meet at barriers, which a producer with more to do would hold
    // up.
    if (pieces == 1)
      launch.groupsPerUnit = twoFit ? 2 : 1;
    for (const Job &job : jobs)
      if (schedule.getConstantRhs())
        launch.earlyInputs.push_back(job.right.view.buffer);
  }

  void setUp() {
    e.when(eq(group.thread, consumers), [&] {
      for (const Job &job : jobs) {
        ptx::prefetchMap(job.left.map);
        ptx::prefetchMap(job.right.map);
      }
      ring.init(cluster * teamThreads / warpThreads);
      ptx::publishBarriers(e);
    });
    if (cluster > 1)
      ptx::syncCluster(e);
    else
      e.barrier();
  }

  using Visit = llvm::function_ref<void(const Job &, const Block &, const StepRange &)>;

  /// The group's share of the block with this number among those of all products, if there is one.
  void visitBlock(Val number, Visit visit) {
    emit::TaskList list(frame, number);
    for (const Job &job : jobs)
      list.add(job.blocks.count(), [&](Val own) {
        Block block = job.blocks.locate(own);
        if (cluster > 1)
          block.row = block.row + rank * blockM;
        visit(job, block,
              StepRange(narrow(frame.evaluate(job.steps)),
                        narrow(pieces == 1 ? e.constant(0) : rank),
                        narrow(frame.evaluate(pieces))));
      });
  }

  Point atStep(const Job &job, const Point &point, Val step) const {
    const MmaProduct &product = job.blocks.product;
    Val run = product.taps.empty() ? constantLike(step, 0)
                                   : step / narrow(frame.evaluate(job.stepsInRun));
    Val depth = (step - run * narrow(frame.evaluate(job.stepsInRun))) * product.stepDepth();
    return point.at(product.taps, widen(run)).at(product.k, widen(depth));
  }

  /// Each group of a cluster loads some of the panels for all.
  void loadRight(const Job &job, const Block &block, Val step, const Ring::Slot &slot) const {
    slot.full.expect(slotBytes);
    Point point = atStep(job, block.point, step);
    int64_t share = blockN / cluster;
    for (int64_t done = 0; done < share; done += panelSide) {
      Val column = cluster > 1 ? rank * share + done : e.constant(done);
      job.right.load(slot.memory + (column + blockM) * MmaProduct::stepBytes,
                     point.at(job.blocks.product.n, block.column + column), slot.full,
                     cluster > 1 ? (1 << cluster) - 1 : 0);
    }
  }

  void produce() {
    if (sharesRegisters())
      ptx::setRegisters(e, producerRegisters, /*isMore=*/false);
    e.when(eq(warp, consumers / warpThreads), [&] { e.when(ptx::elect(e), [&] { fillRing(); }); });
  }

  void fillRing() {
    Var position(e.constant(0, DType::U32));
    // The slots that have their right operand before the earlier launch ends.
    Var early(e.constant(0, DType::U32));
    if (schedule.getConstantRhs())
      visitBlock(firstBlock, [&](const Job &job, const Block &block, const StepRange &steps) {
        early.set(minimum(steps.count, schedule.getStages()));
        e.loop(0, widen(early.get()), 1, [&](Val done) {
          loadRight(job, block, steps.begin + narrow(done), ring.at(narrow(done)));
        });
      });
    group.awaitEarlierLaunch();

    e.loop(firstBlock, frame.evaluate(blockCount), blockStride, [&](Val number) {
      visitBlock(number, [&](const Job &job, const Block &block, const StepRange &steps) {
        // A walk through pixels must start at one, so a panel past the last repeats that one.
        Val last = frame.evaluate(roundUp(job.blocks.rows, panelSide) - panelSide);
        SmallVector<Point, 0> panels;
        for (int64_t row = 0; row < blockM; row += panelSide)
          panels.push_back(block.point.at(job.blocks.m, minimum(block.row + row, last)));
        e.loop(0, widen(steps.count), 1, [&](Val done) {
          Val step = steps.begin + narrow(done);
          Ring::Slot slot = ring.at(position.get());
          e.when(position.get() >= early.get(), [&] {
            slot.awaitEmpty();
            loadRight(job, block, step, slot);
          });
          for (auto [panel, corner] : llvm::enumerate(panels))
            job.left.load(slot.memory + panel * panelBytes, atStep(job, corner, step), slot.full);
          position.set(position.get() + 1);
        });
      });
    });
  }

  void consume() {
    if (sharesRegisters())
      ptx::setRegisters(e, consumerRegisters, /*isMore=*/true);
    group.awaitEarlierLaunch();
    storePlainParts(group, frame.task() * consumers + group.thread, e.groupCount() * consumers);

    Val team = warp / (teamThreads / warpThreads);
    Var position(e.constant(0, DType::U32));
    Var turn(e.constant(0));
    Val count = frame.evaluate(blockCount);
    e.loop(firstBlock, count, blockStride, [&](Val number) {
      visitBlock(number, [&](const Job &job, const Block &block, const StepRange &steps) {
        e.when(eq(turn.get(), team), [&] {
          // A slot's barrier tells only two laps apart, so a team must not wait at one too soon.
          bool takesTurns = schedule.getTeams() > 1;
          if (takesTurns)
            e.when(ne(number, firstBlock), [&] { ptx::namedSync(e, 1 + team, consumers); });
          SmallVector<Registers, 2> sums = multiply(job, position.get(), steps.count, [&] {
            if (takesTurns)
              e.when(number + blockStride < count,
                     [&] { ptx::namedArrive(e, 2 - team, consumers); });
          });
          finish(job, block, sums);
        });
        position.set(position.get() + steps.count);
      });
      turn.set((turn.get() + 1) % schedule.getTeams());
    });
  }

  /// The warpgroup's first row in the block.
  Val firstRow() const {
    return warp % (teamThreads / warpThreads) / (warpgroupThreads / warpThreads) *
           (blockM / schedule.getWarpgroups());
  }

  void release(Val position, Val condition) const {
    Val lane = narrow(group.thread) % warpThreads;
    if (cluster > 1)
      ring.at(position).empty.arriveInGroup(lane, condition & (lane < cluster));
    else
      ring.at(position).empty.arrive(condition & eq(lane, 0));
  }

  /// The warpgroup's sums, for each panel of its rows. It calls `whenStarted` after the last wgmma.
  SmallVector<Registers, 2> multiply(const Job &job, Val start, Val steps,
                                     llvm::function_ref<void()> whenStarted) const {
    const MmaProduct &product = job.blocks.product;
    SmallVector<Registers, 2> sums;
    for (int64_t row = 0; row < blockM / schedule.getWarpgroups(); row += panelSide) {
      sums.emplace_back(blockN / 2, e.constant(0, DType::F32));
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
      Ptr right = slot.memory + blockM * MmaProduct::stepBytes;
      slot.awaitFull();
      ptx::wgmmaFence(e);
      for (int64_t depth = 0; depth < MmaProduct::stepBytes; depth += ptx::depthBytes)
        for (auto [panel, sum] : llvm::enumerate(sums))
          sum.set(ptx::wgmma(product.dtype,
                             describe(product.left, left + panel * panelBytes, depth),
                             describe(product.right, right, depth), sum.get(),
                             {!product.left.isAlongDepth, !product.right.isAlongDepth}));
      ptx::wgmmaCommit(e);
      ptx::wgmmaWait(e, 1);
      release(start + narrow(done) - 1, done > 0);
    });
    whenStarted();
    ptx::wgmmaWait(e, 0);
    for (const Registers &sum : sums)
      sum.set(ptx::pin(sum.get()));
    release(start + steps - 1, steps > 0);
    return sums;
  }

  void finish(const Job &job, const Block &block, ArrayRef<Registers> sums) const {
    Epilogue epilogue(group, job.blocks, patches);
    Val row =
        block.row + firstRow() + warp % (warpgroupThreads / warpThreads) * Epilogue::patchRows;
    Epilogue::Strips strips{sums, row, block.column, panelSide};
    if (pieces == 1)
      return epilogue.run(
          block, strips, [&] { ptx::syncWarp(e); },
          [&](Epilogue::Vector &vector) {
            storeResults(job.blocks.product, vector.point, epilogue.read(vector));
          });

    // The groups share out the vectors, and each adds up all pieces of its own in order.
    Val count = frame.evaluate(pieces);
    auto synchronize = [&] {
      e.when(count > 1, [&] { ptx::syncCluster(e); }, [&] { ptx::syncWarp(e); });
    };
    epilogue.run(block, strips, synchronize, [&](Epilogue::Vector &vector) {
      constexpr int64_t turnsInPatch = 4;
      e.when(eq(narrow(warp * turnsInPatch + vector.turn) % narrow(count), narrow(rank)), [&] {
        Var total(e.constant(0, DType::F32, job.blocks.lanes()));
        e.loop(0, count, 1, [&](Val piece) {
          total.set(total.get() + epilogue.read(vector, [&](Ptr address, int64_t lanes) {
            return ptx::loadFromGroup(address, lanes, piece);
          }));
        });
        storeResults(job.blocks.product, vector.point, total.get());
      });
    });
  }

  ThreadGroup &group;
  Frame &frame;
  GpuEmitter &e;
  GpuWgmmaScheduleAttr schedule;
  int64_t blockM, blockN, cluster, teamThreads, consumers, slotBytes;
  /// A slot holds the left operand's panels, and then the right one's.
  Ptr slots, patches;
  Ring ring;
  SmallVector<Job, 0> jobs;
  /// Of all products. The blocks of a cluster count as one.
  Expr blockCount = 0;
  Expr pieces;
  Val warp, rank, firstBlock, blockStride;
};

} // namespace

// Only a whole warpgroup can give up registers, and only two of consumers need them.
int64_t groupSizeOf(GpuWgmmaScheduleAttr schedule) {
  int64_t consumers = schedule.getTeams() * schedule.getWarpgroups() * warpgroupThreads;
  return consumers + (consumers > warpgroupThreads ? warpgroupThreads : warpThreads);
}

Expr emitWgmmaProducts(ThreadGroup &group, ArrayRef<MmaProduct> products,
                       GpuWgmmaScheduleAttr schedule) {
  return WgmmaGenerator(group, products, schedule).emit();
}

} // namespace tw::gpu
