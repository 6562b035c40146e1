// The rules for ops that only move elements, and for convolution. None of them scatters unless its
// op gathers or its positions change with a loop's counter.

#include "ir/builder/Windows.h"
#include "ir/gradient/Sweep.h"

namespace tw::gradient {

using Axes = SmallVector<int64_t>;

/// `x` at position `before` in zeros of `shape`. What does not fit is cut off.
static Formula placed(Sweep &sweep, const Formula &x, ArrayRef<Expr> before, ArrayRef<Expr> shape) {
  Value value = TW_TRY(x);
  Shape after;
  for (auto [start, size, whole] : llvm::zip_equal(before, shapeOf(value), shape))
    after.push_back(whole - start - size);
  return x.then(&GraphBuilder::pad, sweep.graph.scalar(dtypeOf(value), 0), before, after);
}

/// The same along one axis.
static Formula placed(Sweep &sweep, const Formula &x, int64_t axis, const Expr &start,
                      const Expr &size) {
  Shape shape(shapeOf(TW_TRY(x)));
  Shape before(shape.size(), 0);
  shape[axis] = size;
  before[axis] = start;
  return placed(sweep, x, before, shape);
}

/// Replaces `count` axes from `first` on by axes of the sizes `parts`.
static Formula regrouped(const Formula &x, int64_t first, int64_t count, ArrayRef<Expr> parts) {
  ArrayRef<Expr> old = shapeOf(TW_TRY(x));
  Shape shape(old.take_front(first));
  llvm::append_range(shape, parts);
  llvm::append_range(shape, old.drop_front(first + count));
  return x.reshape(shape);
}

/// Each element along `axis`, followed by `step - 1` zeros.
static Formula spread(Sweep &sweep, const Formula &x, int64_t axis, int64_t step) {
  if (step == 1)
    return x;
  Expr size = shapeOf(TW_TRY(x))[axis];
  return regrouped(placed(sweep, x.insertAxes(axis + 1), axis + 1, 0, step), axis, 2, size * step);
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
  Axes inverse(op.getPermutation().size());
  for (auto [axis, source] : llvm::enumerate(op.getPermutation()))
    inverse[source] = static_cast<int64_t>(axis);
  return sweep.add(op.getInput(), g.transpose(inverse));
}

Error pullBack(Sweep &sweep, BroadcastOp op, const Formula &g) {
  return sweep.add(op.getInput(), g);
}

/// True inside a loop's step, of a slice whose start has a name that is no dimension.
static bool movesWithCounter(SliceOp op) {
  SmallVector<std::string> dims = op->getParentOfType<GraphOp>().getSymbols();
  bool moves = false;
  for (const Expr &start : op.getStarts())
    start.walk([&](const Expr::Atom &atom) {
      moves |= atom.kind == Expr::Atom::Symbol && !llvm::is_contained(dims, atom.name);
    });
  return moves;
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
      forwards = reversed(forwards, axis);
      before[axis] += (size - 1) * step;
    }
    forwards = spread(sweep, forwards, axis, std::abs(step));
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
  Formula interior = sweep.of(sweep.graph.scalar(DType::Bool, 1)).expand(inner);
  Formula isInside = placed(sweep, interior, op.getBefore(), op.getType().getShape());
  return sweep.add(op.getFill(), select(isInside, 0, g));
}

Error pullBack(Sweep &sweep, GatherOp op, const Formula &g) {
  Value sofar = TW_TRY(sweep.take(op.getData()));
  auto indices = llvm::to_vector_of<Value>(op.getIndices());
  return sweep.add(op.getData(), {sweep.graph, sweep.graph.scatter(Fn::Add, sofar, TW_TRY(g),
                                                                   indices, op.getAxes())});
}

//===------------------------------------------------------------------------------------------===//
// Windows
//===------------------------------------------------------------------------------------------===//

/// `x` has windows along `axis` that start one element apart, and their taps along the next. This
/// sums all that land on each element. Once the two axes are joined those lie a constant distance
/// apart, so the sum is itself a pool.
static Formula sumDiagonals(Sweep &sweep, const Formula &x, int64_t axis, int64_t taps,
                            int64_t dilation) {
  if (taps == 1)
    return x.dropAxes(axis + 1);
  int64_t overhang = (taps - 1) * dilation;
  Expr size = shapeOf(TW_TRY(x))[axis] + overhang;
  Expr length = (size + overhang) * taps;
  Formula joined = regrouped(placed(sweep, x, axis, overhang, size + overhang), axis, 2, length);
  Shape shape(shapeOf(TW_TRY(joined)));
  shape[axis] = size;
  shape.push_back(taps);
  return joined.slice(axis, taps - 1, length - (taps - 1))
      .then(&GraphBuilder::window, Axes{axis}, Axes{taps}, Axes{dilation * taps - 1}, shape)
      .sum(-1)
      .dropAxes(-1);
}

/// Undoes the windows along `axis`, whose taps are the last axis of `g`.
static Formula sumWindows(Sweep &sweep, Formula g, int64_t axis, int64_t stride, int64_t dilation) {
  TensorType type = typeOf(TW_TRY(g));
  int64_t taps = type.getShape().back().constantTerm();
  Axes order = llvm::to_vector(llvm::seq(type.getRank()));
  std::rotate(order.begin() + axis + 1, order.end() - 1, order.end());
  g = g.transpose(order);
  if (dilation > 1)
    return sumDiagonals(sweep, spread(sweep, g, axis, stride), axis, taps, dilation);

  // A window is a few blocks of `stride` taps, and each window starts one block after the last.
  int64_t blocks = llvm::divideCeilSigned(taps, stride);
  g = regrouped(placed(sweep, g, axis + 1, 0, blocks * stride), axis + 1, 1, {blocks, stride});
  g = sumDiagonals(sweep, g, axis, blocks, 1);
  return regrouped(g, axis, 2, shapeOf(TW_TRY(g))[axis] * stride);
}

Error pullBack(Sweep &sweep, WindowOp op, const Formula &g) {
  ArrayRef<Expr> shape = shapeOf(op.getInput());
  if (op.getType().getNumElements() == 0)
    return Error::success();
  if (!llvm::all_of(op.getType().getShape().drop_front(shape.size()),
                    std::mem_fn(&Expr::asConstant)))
    return scatterBack(sweep, op, g);
  Formula sums = g;
  for (size_t number : llvm::reverse(llvm::seq(op.getAxes().size())))
    sums = sumWindows(sweep, sums, op.getAxes()[number], op.getStrides()[number],
                      op.getDilations()[number]);
  return sweep.add(op.getInput(), placed(sweep, sums, Shape(shape.size(), 0), shape));
}

//===------------------------------------------------------------------------------------------===//
// Convolution
//===------------------------------------------------------------------------------------------===//

/// `first`, then `count` axes from `start` on, then `last`.
static Axes order(ArrayRef<int64_t> first, int64_t start, int64_t count, ArrayRef<int64_t> last) {
  Axes axes(first);
  llvm::append_range(axes, llvm::seq(start, start + count));
  llvm::append_range(axes, last);
  return axes;
}

/// The transposed convolution. Zero taps make each axis a multiple of its stride, which lets that
/// do without an input full of zeros.
static Formula inputCotangent(Sweep &sweep, ConvOp op, const Formula &g) {
  auto rank = std::ssize(op.getTaps());
  Shape padded(shapeOf(op.getWeights()));
  SmallVector<Slide> slides;
  for (auto [taps, stride, dilation] : llvm::zip(padded, op.getStrides(), op.getDilations())) {
    if (dilation == 1 && taps.asConstant())
      taps = roundUp(taps, stride);
    slides.push_back({taps, stride, dilation});
  }
  Shape origin(rank + 2, 0);
  Value weights = TW_TRY(placed(sweep, sweep.of(op.getWeights()), origin, padded)
                             .transpose(order({rank + 1, rank}, 0, rank, {})));
  Formula reached =
      g.transpose(order({0, rank + 1}, 1, rank, {}))
          .then(convolveTransposed, weights, slides, static_cast<int64_t>(op.getGroups()))
          .transpose(order(0, 2, rank, 1));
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
                      .transpose(order(rank + 2, 1, rank + 1, 0));
  Shape shape{channels};
  llvm::append_range(shape, op.getTaps());
  shape.push_back(op.getType().getShape().back());
  return regrouped(input, rank + 1, 2, batch * groups)
      .then(&GraphBuilder::conv, TW_TRY(g.transpose(order({}, 1, rank, {0, rank + 1}))),
            op.getDilations(), op.getStrides(), groups, shape)
      .transpose(order({}, 1, rank, {0, rank + 1}));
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
