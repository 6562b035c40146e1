// Attention with `wgmma`, as in FlashAttention-3. A group stays on its multiprocessor and takes one
// block of queries after another. One warp chooses them and loads their operands by TMA, and a
// warpgroup for each 64 queries computes:
//
//   weights = softmax of queries · keys[first]ᵀ
//   for each further block of keys that the mask does not hide:
//     start  products = queries · keys[block]ᵀ
//     start  sums    += weights · values[block - 1]
//     weights = softmax so far of the products, while the second is still running
//     rescale the sums
//   sums += weights · values[last]
//   divide by the total of the weights, and run the epilogue
//
// The warpgroups take turns to start their products, so that one's exponentials run beside the
// other's multiplications.

#include "codegen/gpu/cuda/attention/OnlineSoftmax.h"
#include "codegen/gpu/cuda/mma/Ring.h"
#include "codegen/gpu/cuda/mma/Turns.h"

namespace tw::gpu {
namespace {

constexpr int64_t warpgroupRows = FlashAttention::warpgroupRows;
/// One TMA copy moves a panel, which is a line of 64 elements from each row of a block.
constexpr int64_t lineBytes = 128, lineElements = 64;
/// What one `wgmma` sums over.
constexpr int64_t step = 16;

/// A ring buffer in shared memory for blocks of an operand's rows. Each thread keeps its own
/// position in the ring.
class Feed {
public:
  Feed(ThreadGroup &group, const StridedView &view, int64_t rows, int64_t stages)
      : group(group), e(group.e), view(view), rows(rows), stages(stages),
        panels(llvm::divideCeilSigned(view.axes.front().extent.constantTerm(), lineElements)),
        ring(group, shareDynamic(group, DType::U8, stages * blockBytes()), stages, blockBytes()),
        position(e.constant(0, DType::U32)) {
    Shape box{lineElements, rows};
    box.resize(view.axes.size(), 1);
    map = addTensorMap(group, {view, box});
  }

  int64_t panelBytes() const { return rows * lineBytes; }
  /// The byte offset of an element in a block's first row.
  int64_t bytesTo(int64_t element) const {
    return element / lineElements * panelBytes() + element % lineElements * sizeOf(view.dtype);
  }

  /// Only one thread may call these two.
  void init(int64_t readingWarps) const { ring.init(readingWarps); }
  void prefetchMap() const { ptx::prefetchMap(map); }

  /// The slot that is loaded or read next.
  Val stage() const { return position.get() % stages; }

  /// For the loading warp: waits for a free slot, and loads the rows from `first` on. The readers
  /// see what `label` writes to shared memory as soon as they see the rows.
  void load(const Point &head, Val first, llvm::function_ref<void()> label = nullptr) const {
    Ring::Slot slot = ring.at(position.get());
    slot.awaitEmpty();
    e.when(ptx::elect(e), [&] {
      SmallVector<Val> corner{Val(), first};
      for (const StridedView::Axis &axis : llvm::drop_begin(view.axes, 2))
        corner.push_back(head.scalar(Expr::index(axis.index)));
      if (label)
        label();
      slot.full.expect(blockBytes());
      for (int64_t panel = 0; panel < panels; ++panel) {
        corner.front() = e.constant(panel * lineElements);
        ptx::loadBox(slot.memory + panel * panelBytes(), map, corner, slot.full);
      }
    });
    position.set(position.get() + 1);
  }

  /// Sends only a label, to tell the readers that no more blocks follow.
  void close(llvm::function_ref<void()> label) const {
    Ring::Slot slot = ring.at(position.get());
    slot.awaitEmpty();
    e.when(ptx::elect(e), [&] {
      label();
      slot.full.arrive();
    });
  }

  /// For the reading warps: the next block, which is theirs until they release it.
  Ptr await() const {
    ring.at(position.get()).awaitFull();
    return block();
  }
  Ptr block() const { return ring.at(position.get()).memory; }
  void release() const {
    ring.at(position.get()).empty.arrive(eq(group.thread % ptx::warpThreads, 0));
    position.set(position.get() + 1);
  }

private:
  int64_t blockBytes() const { return panels * panelBytes(); }

  ThreadGroup &group;
  GpuEmitter &e;
  StridedView view;
  int64_t rows, stages, panels;
  Ring ring;
  Var position;
  Ptr map;
};

class WgmmaAttention {
public:
  WgmmaAttention(const AttentionShape &shape, ArrayRef<StridedView> views,
                 GpuFlashScheduleAttr schedule)
      : shape(shape), group(shape.group), frame(group.frame), e(group.e),
        warpgroups(shape.blockQueries / warpgroupRows),
        queries(group, views[0], shape.blockQueries, shape.queryStages()),
        keys(group, views[1], shape.blockKeys, schedule.getStages()),
        values(group, views[2], shape.blockKeys, schedule.getStages()),
        tasks(shareDynamic(group, DType::I32, shape.queryStages() * taskWords)),
        warp(ptx::uniform(group.thread / ptx::warpThreads)) {}

  Expr emit() {
    group.launch.groupsPerUnit = warpgroups == 1 && shape.needsFewRegisters() ? 2 : 1;
    fitGroups(e, group.launch.groupsPerUnit);
    int64_t loadingWarp = warpgroups * ptx::warpsInWarpgroup;
    e.when(eq(group.thread, 0), [&] {
      for (const Feed *feed : {&queries, &keys, &values}) {
        feed->prefetchMap();
        feed->init(loadingWarp);
      }
      ptx::publishBarriers(e);
    });
    e.barrier();
    group.awaitEarlierLaunch();

    // A multiprocessor's registers, nearly all of which go to the warpgroups that compute.
    constexpr int64_t allRegisters = 512;
    constexpr int64_t mostRegisters = 232;
    int64_t forLoading = warpgroups == 3 ? 32 : 40;
    int64_t forComputing =
        std::min((allRegisters - forLoading) / warpgroups / 8 * 8, mostRegisters);
    e.when(
        warp >= loadingWarp,
        [&] {
          if (warpgroups > 1)
            ptx::setRegisters(e, forLoading, /*isMore=*/false);
          e.when(eq(warp, loadingWarp), [&] { load(); });
        },
        [&] {
          if (warpgroups > 1) {
            ptx::setRegisters(e, forComputing, /*isMore=*/true);
            turns().start(warpgroup());
          }
          compute();
        });
    return shape.headCount() * shape.queryBlocks();
  }

private:
  static constexpr int64_t taskWords = 4, noHead = -1;

  Val warpgroup() const { return warp / ptx::warpsInWarpgroup; }
  Val count(const Expr &expr) const { return narrow(frame.evaluate(expr)); }

  /// Visits the group's share of the tasks. A head's blocks run at about the same time, and so
  /// find its keys in the cache.
  ///
  /// Under a causal mask the work grows with the block's number. With many tasks, a group takes a
  /// late block and an early one as a pair. With few, the longest go first, and the order of the
  /// groups reverses in each round.
  void forEachTask(llvm::function_ref<void(const QueryBlock &)> visit) const {
    Val groups = narrow(groupCount(e));
    Val self = narrow(frame.task());
    Val heads = count(shape.headCount());
    Val blocks = count(shape.queryBlocks());
    auto visitAt = [&](Val head, Val block) {
      visit(QueryBlock(shape, widen(head), widen(block)));
    };
    if (!shape.isTriangular())
      return e.loop(frame.task(), widen(heads * blocks), groupCount(e),
                    [&](Val task) { visitAt(narrow(task) / blocks, narrow(task) % blocks); });

    constexpr int64_t fewestRoundsForPairs = 6; // Pairs make the last, uneven round twice as long.
    Val inPairs = heads * blocks >= fewestRoundsForPairs * groups;
    Val pairs = (blocks + 1) / 2;
    Val rounds = (select(inPairs, heads * pairs, heads * blocks) + groups - 1) / groups;
    e.loop(0, widen(select(inPairs, 2 * rounds, rounds)), 1, [&](Val number) {
      Val round = narrow(number);
      Val isOdd = eq(round % 2, 1);
      Val rank = round * groups + select(isOdd, groups - 1 - self, self);
      Val pair = round / 2 * groups + self;
      Val head = select(inPairs, pair / pairs, rank % heads);
      Val fromEnd = select(inPairs, pair % pairs, rank / heads);
      Val late = blocks - 1 - fromEnd;
      Val isEarly = inPairs & isOdd;
      e.when((head < heads) & (fromEnd < blocks) & ~(isEarly & eq(fromEnd, late)),
             [&] { visitAt(head, select(isEarly, fromEnd, late)); });
    });
  }

  KeySpan allKeys() const {
    return {e.constant(0, DType::I32), convert(count(shape.keyBlocks()), DType::I32)};
  }
  int64_t voters() const { return warpgroups * ptx::warpgroupThreads + ptx::warpThreads; }
  Ptr currentTask() const {
    return (tasks + queries.stage() * taskWords).aligned(taskWords * sizeOf(DType::I32));
  }

  /// The loading warp chooses the tasks too, which spares the others the time and the registers.
  void load() const {
    forEachTask([&](const QueryBlock &block) {
      block.overVisibleKeys(allKeys(), voters(), [&](KeySpan span) {
        queries.load(block.head, block.firstRow, [&] {
          currentTask().store(vectorOf({convert(block.headNumber, DType::I32),
                                        convert(block.number, DType::I32), span.first, span.end}));
        });
        span.forEach([&](Val keyBlock) {
          keys.load(block.head, shape.firstKeyOf(keyBlock));
          values.load(block.head, shape.firstKeyOf(keyBlock));
        });
        return e.constant(false, DType::Bool);
      });
    });
    queries.close([&] { currentTask().store(e.constant(noHead, DType::I32)); });
  }

  void compute() const {
    Registers words(taskWords, e.constant(0, DType::I32));
    auto hasTask = [&] {
      queries.await();
      Val read = currentTask().load(taskWords);
      for (int64_t word = 0; word < taskWords; ++word)
        words[word].set(laneOf(read, word));
      return ne(words[0].get(), noHead);
    };
    e.loopWhile(hasTask, [&] {
      QueryBlock block(shape, knownSmall(words[0].get()), knownSmall(words[1].get()));
      KeySpan span = shape.skipsKeys() ? KeySpan{words[2].get(), words[3].get()} : allKeys();
      OnlineSoftmax softmax(block, warp * FlashAttention::warpRows);
      Registers sums(llvm::divideCeilSigned(shape.width, step) * step / 2,
                     e.constant(0, DType::F32));
      e.when(
          span.first < span.end, [&] { attend(block, span, softmax, sums); },
          [&] {
            ptx::syncWarp(e);
            queries.release();
          });
      e.when(~block.mustStartOver(span, allKeys(), voters(), softmax.needsAllKeys()),
             [&] { softmax.store(sums.get()); });
    });
  }

  void attend(const QueryBlock &block, KeySpan span, const OnlineSoftmax &softmax,
              const Registers &sums) const {
    Val ownQueries = ptx::describe(queries.block() + warpgroup() * warpgroupRows * lineBytes);
    auto weigh = [&](ArrayRef<Val> products, Val keyBlock, int64_t stillRunning) {
      Val isUnmasked = block.isUnmasked(keyBlock);
      ptx::wgmmaWait(e, stillRunning);
      SmallVector<Val> done = ptx::pin(products);
      keys.release();
      return ptx::pin(softmax.weigh(done, keyBlock, isUnmasked));
    };
    auto finishValues = [&](ArrayRef<Val> started) {
      ptx::wgmmaWait(e, 0);
      SmallVector<Val> done = ptx::pin(started);
      values.release();
      return done;
    };

    SmallVector<Val> products = multiplyKeys(ownQueries, keys.await());
    Registers weights(packWeights(weigh(products, span.first, 0), shape.dtype));
    KeySpan{span.first + 1, span.end}.forEach([&](Val keyBlock) {
      Ptr nextKeys = keys.await();
      turns().await(warpgroup());
      products = multiplyKeys(ownQueries, nextKeys);
      SmallVector<Val> started = addValues(sums.get(), weights.get(), values.await());
      turns().pass(warpgroup());
      SmallVector<Val> next = weigh(products, keyBlock, 1);
      sums.set(softmax.rescale(finishValues(started)));
      weights.set(packWeights(ptx::pin(next), shape.dtype));
    });
    queries.release();
    sums.set(finishValues(addValues(sums.get(), weights.get(), values.await())));
  }

  SmallVector<Val> multiplyKeys(Val ownQueries, Ptr block) const {
    Val rhs = ptx::describe(block);
    SmallVector<Val> products(shape.blockKeys / 2, e.constant(0, DType::F32));
    ptx::wgmmaFence(e);
    for (int64_t depth = 0; depth < shape.headSize; depth += step)
      products = ptx::wgmma(shape.dtype, ptx::advance(ownQueries, queries.bytesTo(depth)),
                            ptx::advance(rhs, keys.bytesTo(depth)), products,
                            {.accumulates = e.constant(depth > 0, DType::Bool)});
    ptx::wgmmaCommit(e);
    return products;
  }

  SmallVector<Val> addValues(ArrayRef<Val> before, ArrayRef<Val> packed, Ptr block) const {
    constexpr int64_t registersInStep = 4;
    Val rhs = ptx::describe(block, lineBytes, values.panelBytes());
    SmallVector<Val> sums = ptx::pin(before);
    SmallVector<Val> weights = ptx::pin(packed);
    ptx::wgmmaFence(e);
    for (int64_t key = 0; key < shape.blockKeys; key += step)
      sums = ptx::wgmma(shape.dtype,
                        ArrayRef(weights).slice(key / step * registersInStep, registersInStep),
                        ptx::advance(rhs, key * lineBytes), sums, {.isRhsTransposed = true});
    ptx::wgmmaCommit(e);
    return sums;
  }

  Turns turns() const { return {e, warpgroups, QueryBlock::votingBarrier + 1}; }

  const AttentionShape &shape;
  ThreadGroup &group;
  const Frame &frame;
  GpuEmitter &e;
  /// The number of warpgroups that compute. The loading warp comes after them.
  int64_t warpgroups;
  Feed queries, keys, values;
  /// Each slot of queries has a task description: its head, its block, and its span of keys.
  Ptr tasks;
  Val warp;
};

} // namespace

Expr emitWgmmaAttention(const AttentionShape &shape, GpuFlashScheduleAttr schedule) {
  return WgmmaAttention(shape, shape.viewsForTma(), schedule).emit();
}

} // namespace tw::gpu
