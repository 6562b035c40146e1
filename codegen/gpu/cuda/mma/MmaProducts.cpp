// Products on the tensor cores of sm_80 and later, whatever their operands' formulas and layouts.
//
//   for each step of the block's depth:
//     wait for its copies, and for the warps that still read the step before it
//     start to copy a later step into that one's slot
//     each warp multiplies its rows by its 64 columns
//   run the epilogue
//
// Pieces of a split depth leave their sums in scratch memory, and a second stage adds them in
// order.

#include "codegen/gpu/common/GpuGenerators.h"
#include "codegen/gpu/cuda/Ptx.h"
#include "codegen/gpu/cuda/mma/MmaEpilogue.h"
#include "codegen/gpu/cuda/mma/Products.h"
#include "codegen/gpu/cuda/mma/StagedOperand.h"

namespace tw::gpu {
namespace {

constexpr int64_t stripRows = Epilogue::patchRows, warpColumns = Epilogue::patchColumns;

struct Job {
  Blocks blocks;
  /// The taps and their runs as one index.
  unsigned depth;
  Expr steps;
  /// `[piece][matrix][row][column]`
  Ptr partials;
};

/// A block's way through its piece of the depth.
struct Work {
  Val depthAt(Val step) const {
    return (widen(steps.begin) + step) * job.blocks.product.stepDepth();
  }

  const Job &job;
  const Block &block;
  StepRange steps;
  StagedOperand left, right;
  /// For each strip of the warp's rows.
  SmallVector<Registers, 4> sums;
};

class MmaGenerator {
public:
  MmaGenerator(ThreadGroup &group, ArrayRef<MmaProduct> products, GpuMmaScheduleAttr schedule)
      : group(group), frame(group.frame), e(group.e), blockM(schedule.getBlockM()),
        blockN(schedule.getBlockN()), stages(schedule.getStages()),
        slotBytes((blockM + blockN) * MmaProduct::stepBytes), warpsAcross(blockN / warpColumns),
        warpRows(blockM * warpsAcross / schedule.getWarps()), sumType(products.front().sumType()) {
    Expr blockCount = 0;
    for (const MmaProduct &product : products) {
      unsigned depth = frame.join(product.taps | IndexSet::of(product.k));
      jobs.push_back({Blocks(frame, product, blockM, blockN), depth,
                      ceilDiv(frame.extent(depth), product.stepDepth())});
      blockCount += jobs.back().blocks.count();
    }
    pieces = countPieces(blockCount, jobs.front().steps, e.target, schedule.getSplits());
    isSplit = min(pieces - 1, 1);
    for (Job &job : jobs)
      job.partials = frame.allocate(sumType, isSplit * pieces * resultsOf(job));
  }

  Expr emitBlocks() {
    // The patches of the epilogue take the place of the slots.
    int64_t patchBytes = Epilogue::patchElements * sizeOf(sumType);
    slots = shareDynamic(group, DType::U8,
                         std::max(stages * slotBytes, group.size / ptx::warpThreads * patchBytes));
    if (group.prologue.shareRow)
      group.prologue.shareRow(group.size);
    emit::TaskList tasks(frame);
    for (const Job &job : jobs)
      tasks.add(job.blocks.count() * pieces, [&](Val task) {
        Val count = narrow(frame.evaluate(pieces));
        Val piece = narrow(task) % count;
        Block block = job.blocks.locate(narrow(task) / count);
        StepRange steps(narrow(frame.evaluate(job.steps)), piece, count);
        finish(job, block, widen(piece), multiply(job, block, steps));
      });
    addPlainParts(group, tasks);
    return tasks.size();
  }

  Expr emitSecondStage() {
    emit::TaskList tasks(frame);
    for (const Job &job : jobs) {
      const Blocks &blocks = job.blocks;
      int64_t lanes = blocks.lanes();
      tasks.add(isSplit * ceilDiv(resultsOf(job), lanes * group.size), [&](Val task) {
        Val element = (task * group.size + group.thread) * lanes;
        e.when(element < frame.evaluate(resultsOf(job)), [&] {
          Var total(e.constant(0, sumType, lanes));
          e.loop(0, frame.evaluate(pieces), 1, [&](Val piece) {
            total.set(total.get() + partialOf(job, piece, element).load(lanes));
          });
          Val column = takeCoordinate(frame, element, blocks.columns);
          Val row = takeCoordinate(frame, element, blocks.rows);
          Point point = Point(frame)
                            .at(blocks.product.batch, element)
                            .at(blocks.m, row)
                            .along(blocks.product.n, {column, lanes, {}});
          storeResults(blocks, point, total.get());
        });
      });
    }
    return tasks.size();
  }

private:
  static Expr resultsOf(const Job &job) {
    return job.blocks.matrices * job.blocks.rows * job.blocks.columns;
  }

  Ptr partialOf(const Job &job, Val piece, Val element) const {
    return (job.partials + (piece * frame.evaluate(resultsOf(job)) + element))
        .aligned(std::min(StridedView::alignment, job.blocks.lanes() * sizeOf(sumType)));
  }

  // The warp's corner in the block.
  Val firstRow() const { return group.thread / ptx::warpThreads / warpsAcross * warpRows; }
  Val firstColumn() const { return group.thread / ptx::warpThreads % warpsAcross * warpColumns; }

  /// An operand that passes through registers takes longer than the arithmetic. So where the depth
  /// fills little of its last step, as in a convolution of three channels, that step is shorter.
  int64_t bytesInLastStep(const Job &job) const {
    const MmaProduct &product = job.blocks.product;
    std::optional<int64_t> depth = frame.extent(job.depth).asConstant();
    int64_t rest = depth.value_or(0) * sizeOf(product.dtype) % MmaProduct::stepBytes;
    if (rest == 0 || (product.left.view && product.left.view->misalignment() == 0))
      return MmaProduct::stepBytes;
    return std::max<int64_t>(static_cast<int64_t>(llvm::PowerOf2Ceil(rest)), ptx::depthBytes);
  }

  SmallVector<Registers, 4> multiply(const Job &job, const Block &block,
                                     const StepRange &steps) const {
    const MmaProduct &product = job.blocks.product;
    // `cp.async` cannot read shared memory.
    MmaOperand left = product.left;
    if (group.prologue.shareRow)
      left.view.reset();
    Work work{job,
              block,
              steps,
              {group, left, block.point, {job.blocks.m, job.depth, block.row, blockM}},
              {group, product.right, block.point, {product.n, job.depth, block.column, blockN}}};
    for (int64_t row = 0; row < warpRows; row += stripRows)
      work.sums.emplace_back(warpColumns / 2, e.constant(0, sumType));
    // The addresses of taps, or of a last step that is short, leave no registers for a second
    // slice.
    if (work.left.isAlwaysDirect() && work.right.isAlwaysDirect() && product.taps.empty() &&
        exactDiv(frame.extent(job.depth), product.stepDepth()))
      runOverlapped(work);
    else
      runInTurn(work);
    e.barrier();
    return work.sums;
  }

  Ptr leftSlot(Val step) const { return slots + narrow(step) % stages * slotBytes; }
  Ptr rightSlot(Val step) const { return leftSlot(step) + blockM * MmaProduct::stepBytes; }

  /// The warp's operands for the instructions that start at this byte of a step: all its columns,
  /// and then all its rows.
  SmallVector<Val> loadSlice(const Work &work, Val step, int64_t byte) const {
    int64_t depth = byte / sizeOf(work.job.blocks.product.dtype);
    SmallVector<Val> slice;
    for (int64_t column = 0; column < warpColumns; column += stripRows)
      slice.append(
          work.right.load(rightSlot(step), firstColumn(), column, depth, /*isRight=*/true));
    for (int64_t row = 0; row < warpRows; row += stripRows)
      slice.append(work.left.load(leftSlot(step), firstRow(), row, depth, /*isRight=*/false));
    return slice;
  }

  void multiplySlice(const Work &work, ArrayRef<Val> slice) const {
    const MmaProduct &product = work.job.blocks.product;
    ptx::OperandTypes types{product.dtype, dtypeOf(product.right.value)};
    size_t inStrip = slice.size() * stripRows / (warpColumns + warpRows);
    size_t inTile = inStrip / 2;
    for (auto [number, strip] : llvm::enumerate(work.sums)) {
      ArrayRef<Val> rows = slice.slice((warpColumns / stripRows + number) * inStrip, inStrip);
      SmallVector<Val> before = strip.get();
      SmallVector<Val> after;
      for (size_t tile = 0; tile < before.size() / 4; ++tile)
        after.append(ptx::mma(types, rows, slice.slice(inTile * tile, inTile),
                              ArrayRef(before).slice(4 * tile, 4)));
      strip.set(after);
    }
  }

  /// Each step copies and then multiplies. A copy through registers is long, so it is emitted once.
  void runInTurn(const Work &work) const {
    const Job &job = work.job;
    const StepRange &steps = work.steps;
    int64_t lastBytes = bytesInLastStep(job);
    StagedOperand lastLeft(group, job.blocks.product.left, work.block.point,
                           {job.blocks.m, job.depth, work.block.row, blockM, lastBytes});
    auto isWhole = [&](Val step) {
      return job.steps == 1 ? e.constant(false, DType::Bool)
                            : widen(steps.begin) + step < frame.evaluate(job.steps - 1);
    };
    // The copies run `stages - 1` steps ahead, so the first rounds only fill the slots.
    e.loop(0, widen(steps.count) + stages - 1, 1, [&](Val ahead) {
      ptx::awaitCopies(e, stages - 2);
      e.barrier();
      e.when(ahead < widen(steps.count), [&] {
        Val begin = work.depthAt(ahead);
        if (lastBytes == MmaProduct::stepBytes)
          work.left.copy(leftSlot(ahead), begin);
        else
          e.when(
              isWhole(ahead), [&] { work.left.copy(leftSlot(ahead), begin); },
              [&] { lastLeft.copy(leftSlot(ahead), begin); });
        work.right.copy(rightSlot(ahead), begin);
      });
      ptx::commitCopies(e);
      Val step = ahead - (stages - 1);
      auto multiplyBytes = [&](int64_t begin, int64_t end) {
        for (int64_t byte = begin; byte < end; byte += ptx::depthBytes)
          multiplySlice(work, loadSlice(work, step, byte));
      };
      e.when(step >= 0, [&] {
        multiplyBytes(0, lastBytes);
        e.when(isWhole(step), [&] { multiplyBytes(lastBytes, MmaProduct::stepBytes); });
      });
    });
  }

  /// A step has no branch. Its copies start between its products, and each slice is loaded while
  /// the one before it is multiplied, also across the barrier.
  void runOverlapped(const Work &work) const {
    constexpr int64_t slices = MmaProduct::stepBytes / ptx::depthBytes;
    Val count = widen(work.steps.count);
    auto copy = [&](Val step, int64_t share, int64_t shares) {
      work.left.copyShare(leftSlot(step), work.depthAt(step), step < count, share, shares);
      work.right.copyShare(rightSlot(step), work.depthAt(step), step < count, share, shares);
      if (share + 1 == shares)
        ptx::commitCopies(e);
    };
    auto enter = [&](Val step) {
      ptx::awaitCopies(e, stages - 2);
      e.barrier();
      return loadSlice(work, step, 0);
    };
    e.loop(0, stages - 1, 1, [&](Val step) { copy(step, 0, 1); });
    Registers first(enter(e.constant(0)));
    e.loop(0, count, 1, [&](Val step) {
      SmallVector<Val> slice = first.get();
      for (int64_t next = 1; next <= slices; ++next) {
        SmallVector<Val> following =
            next < slices ? loadSlice(work, step, next * ptx::depthBytes) : enter(step + 1);
        if (next < slices)
          copy(step + stages - 1, next - 1, slices - 1);
        multiplySlice(work, std::exchange(slice, following));
      }
      first.set(slice);
    });
  }

  void finish(const Job &job, const Block &block, Val piece, ArrayRef<Registers> sums) const {
    const Blocks &blocks = job.blocks;
    Epilogue epilogue(group, blocks, slots.as(sumType));
    auto rowsOf = [&](Val strip) {
      Val first = block.row + firstRow() + strip * stripRows;
      return Epilogue::Rows{first, first};
    };
    Epilogue::Strips strips{sums, block.column + firstColumn(), rowsOf};
    if (isSplit == 0)
      return epilogue.store(block, strips);
    epilogue.run(block, strips, [&](Epilogue::Vector &vector) {
      Val total = epilogue.read(vector);
      Val row = block.matrix * frame.evaluate(blocks.rows) + vector.row;
      Val element = row * frame.evaluate(blocks.columns) + vector.column;
      e.when(
          ne(frame.evaluate(isSplit), 0), [&] { partialOf(job, piece, element).store(total); },
          [&] { storeResults(blocks, vector.point, total); });
    });
  }

  ThreadGroup &group;
  Frame &frame;
  GpuEmitter &e;
  int64_t blockM, blockN, stages, slotBytes, warpsAcross, warpRows;
  DType sumType;
  SmallVector<Job, 0> jobs;
  /// `isSplit` is 1 if there are several pieces, and otherwise 0.
  Expr pieces, isSplit;
  Ptr slots;
};

} // namespace

Expr emitMmaProducts(ThreadGroup &group, ArrayRef<MmaProduct> products, GpuMmaScheduleAttr schedule,
                     int stage) {
  MmaGenerator generator(group, products, schedule);
  return stage == 0 ? generator.emitBlocks() : generator.emitSecondStage();
}

} // namespace tw::gpu
