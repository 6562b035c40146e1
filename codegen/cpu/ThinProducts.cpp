// Products with a few rows, whose right operand is no weight. Packing that would take longer than
// multiplying, so it is read where it is, along whichever index is contiguous.
//
//   a task is one block of columns
//   along the columns:  for a few steps of the depth at a time, add those rows to the sums in L1
//   along the depth:    for a vector of columns at a time, sum each one and then across the lanes
//   run the epilogue

#include "codegen/cpu/Generators.h"
#include "codegen/cpu/Transposition.h"

namespace tw::cpu {
namespace {

/// With more, packing is repaid.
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
        m(frame.join(product.rows)), depth(Span::whole(frame, product.k)),
        readsColumns(frame.structure.contiguityOf(product.rhs, product.n) > 0),
        blockN(lanes * (readsColumns ? wideBlock : narrowBlock)),
        sums(frame.allocate(dtype, mostRows * blockN)) {}

  void emit(TaskList &tasks, const Expr &isThin) const {
    Expr blocks = ceilDiv(frame.extent(product.n), blockN);
    tasks.add(isThin * frame.structure.space.volume(product.batch) * blocks, [&](Val task) {
      Span columns = Span::block(frame, product.n, takeCoordinate(frame, task, blocks), blockN);
      Point point = Point(frame).at(product.batch, task);
      readsColumns ? sumAlongColumns(point, columns) : sumAlongDepth(point, columns);
      forEachRow(point, columns, [&](Point &row, Ptr rowSums) { finish(row, columns, rowSums); });
    });
  }

private:
  /// `body` gets the row's sums, to be indexed by the column.
  void forEachRow(const Point &point, const Span &columns,
                  llvm::function_ref<void(Point &, Ptr)> body) const {
    e.loop(0, frame.evaluate(frame.extent(m)), 1, [&](Val number) {
      Point row = point.at(m, number);
      body(row, sums + (number * blockN - columns.begin));
    });
  }

  void sumAlongColumns(const Point &point, const Span &columns) const {
    e.loop(0, mostRows * blockN, lanes,
           [&](Val offset) { (sums + offset).store(e.constant(0, dtype, lanes)); });
    auto add = [&](Val first, int64_t count) {
      forEachRow(point, columns, [&](Point &row, Ptr rowSums) {
        SmallVector<Point, 0> steps;
        for (int64_t step = 0; step < count; ++step)
          steps.emplace_back(row.at(product.k, first + step)).hoist(product.lhs);
        forEachWideVector(columns, lanes, count > 1 ? vectorsAtOnce : 1, [&](const Lanes &range) {
          Val sum = e.constant(0, dtype, range.count);
          for (Point &step : steps)
            sum = mulAdd(step.get(product.lhs), step.along(product.n, range).get(product.rhs), sum);
          (rowSums + range.first).store((rowSums + range.first).load(range.count) + sum);
        });
      });
    };
    Val rest = depth.end & -stepsAtOnce;
    e.loop(0, rest, stepsAtOnce, [&](Val k) { add(k, stepsAtOnce); });
    if (depth.multipleOf % stepsAtOnce != 0)
      e.loop(rest, depth.end, 1, [&](Val k) { add(k, 1); });
  }

  void sumAlongDepth(const Point &point, const Span &columns) const {
    e.loop(columns.begin, columns.end, lanes, [&](Val first) {
      forEachRow(point, columns, [&](Point &row, Ptr rowSums) {
        (rowSums + first)
            .store(dotEach(row, product.lhs, product.rhs, depth, columns, first, lanes));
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
  Span depth;
  bool readsColumns;
  int64_t blockN;
  Ptr sums;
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
