// The rules for ops that only move elements, and for convolution. None of them scatters unless its
// op gathers or its positions change with a loop's counter.

#include "ir/dialect/Symbols.h"
#include "ir/frontend/builder/Windows.h"
#include "ir/frontend/gradient/Sweep.h"

namespace tw::gradient {

using Axes = SmallVector<int64_t>;

static Axes inverseOf(ArrayRef<int64_t> permutation) {
  Axes inverse(permutation.size());
  for (auto [axis, source] : llvm::enumerate(permutation))
    inverse[source] = static_cast<int64_t>(axis);
  return inverse;
}

Formula placed(Sweep &sweep, const Formula &x, ArrayRef<Expr> before, ArrayRef<Expr> shape) {
  Value value = TW_TRY(x);
  Shape after;
  for (auto [start, size, whole] : llvm::zip_equal(before, shapeOf(value), shape))
    after.push_back(whole - start - size);
  return x.then(&GraphBuilder::pad, sweep.graph.scalar(dtypeOf(value), 0), before, after);
}

/// Replaces `count` axes from `first` on by axes of the sizes `parts`.
static Formula regrouped(const Formula &x, int64_t first, int64_t count, ArrayRef<Expr> parts) {
  ArrayRef<Expr> old = shapeOf(TW_TRY(x));
  return x.reshape(joined({old.take_front(first), parts, old.drop_front(first + count)}));
}

/// Adds `g` to the cotangent of the input of `view`, at the positions that the view reads.
static Error scatterBack(Sweep &sweep, ViewOp view, const Formula &g) {
  Value input = view->getOperand(0);
  ArrayRef<Expr> shape = shapeOf(view->getResult(0));
  Shape position;
  for (auto [axis, size] : llvm::enumerate(shape))
    position.push_back(size == 1 ? 0 : Expr::index(axis));
  SmallVector<Value> indices;
  Axes axes;
  for (const Expr &coordinate : view.getInputPosition(position)) {
    std::optional<unsigned> same = coordinate.asIndex();
    axes.push_back(same ? *same : GatherOp::indexed);
    Shape varying(shape.size(), 1);
    for (unsigned axis : coordinate.indices().list())
      varying[axis] = shape[axis];
    if (!same)
      indices.push_back(TW_TRY(sweep.graph.iota(DType::I64, coordinate, varying)));
  }
  Value sofar = TW_TRY(sweep.take(input));
  return sweep.add(input,
                   {sweep.graph, sweep.graph.scatter(Fn::Add, sofar, TW_TRY(g), indices, axes)});
}

Error pullBack(Sweep &sweep, ReshapeOp op, const Formula &g) {
  return sweep.add(op.getInput(), g.reshape(shapeOf(op.getInput())));
}

Error pullBack(Sweep &sweep, TransposeOp op, const Formula &g) {
  return sweep.add(op.getInput(), g.transpose(inverseOf(op.getPermutation())));
}

Error pullBack(Sweep &sweep, BroadcastOp op, const Formula &g) {
  return sweep.add(op.getInput(), g);
}

static bool movesWithCounter(SliceOp op) {
  return llvm::any_of(op.getStarts(), [&](const Expr &start) {
    return changesInCall(start, op->getParentOfType<GraphOp>());
  });
}

Error pullBack(Sweep &sweep, SliceOp op, const Formula &g) {
  if (op.getType().getNumElements() == 0)
    return Error::success();
  if (movesWithCounter(op))
    return scatterBack(sweep, op, g);
  Formula forwards = g;
  Shape before(op.getStarts());
  for (auto [number, step, size] : llvm::enumerate(op.getSteps(), op.getType().getShape())) {
    auto axis = static_cast<int64_t>(number);
    if (size == 1)
      continue;
    if (step < 0) {
      forwards = forwards.reversed(axis);
      before[axis] += (size - 1) * step;
    }
    forwards = forwards.then(spreadOut, axis, std::abs(step));
  }
  return sweep.add(op.getInput(), placed(sweep, forwards, before, shapeOf(op.getInput())));
}

Error pullBack(Sweep &sweep, ConcatOp op, const Formula &g) {
  auto axis = static_cast<int64_t>(op.getAxis());
  Expr start = 0;
  for (Value input : op.getInputs()) {
    TW_TRY(sweep.add(input, g.slice(axis, start, shapeOf(input)[axis])));
    start += shapeOf(input)[axis];
  }
  return Error::success();
}

Error pullBack(Sweep &sweep, PadOp op, const Formula &g) {
  ArrayRef<Expr> inner = shapeOf(op.getInput());
  TW_TRY(sweep.add(op.getInput(),
                   g.then(&GraphBuilder::slice, op.getBefore(), Axes(inner.size(), 1), inner)));
  if (!sweep.isActive(op.getFill()))
    return Error::success();
  Formula interior = filled(sweep.graph, DType::Bool, 1, inner);
  Formula isInside = placed(sweep, interior, op.getBefore(), op.getType().getShape());
  return sweep.add(op.getFill(), select(isInside, 0, g));
}

Error pullBack(Sweep &sweep, GatherOp op, const Formula &g) {
  // An index may come thousands of times, and a running total in bf16 stops at 256.
  DType wide = arithmeticTypeOf(dtypeOf(op));
  Formula sofar = sweep.of(TW_TRY(sweep.take(op.getData()))).to(wide);
  auto indices = llvm::to_vector_of<Value>(op.getIndices());
  Formula sums(sweep.graph, sweep.graph.scatter(Fn::Add, TW_TRY(sofar), TW_TRY(g.to(wide)), indices,
                                                op.getAxes()));
  return sweep.add(op.getData(), sums.to(dtypeOf(op)));
}

//===------------------------------------------------------------------------------------------===//
// Windows
//===------------------------------------------------------------------------------------------===//

/// `g` has windows along `axis` and their taps along the next. This sums all that land on each
/// element. Once the two axes are joined those lie a constant distance apart, so the sum is itself
/// a pool.
static Formula sumWindows(Sweep &sweep, Formula g, int64_t axis, int64_t stride, int64_t dilation) {
  // Each window must start one block after the last. A block is `stride` taps, if those are dense.
  int64_t phases = dilation == 1 ? stride : 1;
  g = g.then(spreadOut, axis, stride / phases);
  Shape padded(shapeOf(TW_TRY(g)));
  int64_t blocks = llvm::divideCeilSigned(padded[axis + 1].constantTerm(), phases);
  Shape before(padded.size(), 0);
  before[axis] = (blocks - 1) * dilation;
  Expr size = padded[axis] + before[axis];
  padded[axis] = size + before[axis];
  padded[axis + 1] = blocks * phases;

  Expr length = padded[axis] * blocks;
  g = regrouped(placed(sweep, g, before, padded), axis, 2, {length, phases});
  if (blocks > 1) {
    Shape diagonals(shapeOf(TW_TRY(g)));
    diagonals[axis] = size;
    diagonals.push_back(blocks);
    g = g.slice(axis, blocks - 1, length - (blocks - 1))
            .then(&GraphBuilder::window, Axes{axis}, Axes{blocks}, Axes{dilation * blocks - 1},
                  diagonals)
            .sum(-1)
            .dropAxes(-1);
  }
  return regrouped(g, axis, 2, size * phases);
}

Error pullBack(Sweep &sweep, WindowOp op, const Formula &g) {
  ArrayRef<Expr> shape = shapeOf(op.getInput());
  ArrayRef<int64_t> axes = op.getAxes();
  if (op.getType().getNumElements() == 0)
    return Error::success();
  if (!llvm::all_of(op.getType().getShape().drop_front(shape.size()),
                    std::mem_fn(&Expr::asConstant)))
    return scatterBack(sweep, op, g);

  // Taps are too few to fill a vector, so the last axis without windows, a pool's channels, goes
  // innermost. Each axis with windows is followed by its taps.
  Axes layout = llvm::filter_to_vector(
      llvm::seq(std::ssize(shape)), [&](int64_t axis) { return !llvm::is_contained(axes, axis); });
  int64_t first = std::max<int64_t>(std::ssize(layout) - 1, 0);
  Axes withTaps = layout;
  layout.insert(layout.begin() + first, axes.begin(), axes.end());
  for (int64_t number : llvm::seq(std::ssize(axes)))
    withTaps.insert(withTaps.begin() + first + 2 * number,
                    {axes[number], std::ssize(shape) + number});

  Formula sums = g.transpose(withTaps);
  for (int64_t number : llvm::seq(std::ssize(axes)))
    sums =
        sumWindows(sweep, sums, first + number, op.getStrides()[number], op.getDilations()[number]);
  Shape whole = llvm::map_to_vector<4>(layout, [&](int64_t axis) { return shape[axis]; });
  return sweep.add(op.getInput(),
                   placed(sweep, sums, Shape(shape.size(), 0), whole).transpose(inverseOf(layout)));
}

//===------------------------------------------------------------------------------------------===//
// Convolution
//===------------------------------------------------------------------------------------------===//

/// The transposed convolution.
static Formula inputCotangent(Sweep &sweep, ConvOp op, const Formula &g) {
  auto rank = std::ssize(op.getTaps());
  SmallVector<Slide> slides;
  for (auto [taps, stride, dilation] : llvm::zip(op.getTaps(), op.getStrides(), op.getDilations()))
    slides.push_back({taps, stride, dilation});
  Shape origin(rank + 2, 0);
  Value weights =
      TW_TRY(sweep.of(op.getWeights()).transpose(axisOrder({rank + 1, rank}, 0, rank, {})));
  Formula reached =
      g.transpose(axisOrder({0, rank + 1}, 1, rank, {}))
          .then(convolveTransposed, weights, slides, static_cast<int64_t>(op.getGroups()))
          .transpose(axisOrder(0, 2, rank, 1));
  return placed(sweep, reached, origin, shapeOf(op.getInput()));
}

/// A convolution of the input with `g`, in which the channels are the batch and the batch is the
/// channels. The strides and the dilations change places too.
static Formula weightCotangent(Sweep &sweep, ConvOp op, const Formula &g) {
  auto rank = std::ssize(op.getTaps());
  auto groups = static_cast<int64_t>(op.getGroups());
  Expr channels = shapeOf(op.getWeights())[rank];
  Expr batch = op.getType().getShape().front();
  Formula input = regrouped(sweep.of(op.getInput()), rank + 1, 1, {groups, channels})
                      .transpose(axisOrder(rank + 2, 1, rank + 1, 0));
  Shape shape = joined({channels, op.getTaps(), op.getType().getShape().back()});
  return regrouped(input, rank + 1, 2, batch * groups)
      .then(&GraphBuilder::conv, TW_TRY(g.transpose(axisOrder({}, 1, rank, {0, rank + 1}))),
            op.getDilations(), op.getStrides(), groups, shape)
      .transpose(axisOrder({}, 1, rank, {0, rank + 1}));
}

Error pullBack(Sweep &sweep, ConvOp op, const Formula &g) {
  if (op.getType().getNumElements() == 0 || typeOf(op.getWeights()).getNumElements() == 0)
    return Error::success();
  if (sweep.isActive(op.getInput()))
    TW_TRY(sweep.add(op.getInput(), inputCotangent(sweep, op, g)));
  if (sweep.isActive(op.getWeights()))
    TW_TRY(sweep.add(op.getWeights(), weightCotangent(sweep, op, g)));
  return Error::success();
}

} // namespace tw::gradient
