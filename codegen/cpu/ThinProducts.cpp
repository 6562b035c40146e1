// Products with a few rows, whose right operand is no weight. Packing that would take longer than
// multiplying, so it is read where it is, along whichever index is contiguous.
//
//   a task is one block of columns
//   along the columns:  for a few steps of the depth at a time, add those rows to the sums in L1
//   along the depth:    for a vector of columns at a time, sum each one and then across the lanes
//   run the epilogue

#include "codegen/cpu/DeepSums.h"
#include "codegen/cpu/Generators.h"
#include "codegen/cpu/Transposition.h"
#include "codegen/emit/Total.h"

namespace tw::cpu {
namespace {

/// With more rows than this, packing the right operand is worth its cost.
constexpr int64_t mostRows = 3;
/// Rows of the right operand that are read side by side: few enough for the processor to prefetch
/// each, and for one set of L1 to hold them.
constexpr int64_t stepsAtOnce = 8;
constexpr int64_t vectorsAtOnce = 4;
/// In vectors. Runs along the columns should be long; otherwise a narrow block balances better.
constexpr int64_t wideBlock = 32, narrowBlock = 4;

class ThinGenerator {
public:
  ThinGenerator(Frame &frame, const Product &product, int64_t lanes)
      : frame(frame), product(product), e(frame.emitter), dtype(dtypeOf(product.lhs)), lanes(lanes),
        m(frame.join(product.rows)),
        readsColumns(frame.structure.contiguityOf(product.rhs, product.n) > 0),
        blockN(lanes * (readsColumns ? wideBlock : narrowBlock)),
        sums(frame.allocate(dtype, mostRows * blockN)),
        deepSums(frame, product, mostRows * blockN, lanes) {}

  void emit(TaskList &tasks, const Expr &isThin) const {
    Expr blocks = ceilDiv(frame.extent(product.n), blockN);
    tasks.add(isThin * frame.structure.space.volume(product.batch) * blocks, [&](Val task) {
      Span columns = Span::block(frame, product.n, takeCoordinate(frame, task, blocks), blockN);
      Point point = Point(frame).at(product.batch, task);
      sum(point, columns);
      forEachRow(point, columns, [&](Point &row, Ptr rowSums) { finish(row, columns, rowSums); });
    });
  }

private:
  /// `body` gets the row's sums, to be indexed by the column.
  void forEachRow(const Point &point, const Span &columns,
                  llvm::function_ref<void(Point &, Ptr)> body) const {
    e.loop(0, frame.lengthOf(m), 1, [&](Val number) {
      Point row = point.at(m, number);
      body(row, sums + (number * blockN - columns.begin));
    });
  }

  void sum(const Point &point, const Span &columns) const {
    Val count = frame.lengthOf(m) * blockN;
    e.loop(0, count, lanes, [&](Val i) { (sums + i).store(e.constant(0, dtype, lanes)); });
    int64_t size = emit::longestRun * (readsColumns ? 1 : lanes);
    Val blocks = frame.evaluate(ceilDiv(frame.extent(product.k), size));
    e.loop(0, blocks, 1, [&](Val block) {
      deepSums.beforeBlock(block, blocks, sums, count);
      Span depth = Span::block(frame, product.k, block, size);
      readsColumns ? addAlongColumns(point, columns, depth) : addAlongDepth(point, columns, depth);
    });
  }

  void addAlongColumns(const Point &point, const Span &columns, const Span &depth) const {
    auto add = [&](Val first, int64_t count) {
      forEachRow(point, columns, [&](Point &row, Ptr rowSums) {
        SmallVector<Point, 0> steps;
        for (int64_t step = 0; step < count; ++step)
          steps.emplace_back(row.at(product.k, first + step)).hoist(product.lhs);
        forEachWideVector(columns, lanes, count > 1 ? vectorsAtOnce : 1, [&](const Lanes &range) {
          Val group = e.constant(0, dtype, range.count);
          for (Point &step : steps)
            group =
                mulAdd(step.get(product.lhs), step.along(product.n, range).get(product.rhs), group);
          (rowSums + range.first).store((rowSums + range.first).load(range.count) + group);
        });
      });
    };
    Val rest = depth.end & -stepsAtOnce;
    e.loop(depth.begin, rest, stepsAtOnce, [&](Val k) { add(k, stepsAtOnce); });
    if (depth.multipleOf % stepsAtOnce != 0)
      e.loop(rest, depth.end, 1, [&](Val k) { add(k, 1); });
  }

  void addAlongDepth(const Point &point, const Span &columns, const Span &depth) const {
    e.loop(columns.begin, columns.end, lanes, [&](Val first) {
      forEachRow(point, columns, [&](Point &row, Ptr rowSums) {
        Val block = dotEach(row, product.lhs, product.rhs, depth, columns, first, lanes);
        (rowSums + first).store((rowSums + first).load(lanes) + block);
      });
    });
  }

  void finish(Point &row, const Span &columns, Ptr rowSums) const {
    Value dot = product.sum();
    row.hoist(product.part->values(), dot);
    forEachVector(columns, lanes, [&](const Lanes &range) {
      Point point = row.along(product.n, range);
      point.set(dot, (rowSums + range.first).load(lanes));
      point.store(product.part->stores);
    });
  }

  Frame &frame;
  const Product &product;
  Emitter &e;
  DType dtype;
  int64_t lanes;
  unsigned m;
  bool readsColumns;
  int64_t blockN;
  Ptr sums;
  DeepSums deepSums;
};

} // namespace

Expr addThinProduct(Frame &frame, const Product &product, TaskList &tasks, int64_t lanes) {
  const KernelStructure &structure = frame.structure;
  bool isContiguous = structure.contiguityOf(product.rhs, product.n) > 0 ||
                      (structure.contiguityOf(product.rhs, product.k) > 0 &&
                       structure.contiguityOf(product.lhs, product.k) > 0);
  if (!isContiguous || !product.taps.empty())
    return 0;
  Expr isThin = isAtMost(structure.space.volume(product.rows), mostRows);
  if (isThin != 0)
    ThinGenerator(frame, product, lanes).emit(tasks, isThin);
  return isThin;
}

} // namespace tw::cpu
