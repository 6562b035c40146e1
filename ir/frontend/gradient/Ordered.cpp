// The rules for scatters, scans and Fourier transforms. A sort gives coordinates, so the gather
// behind it does its part.

#include "ir/frontend/builder/Fourier.h"
#include "ir/frontend/builder/Scatters.h"
#include "ir/frontend/gradient/Doubling.h"
#include "ir/frontend/gradient/Sweep.h"

namespace tw::gradient {

//===------------------------------------------------------------------------------------------===//
// Scatters
//===------------------------------------------------------------------------------------------===//

namespace {

/// Moves other tensors along the paths of one scatter.
class Paths {
public:
  Paths(GraphBuilder &graph, ScatterOp op)
      : graph(graph), indices(op.getIndices()), axes(op.getAxes()),
        shape(shapeOf(op.getUpdates())) {}

  Formula scatter(std::optional<Fn> fn, const Formula &data, const Formula &updates) const {
    return {graph, graph.scatter(fn, TW_TRY(data), TW_TRY(updates), indices, axes)};
  }

  /// The element that each update lands on.
  Formula gather(Formula data) const {
    for (auto [axis, source] : llvm::enumerate(axes))
      if (source != GatherOp::indexed)
        data = data.slice(static_cast<int64_t>(axis), 0, shape[source]);
    return data.then(&GraphBuilder::gather, indices, axes, shape);
  }

  /// False if each update is sure to have an element of its own.
  bool mayCollide() const {
    return llvm::any_of(llvm::seq(std::ssize(shape)), [&](int64_t axis) {
      return shape[axis] != 1 && !llvm::is_contained(axes, axis);
    });
  }

private:
  GraphBuilder &graph;
  SmallVector<Value> indices;
  ArrayRef<int64_t> axes;
  ArrayRef<Expr> shape;
};

struct Shares {
  Formula data, updates;
};

} // namespace

/// Of the updates of one element only the last counts.
static Shares throughReplacement(Sweep &sweep, ScatterOp op, const Paths &paths, const Formula &g) {
  Formula updates = paths.gather(g);
  if (paths.mayCollide()) {
    Formula numbers = elementOffsets(sweep.graph, shapeOf(op.getUpdates()));
    Formula last =
        paths.scatter(std::nullopt, sweep.zeros(op.getType().withDtype(DType::I64)), numbers);
    updates = select(paths.gather(last) == numbers, updates, 0);
  }
  return {paths.scatter(std::nullopt, g, sweep.zeros(typeOf(op.getUpdates()))), updates};
}

/// Equal extremes share the gradient.
static Shares throughExtreme(Sweep &sweep, ScatterOp op, const Paths &paths, const Formula &g) {
  auto isExtreme = [&](Value x, const Formula &extreme) {
    return (extreme == x) | (sweep.of(x) != x);
  };
  Formula isKept = isExtreme(op.getData(), sweep.of(op));
  Formula isTaken = isExtreme(op.getUpdates(), paths.gather(sweep.of(op)));
  Formula count = paths.scatter(Fn::Add, isKept.to(DType::I32), isTaken.to(DType::I32));
  Formula share = g / count.to(dtypeOf(op));
  return {select(isKept, share, 0), select(isTaken, paths.gather(share), 0)};
}

/// Each factor gets the product of the others.
static Shares throughProduct(Sweep &sweep, ScatterOp op, const Paths &paths, const Formula &g) {
  Formula updates = sweep.of(op.getUpdates());
  Formula share = paths.gather(g.real() * sweep.of(op.getData()).real());
  if (paths.mayCollide()) {
    Formula targets = paths.gather(elementOffsets(sweep.graph, shapeOf(op)));
    share = joinParts(share, productsOfOthersByKey(sweep.graph, updates, targets));
  }
  return {paths.scatter(Fn::Mul, g, updates), share.to(dtypeOf(op))};
}

Error pullBack(Sweep &sweep, ScatterOp op, const Formula &g) {
  if (op.getAlong())
    return invalid("a gradient cannot pass through the update of a cache");
  Paths paths(sweep.graph, op);
  auto share = [&]() -> Shares {
    std::optional<Fn> fn = op.getFn();
    if (!fn)
      return throughReplacement(sweep, op, paths, g);
    if (fn == Fn::Add)
      return {g, paths.gather(g)};
    return fn == Fn::Mul ? throughProduct(sweep, op, paths, g)
                         : throughExtreme(sweep, op, paths, g);
  };
  Shares shares = share();
  TW_TRY(sweep.add(op.getData(), shares.data));
  return sweep.add(op.getUpdates(), shares.updates);
}

//===------------------------------------------------------------------------------------------===//
// Scans
//===------------------------------------------------------------------------------------------===//

static Formula scanned(const Formula &x, Fn fn, ScanOp like, bool isExclusive) {
  return x.then(&GraphBuilder::scan, fn, static_cast<int64_t>(like.getAxis()), isExclusive);
}

/// For each element, the sum of `g` over the results that it is part of.
static Formula sumsFromEnd(ScanOp op, const Formula &g) {
  auto axis = static_cast<int64_t>(op.getAxis());
  return scanned(g.reversed(axis), Fn::Add, op, op.getExclusive()).reversed(axis);
}

/// An element gets the factors before it, times those between it and each result.
static Formula throughRunningProduct(Sweep &sweep, ScanOp op, const Formula &g) {
  Formula x = sweep.of(op.getInput());
  auto axis = static_cast<int64_t>(op.getAxis());
  return joinParts(scanned(x.real(), Fn::Mul, op, /*isExclusive=*/true),
                   sumsOfLaterProducts(sweep.graph, g, x, axis, op.getExclusive()))
      .to(dtypeOf(op));
}

/// Each result came from the last element before it that set or equalled the record.
static Formula throughRunningExtreme(Sweep &sweep, ScanOp op, const Formula &g) {
  auto axis = static_cast<int64_t>(op.getAxis());
  int64_t rank = op.getType().getRank();
  Formula x = sweep.of(op.getInput());
  Formula isRecord = (x == scanned(x, op.getFn(), op, false)) | (x != x);
  Formula steps = positions(sweep.graph, shapeOf(op)[axis], rank - 1 - axis);
  Formula source = scanned(select(isRecord, steps, 0), Fn::Max, op, op.getExclusive());
  // The first result of an exclusive scan has no source.
  Formula zeros = sweep.zeros(op.getType());
  Value updates = TW_TRY(select(source < 0, 0, g));
  return zeros.then(putAlongAxis, TW_TRY(max(source, 0)), updates, axis, Fn::Add);
}

Error pullBack(Sweep &sweep, ScanOp op, const Formula &g) {
  if (op.getFn() == Fn::Add)
    return sweep.add(op.getInput(), sumsFromEnd(op, g));
  return sweep.add(op.getInput(), op.getFn() == Fn::Mul ? throughRunningProduct(sweep, op, g)
                                                        : throughRunningExtreme(sweep, op, g));
}

//===------------------------------------------------------------------------------------------===//
// Fourier transforms
//===------------------------------------------------------------------------------------------===//

/// The transform is linear, and its transpose is the one with the opposite sign.
Error pullBack(Sweep &sweep, FourierOp op, const Formula &g) {
  ArrayRef<Expr> shape = shapeOf(op.getInput());
  int64_t inParts = op.getFromReal() ? 1 : 2;
  int64_t outParts = op.getToReal() ? 1 : 2;
  Expr length = floorDiv(shape.back(), inParts);
  Formula numbers =
      g.reshape(joined({shape.drop_back(), {floorDiv(shapeOf(op).back(), outParts), outParts}}));
  Fourier back{length, length, op.getInverse() ? -1 : 1, inParts};
  return sweep.add(op.getInput(), numbers.then(fourierTransform, back).reshape(shape));
}

} // namespace tw::gradient
