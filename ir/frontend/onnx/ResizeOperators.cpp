// Resize and Upsample, one axis at a time. A position in the input is a quotient of integers, so no
// rounding error picks the wrong neighbour, and sizes may be symbolic.

#include "ir/frontend/builder/Checks.h"
#include "ir/frontend/builder/Selection.h"
#include "ir/frontend/builder/Taps.h"
#include "ir/frontend/onnx/Operator.h"

#include <cmath>

namespace tw::onnx {
namespace {

//===------------------------------------------------------------------------------------------===//
// Sizes
//===------------------------------------------------------------------------------------------===//

/// `up / down`
struct Scale {
  Expr up, down;
};

struct ResizedAxis {
  int64_t axis;
  Expr from, to;
  Scale scale;
};

/// The simplest fraction that rounds to `scale`: the file's 0.6 stands for 3/5.
Scale fractionOf(float scale) {
  std::array<int64_t, 2> up{0, 1};
  std::array<int64_t, 2> down{1, 0};
  double rest = scale;
  do { // The convergents of the continued fraction.
    auto term = static_cast<int64_t>(rest);
    up = {up[1], term * up[1] + up[0]};
    down = {down[1], term * down[1] + down[0]};
    rest = 1 / (rest - static_cast<double>(term));
  } while (static_cast<float>(static_cast<double>(up[1]) / static_cast<double>(down[1])) != scale);
  return {up[1], down[1]};
}

/// The same for a scale from data. Each step finds one more convergent, until one rounds to it.
Expected<Scale> fractionOf(GraphBuilder &graph, const Formula &scale) {
  // The terms grow at least as Fibonacci's numbers do, and their product stays under 2^24.
  constexpr int64_t mostTerms = 20;
  enum : uint8_t { Rest, Up, LastUp, Down, LastDown };
  auto step = [&](const Expr &, ArrayRef<Value> carried) -> Expected<GraphBuilder::Step> {
    auto at = [&](size_t part) { return Formula(graph, carried[part]); };
    Formula isDone = (at(Up) / at(Down)).to(DType::F32) == scale;
    Formula term = floor(at(Rest));
    SmallVector<Formula> next{1 / (at(Rest) - term), term * at(Up) + at(LastUp), at(Up),
                              term * at(Down) + at(LastDown), at(Down)};
    for (auto [part, value] : llvm::enumerate(next))
      value = select(isDone, at(part), value);
    return GraphBuilder::Step{TW_TRY(valuesOf(next)), {}};
  };
  auto number = [&](double value) { return filled(graph, DType::F64, value); };
  SmallVector<Value> last = TW_TRY(graph.loop(
      mostTerms,
      TW_TRY(valuesOf({scale.to(DType::F64), number(1), number(0), number(0), number(1)})), step));
  return Scale{TW_TRY(countIn(graph, Formula(graph, last[Up]).to(DType::I64))),
               TW_TRY(countIn(graph, Formula(graph, last[Down]).to(DType::I64)))};
}

/// `factor` is an f32 scalar.
Expected<ResizedAxis> scaledBy(GraphBuilder &graph, int64_t axis, const Expr &from,
                               const Formula &factor) {
  constexpr double limit = 1 << 24; // Products of positions and the fraction's terms fit in i64.
  auto known = llvm::expectedToOptional(demandNumbers(graph, TW_TRY(factor)));
  Formula isValid = (factor >= 1 / limit) & (factor <= limit);
  Expr holds = TW_TRY(graph.measure(TW_TRY(isValid))).front();
  if (!graph.assume().because("scales that are positive and finite").equal(holds, 1))
    return invalid("cannot resize by a scale of {}",
                   known ? static_cast<float>(known->front()) : 0);
  Scale scale =
      known ? fractionOf(static_cast<float>(known->front())) : TW_TRY(fractionOf(graph, factor));
  if (known && known->front() * static_cast<double>(scale.down.constantTerm()) ==
                   static_cast<double>(scale.up.constantTerm()))
    return ResizedAxis{axis, from, floorDiv(from * scale.up, scale.down), scale};
  Formula size = min(factor * from, static_cast<double>(beyondAnySize)).to(DType::I64);
  return ResizedAxis{axis, from, TW_TRY(countIn(graph, size)), scale};
}

/// One of the scales. Those of the batch and the channels are often constants beside computed ones.
Formula scaleAt(GraphBuilder &graph, Value scales, int64_t position) {
  if (auto concat = scales.getDefiningOp<ConcatOp>(); concat && shapeOf(scales).size() == 1)
    for (Value part : concat.getInputs()) {
      std::optional<int64_t> count = shapeOf(part).front().asConstant();
      if (position < count)
        return scaleAt(graph, part, position);
      position -= count.value_or(0);
    }
  return Formula(graph, scales).reshape({typeOf(scales).getNumElements()}).at(0, position);
}

/// Gives all axes the least or the greatest of their scales. Empty axes have none.
void keepAspectRatio(GraphBuilder &graph, llvm::MutableArrayRef<ResizedAxis> axes,
                     bool takesLeast) {
  std::optional<Scale> common;
  for (const ResizedAxis &axis : axes) {
    if (axis.from == 0)
      continue;
    auto [up, down] = common.value_or(axis.scale);
    Expr excess = axis.scale.up * down - up * axis.scale.down;
    Expr isBetter = min(max(takesLeast ? -excess : excess, 0), 1);
    auto choose = [&](const Expr &old, const Expr &own) {
      return isBetter.asConstant() ? old + isBetter * (own - old)
                                   : graph.rename(old + isBetter * (own - old));
    };
    common = {choose(up, axis.scale.up), choose(down, axis.scale.down)};
  }
  for (ResizedAxis &axis : axes) {
    axis.scale = common.value_or(axis.scale);
    axis.to = floorDiv(2 * axis.from * axis.scale.up + axis.scale.down, 2 * axis.scale.down);
  }
}

/// Upsample, and Resize before opset 11, take only scales and have no choice of positions.
bool isOldForm(const Call &call) { return call.node.op == "Upsample" || call.node.opset < 11; }

/// Null if it is left out, which opset 11 spells as an empty tensor.
Value givenInput(const Call &call, size_t number) {
  Value input = call.input(number);
  return input && typeOf(input).getNumElements() != 0 ? input : Value();
}

Expected<SmallVector<ResizedAxis>> resizedAxes(const Call &call) {
  SmallVector<int64_t> axes = TW_TRY(
      checkAxes(call.integers("axes", llvm::to_vector(llvm::seq(call.rank()))), call.rank()));
  ArrayRef<Expr> shape = call.shape();
  const Attribute *fixedScales = call.node.find("scales");
  Value scales = givenInput(call, isOldForm(call) ? 1 : 2);
  Value sizes = givenInput(call, 3);
  bool hasOne = sizes ? !scales || call.graph.assume().equal(typeOf(scales).getNumElements(), 0)
                      : scales || fixedScales;
  if (!hasOne)
    return invalid("needs either scales or sizes");

  SmallVector<ResizedAxis> result;
  if (!sizes) {
    if (fixedScales)
      scales = TW_TRY(call.graph.constant(TW_TRY(
          Tensor::copyOf(DType::F32, std::ssize(fixedScales->reals), fixedScales->reals.data()))));
    if (Expr count = typeOf(scales).getNumElements();
        !call.graph.assume().equal(count, std::ssize(axes)))
      return invalid("needs {} scales, not {}", axes.size(), count.str());
    for (auto [position, axis] : llvm::enumerate(axes))
      result.push_back(TW_TRY(
          scaledBy(call.graph, axis, shape[axis],
                   scaleAt(call.graph, scales, static_cast<int64_t>(position)).to(DType::F32))));
    return result;
  }
  Shape targets = TW_TRY(call.graph.measureSizes(sizes));
  if (targets.size() != axes.size())
    return invalid("needs {} sizes, not {}", axes.size(), targets.size());
  for (auto [axis, target] : llvm::zip_equal(axes, targets)) {
    if (saturate(target) != target || !call.graph.assume().atMost(0, target))
      return invalid("cannot resize to {}", toString(targets));
    std::optional<Expr> multiple = shape[axis] == 0 ? Expr(1) : exactDiv(target, shape[axis]);
    result.push_back(
        {axis, shape[axis], target, multiple ? Scale{*multiple, 1} : Scale{target, shape[axis]}});
  }
  if (StringRef policy = call.text("keep_aspect_ratio_policy", "stretch"); policy != "stretch")
    keepAspectRatio(call.graph, result, policy == "not_larger");
  return result;
}

//===------------------------------------------------------------------------------------------===//
// Positions
//===------------------------------------------------------------------------------------------===//

StringRef coordinateMode(const Call &call) {
  return call.text("coordinate_transformation_mode", isOldForm(call) ? "asymmetric" : "half_pixel");
}

/// Element `x` of the result lies at `(step * x + start) / divisor` in the input.
struct Line {
  Expr step, start, divisor;
};

Line lineOf(const ResizedAxis &axis, StringRef mode) {
  const Expr &down = axis.scale.down;
  Expr up = max(axis.scale.up, 1);
  if (mode == "asymmetric")
    return {down, 0, up};
  if (mode == "align_corners") // The last elements meet, however the result's size was rounded.
    return {axis.from - 1, 0, max(axis.to - 1, 1)};
  if (mode == "half_pixel_symmetric")
    return {2 * down, (axis.from - 1) * up + (1 - axis.to) * down, 2 * up};
  if (mode == "tf_half_pixel_for_nn")
    return {2 * down, down, 2 * up};
  Expr isCentered = mode == "pytorch_half_pixel" ? min(max(axis.to - 1, 0), 1) : 1;
  return {2 * down, isCentered * (down - up), 2 * up};
}

class Resizer {
public:
  Resizer(const Call &call, ArrayRef<ResizedAxis> axes)
      : call(call), graph(call.graph), axes(axes), dtype(call.dtype()),
        crops(coordinateMode(call) == "tf_crop_and_resize"),
        // f32 holds every integer of 16 bits.
        realType(isInteger(dtype) && sizeOf(dtype) > 2 ? DType::F64 : realTypeFor(dtype)) {}

  Expected<Value> run() {
    SmallVector<const ResizedAxis *> changed;
    for (const ResizedAxis &axis : axes) {
      if (axis.from == 0 && axis.to != 0)
        return invalid("cannot resize axis {}, which is empty, to {}", axis.axis, axis.to.str());
      if (axis.from != axis.to || axis.scale.up != axis.scale.down || isCropped(axis))
        changed.push_back(&axis);
    }
    llvm::sort(changed, [](auto *lhs, auto *rhs) { return lhs->axis < rhs->axis; });
    Formula result =
        call.text("mode", "nearest") == "nearest" ? nearest(changed) : interpolated(changed);
    if (crops) {
      Value outside =
          TW_TRY(graph.cast(graph.scalar(DType::F32, call.real("extrapolation_value", 0)), dtype));
      for (const ResizedAxis *axis : changed) {
        Formula position = croppedPosition(*axis);
        result = select((position < 0) | (position > axis->from - 1), outside, result);
      }
    }
    return result;
  }

private:
  Formula outputPositions(const ResizedAxis &axis) const {
    return positions(graph, axis.to, call.rank() - 1 - axis.axis).expand(Shape(call.rank(), 1));
  }

  /// The start or the end of the region along `axis`, where the whole runs from 0 to 1.
  Formula regionBound(const ResizedAxis &axis, bool isEnd) const {
    if (!givenInput(call, 1))
      return filled(graph, realType, isEnd ? 1 : 0);
    return shaped(graph, call.input(1), {2 * std::ssize(axes)}, "the roi")
        .slice(0, &axis - axes.begin() + (isEnd ? std::ssize(axes) : 0), 1)
        .to(realType);
  }

  /// A region that is not a constant is left to each call.
  bool isCropped(const ResizedAxis &axis) const {
    auto isWhole = [&](bool isEnd) -> Expected<bool> {
      return TW_TRY(demandNumbers(graph, TW_TRY(regionBound(axis, isEnd)))).front() ==
             (isEnd ? 1 : 0);
    };
    return crops && !(llvm::expectedToOptional(isWhole(false)) == true &&
                      llvm::expectedToOptional(isWhole(true)) == true);
  }

  Formula croppedPosition(const ResizedAxis &axis) const {
    Formula start = regionBound(axis, false);
    Formula end = regionBound(axis, true);
    // A single element lies in the middle.
    Expr isSingle = max(2 - axis.to, 0);
    Formula steps = (outputPositions(axis) + isSingle).to(realType);
    return start * (axis.from - 1) +
           steps * (end - start) * (axis.from - 1) / (axis.to - 1 + 2 * isSingle);
  }

  Formula croppedNearest(const ResizedAxis &axis, StringRef rounding) const {
    Formula position = croppedPosition(axis);
    if (rounding.starts_with("round"))
      return rounding == "round_prefer_ceil" ? floor(position + 0.5) : ceil(position - 0.5);
    return rounding == "floor" ? floor(position) : ceil(position);
  }

  StringRef roundingOf(const ResizedAxis &axis) const {
    if (isOldForm(call))
      return "by_scale";
    return call.text("nearest_mode", "round_prefer_floor");
  }

  /// One gather for all the axes. Repeating each element is a view, which needs none.
  Formula nearest(ArrayRef<const ResizedAxis *> changed) const {
    SmallVector<int64_t> picked;
    SmallVector<Formula> indices;
    SmallVector<const ResizedAxis *> repeated;
    for (const ResizedAxis *axis : changed) {
      auto [step, start, divisor] = lineOf(*axis, coordinateMode(call));
      start +=
          llvm::StringSwitch<Expr>(roundingOf(*axis))
              .Case("floor", 0)
              .Case("by_scale", (divisor - 1) * min(max(axis->scale.down - axis->scale.up, 0), 1))
              .Case("ceil", divisor - 1)
              .Case("round_prefer_ceil", floorDiv(divisor, 2))
              .Default(floorDiv(divisor - 1, 2));
      const Expr &copies = axis->scale.up;
      if (!crops && axis->to == copies * axis->from && divisor == copies * step &&
          start.isNonNegative() && provablyAtMost(start + 1, step)) {
        repeated.push_back(axis);
        continue;
      }
      Formula index = crops ? croppedNearest(*axis, roundingOf(*axis)).to(DType::I64)
                            : (outputPositions(*axis) * step + start) / divisor;
      picked.push_back(axis->axis);
      indices.push_back(clamp(index, 0, axis->from - 1));
    }
    Formula result = call.operand(0).pick(picked, indices);
    for (const ResizedAxis *axis : repeated)
      result = result.repeat(axis->axis, axis->scale.up);
    return result;
  }

  Coordinate coordinateOf(const ResizedAxis &axis) const {
    if (crops)
      return Coordinate::of(croppedPosition(axis));
    auto [step, start, divisor] = lineOf(axis, coordinateMode(call));
    Formula scaled = outputPositions(axis) * step + start;
    Formula remainder = scaled % divisor;
    return {(scaled - remainder) / divisor, remainder.to(realType) / divisor};
  }

  Taps tapsOf(const ResizedAxis &axis) const {
    Filter filter = call.text("mode") == "cubic" ? Filter::cubic(call.real("cubic_coeff_a", -0.75))
                                                 : Filter::linear();
    const auto &[up, down] = axis.scale;
    bool widens = call.flag("antialias") && !provablyAtMost(down, up);
    if (widens) {
      Formula shrinkage = Formula(graph, graph.iota(realType, down, {})) / up;
      filter = filter.widened(max(shrinkage, 1),
                              max(ceilDiv(filter.radius * down, max(up, 1)), filter.radius));
    }
    Taps taps = tapsAround(graph, coordinateOf(axis), filter);
    bool excludes = call.flag("exclude_outside");
    if (taps.weight && (widens || excludes)) {
      Formula weight = excludes
                           ? select((taps.index >= 0) & (taps.index < axis.from), *taps.weight, 0)
                           : *taps.weight;
      taps.weight = weight / weight.sum(0);
    }
    return taps.clamped(axis.from);
  }

  /// The last axis has the slow gathers, so it goes where the tensor is smallest: after the axes
  /// that shrink, and before the others.
  Formula interpolated(ArrayRef<const ResizedAxis *> changed) const {
    if (dtype == DType::Bool)
      return invalid("cannot interpolate bool");
    Formula result = call.operand(0);
    SmallVector<const ResizedAxis *> order;
    for (const ResizedAxis *axis : llvm::reverse(changed)) {
      bool shrinks = provablyAtMost(axis->scale.up + 1, axis->scale.down);
      order.insert(shrinks ? order.begin() : order.end(), axis);
    }
    for (const ResizedAxis *axis : order)
      result = foldTaps(Fn::Add, tapsOf(*axis), [&](ArrayRef<Formula> index) {
        return result.pick(axis->axis, index).to(realType);
      });
    return (isFloat(dtype) || changed.empty() ? result : round(result)).to(dtype);
  }

  const Call &call;
  GraphBuilder &graph;
  ArrayRef<ResizedAxis> axes;
  DType dtype;
  bool crops;
  DType realType;
};

Expected<Value> importResize(const Call &call) {
  SmallVector<ResizedAxis> axes = TW_TRY(resizedAxes(call));
  return Resizer(call, axes).run();
}

/// The choice among `modes` and those that every opset has.
AttributeRule coordinateModes(std::vector<StringRef> modes) {
  llvm::append_values(modes, "half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric",
                      "tf_crop_and_resize");
  return choice("coordinate_transformation_mode", modes);
}

} // namespace

std::vector<Operator> resizeOperators() {
  AttributeRule mode = choice("mode", {"nearest", "linear", "bilinear"});
  std::vector<AttributeRule> rules{
      choice("mode", {"nearest", "linear", "cubic"}),
      choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}),
      coordinateModes({"tf_half_pixel_for_nn"}),
      since(13, coordinateModes({})),
      since(19, coordinateModes({"half_pixel_symmetric"})),
      {"cubic_coeff_a", Attribute::Float},
      {"exclude_outside", Attribute::Int},
      {"extrapolation_value", Attribute::Float},
      since(18, {"antialias", Attribute::Int}),
      since(18, {"axes", Attribute::Ints}),
      since(18, choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"})),
  };
  return {
      {"Upsample", firstOpset, 1, importResize, {mode, required({"scales", Attribute::Floats})}},
      {"Upsample", 9, 2, importResize, {mode}},
      {"Resize", 10, 2, importResize, {mode}},
      {"Resize", 11, {1, 4}, importResize, rules},
  };
}

} // namespace tw::onnx
