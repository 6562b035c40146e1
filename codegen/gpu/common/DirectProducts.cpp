// Products whose depth or columns are too few for blocks in shared memory. A thread computes a tile
// in registers, and leaves it to the cache to share operands with its neighbours.
//
// Neighbouring threads take the next columns, then the next group of channels, then the next row.
// So a thread's own rows lie far apart, and so do its columns unless rows start on whole vectors.

#include "codegen/gpu/common/GpuGenerators.h"

namespace tw::gpu {
namespace {

/// A run along the depth is unrolled up to this length.
constexpr int64_t longestUnrolled = 32;

class DirectProduct {
public:
  DirectProduct(ThreadGroup &group, const Product &product, GpuDirectScheduleAttr schedule)
      : frame(group.frame), e(group.e), product(product), lanes(schedule.getLanes()),
        tile(schedule.getTile()), m(frame.join(product.rows)), columns(frame.extent(product.n)),
        isWhole(exactDiv(columns, lanes)), tiles(ceilDiv(frame.extent(m), tile)) {
    for (unsigned index : product.batch.list())
      if (product.rows.empty() || index > product.rows.list().back())
        groups |= IndexSet::of(index);
    while (!exactDiv(frame.extent(product.k), depthLanes))
      depthLanes /= 2;
  }

  Expr threads() const {
    return frame.structure.space.volume(product.batch) * tiles * ceilDiv(columns, lanes);
  }

  void compute(Val number) const {
    Val column = takeCoordinate(frame, number, ceilDiv(columns, lanes)) * (isWhole ? lanes : 1);
    Val inGroups = takeCoordinate(frame, number, frame.structure.space.volume(groups));
    Val firstRow = takeCoordinate(frame, number, tiles);
    Point matrix = Point(frame).at(groups, inGroups).at(product.batch - groups, number);
    auto rowOf = [&](int64_t row) { return firstRow + frame.evaluate(row * tiles); };
    SmallVector<Point, 0> rows;
    SmallVector<Var> sums;
    for (int64_t row = 0; row < tile; ++row) {
      rows.push_back(matrix.at(m, minimum(rowOf(row), frame.lengthOf(m) - 1)));
      sums.emplace_back(e.constant(0, dtypeOf(product.lhs), lanes));
    }

    matrix.loopOver(product.taps.list(), [&](const Point &atTap) {
      auto addStep = [&](Val depth) {
        SmallVector<Val> right = readColumns(atTap, column, depth);
        for (auto [row, sum] : llvm::zip_equal(rows, sums)) {
          Point point = row;
          for (unsigned tap : product.taps.list())
            point = point.at(tap, atTap.scalar(Expr::index(tap)));
          Val left = point.along(product.k, {depth, depthLanes, {}}).get(product.lhs);
          for (auto [lane, vector] : llvm::enumerate(right))
            sum.set(mulAdd(laneOf(left, static_cast<int64_t>(lane)), vector, sum.get()));
        }
      };
      Expr run = frame.extent(product.k);
      if (run.asConstant().value_or(INT64_MAX) > longestUnrolled)
        return e.loop(0, frame.evaluate(run), depthLanes, addStep);
      for (int64_t depth = 0; depth < run.constantTerm(); depth += depthLanes)
        addStep(e.constant(depth));
    });

    for (int64_t row = 0; row < tile; ++row)
      e.when(rowOf(row) < frame.lengthOf(m), [&] { store(rows[row], column, sums[row].get()); });
  }

private:
  Val columnOf(Val first, int64_t lane) const {
    return first + frame.evaluate(isWhole ? lane : lane * ceilDiv(columns, lanes));
  }

  void store(const Point &row, Val column, Val sums) const {
    if (isWhole)
      return row.along(product.n, {column, lanes, {}})
          .with(product.sum(), sums)
          .store(product.part->stores);
    for (int64_t lane = 0; lane < lanes; ++lane)
      e.when(columnOf(column, lane) < frame.evaluate(columns), [&] {
        row.at(product.n, columnOf(column, lane))
            .with(product.sum(), laneOf(sums, lane))
            .store(product.part->stores);
      });
  }

  /// The thread's columns, at each of `depthLanes` places from `depth` on.
  SmallVector<Val> readColumns(const Point &point, Val column, Val depth) const {
    auto places = llvm::seq(depthLanes);
    if (isWhole && frame.structure.contiguityOf(product.rhs, product.k) <= 0)
      return llvm::map_to_vector(places, [&](int64_t place) {
        return point.at(product.k, depth + place)
            .along(product.n, {column, lanes, {}})
            .get(product.rhs);
      });
    auto runs = llvm::map_to_vector(llvm::seq(lanes), [&](int64_t lane) {
      return point.at(product.n, minimum(columnOf(column, lane), frame.evaluate(columns - 1)))
          .along(product.k, {depth, depthLanes, {}})
          .get(product.rhs);
    });
    return llvm::map_to_vector(places, [&](int64_t place) {
      return emit::fromLanes(lanes, [&](int64_t lane) { return laneOf(runs[lane], place); });
    });
  }

  Frame &frame;
  GpuEmitter &e;
  const Product &product;
  int64_t lanes, tile, depthLanes = 4;
  unsigned m;
  Expr columns;
  /// True if the columns fill their last vector.
  bool isWhole;
  Expr tiles;
  /// The indices of the batch that move faster than the rows.
  IndexSet groups;
};

} // namespace

Expr emitDirectProducts(ThreadGroup &group, ArrayRef<Product> products,
                        GpuDirectScheduleAttr schedule) {
  emit::TaskList tasks(group.frame);
  for (const Product &product : products) {
    DirectProduct direct(group, product, schedule);
    tasks.add(group.groupsFor(direct.threads()), [&](Val task) {
      group.withItem(task, direct.threads(), [&](Val number) { direct.compute(number); });
    });
  }
  addPlainParts(group, tasks);
  return tasks.size();
}

} // namespace tw::gpu
