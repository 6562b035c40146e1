#include "codegen/gpu/common/BlockProduct.h"

#include "runtime/core/Executable.h"

namespace tw::gpu {

/// Brings one step of an operand into shared memory, by way of registers, so that its loads are in
/// flight while the step before it is multiplied.
class BlockProduct::Copier {
public:
  Copier(const BlockProduct &product, const Point &point, const Side &side, unsigned k, Ptr steps)
      : product(product), group(product.group), frame(group.frame), side(side), k(k), steps(steps),
        point(point.without(frame.membersOf(k) | frame.membersOf(side.index))) {
    if (side.resident)
      return;
    // Neighbouring threads read neighbouring memory.
    unsigned depthRun = frame.innermostOf(k);
    unsigned ownRun = frame.innermostOf(side.index);
    isAlongDepth = frame.structure.contiguityOf(side.value, depthRun) >
                   frame.structure.contiguityOf(side.value, ownRun);
    width = exactDiv(frame.extent(isAlongDepth ? depthRun : ownRun), lanes) ? lanes : 1;
    int64_t count = product.block * product.depthStep / width;
    int64_t across = (isAlongDepth ? product.depthStep : product.block) / width;
    for (int64_t start = 0; start < count; start += group.size) {
      Val number = (group.thread + start) & (count - 1); // Spare threads repeat the work of others.
      Val along = (number & (across - 1)) * width;
      Val other = number / across;
      Val own = isAlongDepth ? other : along;
      Val position = minimum(side.first + own,
                             frame.evaluate(frame.extent(side.index) - (isAlongDepth ? 1 : width)));
      pieces.push_back({own, isAlongDepth ? along : other,
                        this->point.along(side.index, {position, isAlongDepth ? 1 : width, {}}),
                        Var(group.e.constant(0, product.dtype, width))});
    }
  }

  /// Past `end` it gives zeros.
  void fetch(Val begin, Val end) const {
    for (const Piece &piece : pieces) {
      Val depth = begin + piece.depth;
      piece.value.set(0);
      group.e.when(depth < end, [&] {
        Point here = piece.point.along(k, {depth, isAlongDepth ? width : 1, {}});
        piece.value.set(here.get(side.value));
      });
    }
  }

  void commit(Val half) const {
    for (const Piece &piece : pieces) {
      Ptr target = step(half, {}) + (piece.depth * product.stride() + piece.own);
      Val value = piece.value.get();
      if (!isAlongDepth) {
        target.aligned(std::min(rt::gpuAlignment, width * sizeOf(product.dtype))).store(value);
        continue;
      }
      for (int64_t lane = 0; lane < width; ++lane)
        (target + lane * product.stride()).store(laneOf(value, lane));
    }
  }

  /// The step that is `done` deep into the product, and so in `half` of the buffer.
  Ptr step(Val half, Val done) const {
    return side.resident ? side.resident + done * product.stride()
                         : steps + half * (product.depthStep * product.stride());
  }

private:
  /// One vector, and its place in the step.
  struct Piece {
    Val own, depth;
    Point point;
    Var value;
  };

  const BlockProduct &product;
  ThreadGroup &group;
  const Frame &frame;
  const Side &side;
  unsigned k;
  Ptr steps;
  Point point;
  bool isAlongDepth = false;
  int64_t width = 1;
  SmallVector<Piece, 0> pieces;
};

BlockProduct::BlockProduct(ThreadGroup &group, DType dtype, int64_t block, int64_t depthStep,
                           int64_t tile)
    : group(group), dtype(dtype), block(block), depthStep(depthStep), tile(tile),
      lhsSteps(group.share(dtype, 2 * depthStep * stride())),
      rhsSteps(group.share(dtype, 2 * depthStep * stride())) {}

// A thread's vectors lie far apart, so that the threads' reads of one vector each are contiguous.
Val BlockProduct::rowOf(int64_t row) const {
  return group.thread / threadsInRow() * lanes +
         (row / lanes * threadsInRow() * lanes + row % lanes);
}

Val BlockProduct::columnOf(int64_t vector) const {
  return (group.thread & (threadsInRow() - 1)) * lanes + vector * threadsInRow() * lanes;
}

BlockProduct::Sums BlockProduct::zeros() const {
  Sums sums;
  for (int64_t i = 0; i < tile * vectors(); ++i)
    sums.emplace_back(group.e.constant(0, dtype, lanes));
  return sums;
}

void BlockProduct::multiply(const Sums &sums, Ptr lhs, Ptr rhs) const {
  SmallVector<Ptr> rows;
  SmallVector<Ptr> columns;
  for (int64_t vector = 0; vector < vectors(); ++vector) {
    rows.push_back(lhs + rowOf(vector * lanes));
    columns.push_back(rhs + columnOf(vector));
  }
  auto totals = llvm::map_to_vector(sums, std::mem_fn(&Var::get));
  for (int64_t k = 0; k < depthStep; ++k) {
    auto read = [&](Ptr start) {
      return (start + k * stride()).aligned(rt::gpuAlignment).load(lanes);
    };
    auto left = llvm::map_to_vector(rows, read);
    auto right = llvm::map_to_vector(columns, read);
    for (int64_t row = 0; row < tile; ++row) {
      Val scalar = broadcast(laneOf(left[row / lanes], row % lanes), lanes);
      for (int64_t vector = 0; vector < vectors(); ++vector) {
        Val &total = totals[row * vectors() + vector];
        total = mulAdd(scalar, right[vector], total);
      }
    }
  }
  for (auto [sum, total] : llvm::zip_equal(sums, totals))
    sum.set(total);
}

void BlockProduct::accumulate(const Sums &sums, const Point &point, const Side &lhs,
                              const Side &rhs, unsigned k, Val begin, Val end) {
  Copier left(*this, point, lhs, k, lhsSteps);
  Copier right(*this, point, rhs, k, rhsSteps);
  auto advance = [&](Val next, Val half, llvm::function_ref<void()> meanwhile) {
    left.fetch(next, end);
    right.fetch(next, end);
    meanwhile();
    left.commit(half);
    right.commit(half);
    group.e.barrier();
  };
  advance(begin, group.e.constant(0), [] {});
  group.e.loop(0, end - begin, depthStep, [&](Val done) {
    Val half = (done / depthStep) & 1;
    advance(begin + done + depthStep, half ^ 1,
            [&] { multiply(sums, left.step(half, done), right.step(half, done)); });
  });
}

void BlockProduct::store(const Part &part, Value dot, const Point &point, const Side &lhs,
                         const Side &rhs, SumAt sumAt) const {
  forEachVector(lhs, rhs, sumAt, [&](Val row, const Lanes &columns, Val sum) {
    point.at(lhs.index, row).along(rhs.index, columns).with(dot, sum).store(part.stores);
  });
}

void BlockProduct::forEachVector(const Side &lhs, const Side &rhs, SumAt sumAt,
                                 llvm::function_ref<void(Val, const Lanes &, Val)> visit) const {
  const Frame &frame = group.frame;
  Expr columns = frame.extent(rhs.index);
  for (int64_t row = 0; row < tile; ++row)
    for (int64_t vector = 0; vector < vectors(); ++vector) {
      Val m = lhs.first + rowOf(row);
      Val n = rhs.first + columnOf(vector);
      Val left = frame.evaluate(columns) - n;
      group.e.when((m < frame.lengthOf(lhs.index)) & (left > 0), [&] {
        Val mask = exactDiv(columns, lanes) ? Val() : firstLanes(left, lanes);
        visit(m, {n, lanes, mask}, sumAt(row, vector));
      });
    }
}

} // namespace tw::gpu
