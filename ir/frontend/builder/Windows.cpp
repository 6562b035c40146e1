// A convolution is transposed to channels-last and back; passes/simplify/SinkTransposes.cpp cancels
// these. A pool keeps whatever layout it finds.

#include "ir/frontend/builder/Windows.h"

#include "ir/frontend/builder/Formula.h"

namespace tw {

using Axes = SmallVector<int64_t>;

Expr Slide::windowsIn(const Expr &size) const {
  Expr room = before + size + after - reach();
  if (!roundsUp)
    return floorDiv(room, stride) + 1;
  return min(ceilDiv(room, stride) + 1, ceilDiv(before + size, stride));
}

void Slide::spread(const Expr &total, bool extraGoesAfter) {
  before = floorDiv(extraGoesAfter ? total : total + 1, 2);
  after = total - before;
}

static Axes stridesOf(ArrayRef<Slide> slides) {
  return llvm::to_vector_of<int64_t>(llvm::map_range(slides, std::mem_fn(&Slide::stride)));
}

static Axes dilationsOf(ArrayRef<Slide> slides) {
  return llvm::to_vector_of<int64_t>(llvm::map_range(slides, std::mem_fn(&Slide::dilation)));
}

Axes axisOrder(ArrayRef<int64_t> first, size_t start, size_t count, ArrayRef<int64_t> last) {
  Axes axes(first);
  llvm::append_range(axes, llvm::seq(start, start + count));
  llvm::append_range(axes, last);
  return axes;
}

static Error checkRank(Value tensor, ArrayRef<Slide> slides) {
  if (shapeOf(tensor).size() == slides.size() + 2)
    return Error::success();
  return invalid("needs a tensor of {} axes, not {}", slides.size() + 2, typeOf(tensor).str());
}

/// Pads the spatial axes, which start at `first`, and sets them in `shape` to count the windows.
static Expected<Value> padForWindows(GraphBuilder &graph, Value input, Value fill, size_t first,
                                     ArrayRef<Slide> slides, Shape &shape) {
  shape.assign(shapeOf(input));
  Shape before(shape.size(), 0);
  Shape after(shape.size(), 0);
  for (auto [number, slide] : llvm::enumerate(slides)) {
    size_t axis = first + number;
    Expr size = shape[axis];
    shape[axis] = slide.windowsIn(size);
    if (!graph.assume().atMost(1, slide.taps) || !graph.assume().atMost(1, shape[axis]))
      return invalid("cannot fit a window of {} into an axis of {} with its padding",
                     slide.reach().str(), (slide.before + size + slide.after).str());
    Expr needed = (shape[axis] - 1) * slide.stride + slide.reach() - slide.before - size;
    before[axis] = slide.before;
    after[axis] = slide.roundsUp ? max(needed, 0) : slide.after;
  }
  return graph.pad(input, fill, before, after);
}

Expected<Value> convolve(GraphBuilder &graph, Value input, Value weights, ArrayRef<Slide> slides,
                         int64_t groups) {
  TW_TRY(checkRank(input, slides));
  TW_TRY(checkRank(weights, slides));
  Shape inputShape(shapeOf(input));
  Shape weightShape(shapeOf(weights));
  inputShape[1] = weightShape[1] * groups;
  weightShape[0] = floorDiv(weightShape[0], groups) * groups;
  if (groups < 1 || !graph.assume().equal(inputShape[1], shapeOf(input)[1]) ||
      !graph.assume().equal(weightShape[0], shapeOf(weights)[0]))
    return invalid("cannot convolve {} with {} in {} groups", typeOf(input).str(),
                   typeOf(weights).str(), groups);
  size_t rank = slides.size();
  input = TW_TRY(graph.broadcastable(input, inputShape));
  weights = TW_TRY(graph.broadcastable(weights, weightShape));
  input = TW_TRY(graph.expand(input, inputShape));
  // A few results for each channel cannot fill a product's lanes. With each channel repeated, they
  // are those of a depthwise convolution.
  constexpr int64_t mostCopies = 8;
  if (int64_t copies = weightShape[0].asConstant().value_or(0) / groups;
      groups > 1 && weightShape[1] == 1 && copies > 1 && copies <= mostCopies) {
    input = TW_TRY(Formula(graph, input).repeat(1, copies));
    groups *= copies;
  }
  input = TW_TRY(graph.transpose(input, axisOrder(0, 2, rank, 1)));
  weights = TW_TRY(graph.transpose(weights, axisOrder({}, 2, rank, {1, 0})));

  Shape shape;
  input = TW_TRY(padForWindows(graph, input, graph.scalar(dtypeOf(input), 0), 1, slides, shape));
  shape.back() = weightShape[0];
  Value result =
      TW_TRY(graph.conv(input, weights, stridesOf(slides), dilationsOf(slides), groups, shape));
  return graph.transpose(result, axisOrder({0, std::ssize(slides) + 1}, 1, rank, {}));
}

Expected<Value> spreadOut(GraphBuilder &graph, Value input, int64_t axis, int64_t step) {
  if (step == 1)
    return input;
  Shape shape(shapeOf(input));
  Shape before(shape.size() + 1, 0);
  Shape after = before;
  after[axis + 1] = step - 1;
  shape[axis] *= step;
  return Formula(graph, input)
      .insertAxes(axis + 1)
      .then(&GraphBuilder::pad, graph.scalar(dtypeOf(input), 0), before, after)
      .reshape(shape);
}

/// `kernel` is `[group, C, M, (tap, phase)...]`, and the result `[N, M, phase..., position...]`.
/// Along each axis, the last `shortPhases` lack their last tap, and so are convolved apart.
static Formula convolvePhases(GraphBuilder &graph, Value input, Value kernel,
                              SmallVector<Slide> slides, ArrayRef<Expr> shortPhases) {
  ArrayRef<Expr> shape = shapeOf(kernel);
  if (const auto *found = llvm::find_if(shortPhases, [](const Expr &count) { return count != 0; });
      found != shortPhases.end()) {
    int64_t number = found - shortPhases.begin();
    int64_t tapAxis = 3 + 2 * number;
    Expr longPhases = shape[tapAxis + 1] - *found;
    Shape others(shortPhases);
    others[number] = 0;
    Formula all(graph, kernel);
    Formula whole =
        convolvePhases(graph, input, TW_TRY(all.slice(tapAxis + 1, 0, longPhases)), slides, others);
    // They keep the padding, so that they share its copy, and drop their first window.
    Slide &slide = slides[number];
    int64_t positionAxis = 2 + number + std::ssize(slides);
    slide.taps += -1;
    Shape restShape(shapeOf(TW_TRY(whole)));
    restShape[2 + number] = *found;
    Formula rest =
        slide.taps == 0
            ? filled(graph, dtypeOf(TW_TRY(whole)), 0, restShape)
            : convolvePhases(
                  graph, input,
                  TW_TRY(all.slice(tapAxis + 1, longPhases, *found).slice(tapAxis, 0, slide.taps)),
                  slides, others)
                  .slice(positionAxis, 1, restShape[positionAxis]);
    return Formula::concat({whole, rest}, 2 + number);
  }

  // To [(group, M, phase...), C, reversed tap...].
  Formula reversed(graph, kernel);
  Axes phasesFirst{0, 2};
  Axes tapAxes{1};
  Shape results{shape[0] * shape[2]};
  Shape terms{shape[1]};
  for (int64_t axis = 3; axis < std::ssize(shape); axis += 2) {
    reversed = reversed.reversed(axis);
    tapAxes.push_back(axis);
    phasesFirst.push_back(axis + 1);
    terms.push_back(shape[axis]);
    results.push_back(shape[axis + 1]);
  }
  phasesFirst.append(tapAxes);
  Value weights =
      TW_TRY(reversed.transpose(phasesFirst).reshape(joined({product(results), terms})));
  Value phased = TW_TRY(convolve(graph, input, weights, slides, shape[0].constantTerm()));
  return Formula(graph, phased)
      .reshape(joined({shapeOf(input)[0], results, shapeOf(phased).drop_front(2)}));
}

/// `shares` has what each tap adds along `tapAxis`. The result has the phases of the stride there.
static Formula sumIntoPhases(GraphBuilder &graph, Value shares, int64_t tapAxis,
                             int64_t positionAxis, const Slide &slide) {
  Value zero = graph.scalar(dtypeOf(shares), 0);
  std::optional<Formula> sum;
  for (int64_t tap : llvm::seq(slide.taps.constantTerm())) {
    Shape before(shapeOf(shares).size(), 0);
    Shape after = before;
    before[tapAxis] = tap * slide.dilation % slide.stride;
    after[tapAxis] = slide.stride - 1 - before[tapAxis];
    before[positionAxis] = tap * slide.dilation / slide.stride;
    after[positionAxis] = floorDiv(slide.reach() - 1, slide.stride) - before[positionAxis];
    Formula placed =
        Formula(graph, shares).slice(tapAxis, tap, 1).then(&GraphBuilder::pad, zero, before, after);
    sum = sum ? *sum + placed : placed;
  }
  return sum.value_or(Formula(graph, shares));
}

// Each phase of the result is an ordinary convolution with every stride-th tap, and the phases are
// computed as further channels. Only with many dilated taps is the input spread out with zeros.
Expected<Value> convolveTransposed(GraphBuilder &graph, Value input, Value weights,
                                   ArrayRef<Slide> slides, int64_t groups) {
  TW_TRY(checkRank(input, slides));
  TW_TRY(checkRank(weights, slides));
  Expr channels = floorDiv(shapeOf(weights)[0], groups);
  Expr results = shapeOf(weights)[1];
  if (groups < 1 || !graph.assume().equal(channels * groups, shapeOf(weights)[0]) ||
      !graph.assume().equal(shapeOf(input)[1], shapeOf(weights)[0]))
    return invalid("cannot convolve {} with {} in {} groups", typeOf(input).str(),
                   typeOf(weights).str(), groups);

  // Where a dilation mixes the phases, each tap is convolved as one. Each takes an op to add.
  constexpr int64_t mostTapsApart = 16;
  Axes apart;
  SmallVector<Slide> inner;
  Shape phases;
  Shape split{groups, channels, results};
  Shape filling(shapeOf(weights).size(), 0);
  for (auto [number, slide] : llvm::enumerate(slides)) {
    auto axis = static_cast<int64_t>(number + 2);
    bool hasPhases = slide.dilation == 1 && mod(slide.taps, slide.stride).asConstant();
    bool takesTapsApart = !hasPhases && slide.stride != 1 &&
                          provablyAtMost(slide.taps, mostTapsApart) && slide.taps.asConstant();
    phases.push_back(hasPhases ? slide.stride : 1);
    if (takesTapsApart) {
      phases.back() = slide.taps;
      apart.push_back(static_cast<int64_t>(number));
    } else if (!hasPhases && slide.stride != 1) {
      // The zeros behind the last element are cut off.
      Expr length = max((shapeOf(input)[axis] - 1) * slide.stride + 1, 0);
      input = TW_TRY(
          Formula(graph, spreadOut(graph, input, axis, slide.stride)).slice(axis, 0, length));
    }
    Slide &plain = inner.emplace_back(Slide{ceilDiv(slide.taps, phases.back()), 1, slide.dilation});
    plain.before = plain.after = plain.reach() - 1;
    split.append({plain.taps, phases.back()});
    filling[axis] = plain.taps * phases.back() - slide.taps;
  }
  Formula kernel(graph, graph.pad(weights, graph.scalar(dtypeOf(weights), 0),
                                  Shape(filling.size(), 0), filling));
  Value phased = TW_TRY(convolvePhases(graph, input, TW_TRY(kernel.reshape(split)), inner,
                                       ArrayRef(filling).drop_front(2)));

  for (int64_t number : apart) {
    const Slide &slide = slides[number];
    phased =
        TW_TRY(sumIntoPhases(graph, phased, 2 + number, 2 + number + std::ssize(slides), slide));
    phases[number] = slide.stride;
    filling[2 + number] = roundUp(slide.reach(), slide.stride) - slide.reach();
  }

  // From [N, M, phase..., position...] to [N, M, (position, phase)...].
  Shape whole{shapeOf(input)[0], results * groups};
  Axes interleaved{0, 1};
  Shape before{0, 0};
  Shape after{0, 0};
  for (auto [number, slide] : llvm::enumerate(slides)) {
    auto axis = static_cast<int64_t>(number + 2);
    interleaved.append({axis + std::ssize(slides), axis});
    whole.push_back(shapeOf(phased)[axis + slides.size()] * phases[number]);
    before.push_back(-slide.before);
    after.push_back(-slide.after - filling[axis]);
  }
  return Formula(graph, phased)
      .transpose(interleaved)
      .reshape(whole)
      .then(&GraphBuilder::pad, graph.scalar(dtypeOf(input), 0), before, after);
}

/// `[N, C, windows..., taps...]`, with the scalar `fill` as the padding.
static Expected<Value> windowsOf(GraphBuilder &graph, Value input, Value fill,
                                 ArrayRef<Slide> slides) {
  TW_TRY(checkRank(input, slides));
  Shape shape;
  input = TW_TRY(padForWindows(graph, input, fill, 2, slides, shape));
  llvm::append_range(shape, llvm::map_range(slides, std::mem_fn(&Slide::taps)));
  return graph.window(input, axisOrder({}, 2, slides.size(), {}), stridesOf(slides),
                      dilationsOf(slides), shape);
}

static Axes tapAxesOf(ArrayRef<Slide> slides) {
  return axisOrder({}, slides.size() + 2, slides.size(), {});
}

/// The windows of `input`, with a padding that `fn` ignores.
static Formula windowsFor(GraphBuilder &graph, Value input, Fn fn, ArrayRef<Slide> slides) {
  DType dtype = dtypeOf(input);
  Tensor element = TW_TRY(Tensor::copyOf(dtype, {}, identityOf(fn, dtype).data()));
  return {graph, windowsOf(graph, input, TW_TRY(graph.constant(element)), slides)};
}

Expected<Value> maxPool(GraphBuilder &graph, Value input, ArrayRef<Slide> slides) {
  Axes taps = tapAxesOf(slides);
  return windowsFor(graph, input, Fn::Max, slides).reduce(Fn::Max, taps).dropAxes(taps);
}

Expected<Value> maxPoolIndices(GraphBuilder &graph, Value input, ArrayRef<Slide> slides) {
  Axes taps = tapAxesOf(slides);
  Formula windows = windowsFor(graph, input, Fn::Max, slides);
  Value offsets = TW_TRY(elementOffsets(graph, shapeOf(input)));
  Formula isLargest = (windows == windows.reduce(Fn::Max, taps)) | (windows != windows);
  return select(isLargest, windowsFor(graph, offsets, Fn::Min, slides), INT64_MAX)
      .reduce(Fn::Min, taps)
      .dropAxes(taps);
}

/// How many taps of window `d<axis>` lie in the input, or with `countsPadding` in the padded input.
static Expr tapsInside(const Slide &slide, const Expr &size, unsigned axis, bool countsPadding) {
  Expr start = Expr::index(axis) * slide.stride;
  Expr low = countsPadding ? 0 : slide.before;
  Expr high = slide.before + size + (countsPadding ? slide.after : 0);
  Expr first = low == 0 ? 0 : max(ceilDiv(low - start, slide.dilation), 0);
  bool endsInside = !slide.roundsUp && (countsPadding || slide.after == 0);
  return (endsInside ? slide.taps : min(ceilDiv(high - start, slide.dilation), slide.taps)) - first;
}

Expected<Value> averagePool(GraphBuilder &graph, Value input, ArrayRef<Slide> slides,
                            bool countsPadding) {
  Axes taps = tapAxesOf(slides);
  Value sums = TW_TRY(windowsFor(graph, input, Fn::Add, slides).real().sum(taps).dropAxes(taps));
  Expr count = 1;
  Shape shape(shapeOf(sums).size(), 1);
  for (auto [number, slide] : llvm::enumerate(slides)) {
    Expr inside = tapsInside(slide, shapeOf(input)[number + 2], number + 2, countsPadding);
    if (!inside.indices().empty())
      shape[number + 2] = shapeOf(sums)[number + 2];
    count *= max(inside, 1); // A window that meets only padding gives 0.
  }
  return (Formula(graph, sums) / TW_TRY(graph.iota(dtypeOf(sums), count, shape)))
      .to(dtypeOf(input));
}

Expected<Value> norm(GraphBuilder &graph, Value input, ArrayRef<int64_t> axes, int64_t p) {
  if (p < 1)
    return invalid("needs a positive p, not {}", p);
  Formula sums = pow(abs(Formula(graph, input).real()), p).sum(axes);
  // The root has no slope at 0, where a norm's gradient is taken to be 0.
  return select(sums == 0, 0, pow(sums, 1.0 / static_cast<double>(p))).to(dtypeOf(input));
}

Expected<Value> normPool(GraphBuilder &graph, Value input, ArrayRef<Slide> slides, int64_t p) {
  Axes taps = tapAxesOf(slides);
  return windowsFor(graph, input, Fn::Add, slides).then(norm, taps, p).dropAxes(taps);
}

} // namespace tw
