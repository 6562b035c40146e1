// Matrix products and convolutions: each group computes one block, and runs the epilogue on it from
// registers. A convolution's windows are gathered on their way into shared memory.
//
// A product with few blocks is cut into pieces along its depth, to fill the GPU, and so is a very
// deep one, to bound its rounding error. The pieces leave their sums in scratch memory, and a
// second stage adds them in order.

#include "codegen/emit/Total.h"
#include "codegen/gpu/common/BlockProduct.h"
#include "codegen/gpu/common/GpuGenerators.h"

#include <bit>

namespace tw::gpu {
namespace {

constexpr int64_t shortestPiece = 2 * emit::longestRun;
/// Bounds the scratch memory of one product's pieces, to 64 MiB in f32.
constexpr int64_t mostPartialSums = 1 << 24;

/// Fewer blocks leave some of a large GPU's multiprocessors idle, and four times as many fill them.
constexpr int64_t fewBlocks = 128;

Expr countPieces(const KernelStructure &structure, const Product &product, int64_t block) {
  const IndexSpace &space = structure.space;
  Expr blocks = space.volume(product.batch) * ceilDiv(space.volume(product.rows), block) *
                ceilDiv(space.extents[product.n], block);
  Expr filling = min(floorDiv(fewBlocks, blocks), 1) * floorDiv(4 * fewBlocks, blocks);
  Expr accurate =
      product.isDeep(structure) * floorDiv(mostPartialSums, space.volume(product.part->indices));
  Expr most = floorDiv(space.volume(reducedIndices(product.dot)), shortestPiece);
  return provablyAtMost(most, 1) ? 1 : max(min(max(filling, accurate), most), 1);
}

class ProductGenerator {
public:
  ProductGenerator(ThreadGroup &group, const Product &product, GpuProductScheduleAttr schedule)
      : group(group), frame(group.frame), e(group.e), product(product), schedule(schedule),
        m(frame.join(product.rows)), k(frame.join(product.taps | IndexSet::of(product.k))),
        results(frame.structure.space.volume(product.part->indices)),
        pieces(countPieces(frame.structure, product, schedule.getBlock())),
        isSplit(min(pieces - 1, 1)),
        partials(frame.allocate(dtypeOf(product.lhs), isSplit * pieces * results)) {}

  void addBlocks(emit::TaskList &tasks, BlockProduct &blocks) const {
    int64_t block = schedule.getBlock();
    Expr rowBlocks = ceilDiv(frame.extent(m), block);
    Expr columnBlocks = ceilDiv(frame.extent(product.n), block);
    Expr matrices = frame.structure.space.volume(product.batch);
    Expr pieceDepth = roundUp(ceilDiv(frame.extent(k), pieces), schedule.getBlockK());
    tasks.add(matrices * pieces * rowBlocks * columnBlocks, [&](Val task) {
      BlockProduct::Side rhs{product.rhs, product.n,
                             takeCoordinate(frame, task, columnBlocks) * block};
      BlockProduct::Side lhs{product.lhs, m, takeCoordinate(frame, task, rowBlocks) * block};
      Val piece = takeCoordinate(frame, task, pieces);
      Point point = Point(frame).at(product.batch, task);
      Val begin = piece * frame.evaluate(pieceDepth);
      Val end = minimum(begin + frame.evaluate(pieceDepth), frame.lengthOf(k));
      BlockProduct::Sums sums = blocks.zeros();
      blocks.accumulate(sums, point, lhs, rhs, k, begin, end);

      auto sumAt = [&](int64_t row, int64_t vector) {
        return sums[row * blocks.vectors() + vector].get();
      };
      auto finish = [&] { blocks.store(*product.part, product.sum(), point, lhs, rhs, sumAt); };
      auto leave = [&] {
        blocks.forEachVector(lhs, rhs, sumAt, [&](Val row, const Lanes &columns, Val sum) {
          Val result = (task * frame.lengthOf(m) + row) * frame.lengthOf(product.n) + columns.first;
          partialAt(piece, result).store(sum, columns.mask);
        });
      };
      group.branch(isSplit, leave, finish);
      e.reconverge();
    });
  }

  /// Where the results are few, several threads share each one's pieces.
  void addTotals(emit::TaskList &tasks) const {
    constexpr int64_t wantedThreads = 1 << 16;
    constexpr int64_t typicalResults = 1 << 13;
    uint64_t wanted =
        wantedThreads / std::max<int64_t>(results.asConstant().value_or(typicalResults), 1);
    auto sharers =
        static_cast<int64_t>(std::bit_floor(std::clamp<uint64_t>(wanted, 1, group.size)));
    tasks.add(isSplit * group.groupsFor(results * sharers), [&](Val task) {
      Val number = (task * group.size + group.thread) / sharers;
      Val result = minimum(number, frame.evaluate(results - 1));
      Val member = group.thread & (sharers - 1);
      emit::Total total(Fn::Add, e.constant(0, dtypeOf(product.lhs)), pieces);
      e.loop(member, frame.evaluate(pieces), sharers,
             [&](Val piece) { total.add(partialAt(piece, result).load()); });
      Val sum = group.combine({total.get()}, sharers, std::plus()).front();
      e.when(eq(member, 0) & eq(number, result), [&] {
        Val column = takeCoordinate(frame, result, frame.extent(product.n));
        Val row = takeCoordinate(frame, result, frame.extent(m));
        Point point = Point(frame).at(product.batch, result).at(m, row).at(product.n, column);
        point.with(product.sum(), sum).store(product.part->stores);
      });
      e.reconverge();
    });
  }

private:
  /// The pieces' sums are `[piece][matrix][row][column]`.
  Ptr partialAt(Val piece, Val result) const {
    return partials + (piece * frame.evaluate(results) + result);
  }

  ThreadGroup &group;
  Frame &frame;
  GpuEmitter &e;
  const Product &product;
  GpuProductScheduleAttr schedule;
  unsigned m, k;
  /// `isSplit` is 1 if there are several pieces, and otherwise 0.
  Expr results, pieces, isSplit;
  Ptr partials;
};

} // namespace

int stagesOf(const KernelStructure &structure, ArrayRef<Product> products,
             GpuProductScheduleAttr schedule) {
  auto isWhole = [&](const Product &product) {
    return countPieces(structure, product, schedule.getBlock()) == 1;
  };
  return llvm::all_of(products, isWhole) ? 1 : 2;
}

Expr emitProducts(ThreadGroup &group, ArrayRef<Product> products, GpuProductScheduleAttr schedule,
                  int stage) {
  emit::TaskList tasks(group.frame);
  if (stage > 0) {
    for (const Product &product : products)
      ProductGenerator(group, product, schedule).addTotals(tasks);
    return tasks.size();
  }
  BlockProduct blocks(group, dtypeOf(products.front().lhs), schedule.getBlock(),
                      schedule.getBlockK(), schedule.getTile());
  for (const Product &product : products)
    ProductGenerator(group, product, schedule).addBlocks(tasks, blocks);
  addPlainParts(group, tasks);
  return tasks.size();
}

} // namespace tw::gpu
