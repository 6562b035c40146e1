// Operators that write elements into a tensor.

#include "ir/dialect/ScatterMarks.h"
#include "ir/frontend/builder/Scatters.h"
#include "ir/frontend/onnx/ImportState.h"
#include "ir/frontend/onnx/WindowAttributes.h"

#include "llvm/ADT/StringSwitch.h"

namespace tw::onnx {
namespace {

/// Of bools, a sum is their `or` and a product their `and`.
std::optional<Fn> reductionOf(const Call &call) {
  bool isBool = call.dtype() == DType::Bool;
  return llvm::StringSwitch<std::optional<Fn>>(call.text("reduction"))
      .Case("add", isBool ? Fn::Max : Fn::Add)
      .Case("mul", isBool ? Fn::Min : Fn::Mul)
      .Case("min", Fn::Min)
      .Case("max", Fn::Max)
      .Default(std::nullopt);
}

/// Writes updates into data, at the indices of a node.
using Put = llvm::function_ref<Expected<Value>(Value data, Value updates, std::optional<Fn>)>;

/// Each element is averaged with its updates. A sum that overflows does not spoil the mean.
Formula putMean(const Call &call, Put put) {
  DType dtype = call.dtype();
  if (dtype == DType::Bool)
    return invalid("has no mean of {}", nameOf(dtype));
  if (dtypeOf(call.input(2)) != dtype)
    return invalid("cannot write {} to {}", typeOf(call.input(2)).str(),
                   typeOf(call.input(0)).str());
  DType wideInteger = dtype == DType::U64 ? DType::U64 : DType::I64;
  DType wide = isFloat(dtype) ? realTypeFor(dtype) : wideInteger;
  auto sumOf = [&](llvm::function_ref<Formula(const Formula &)> term) -> Formula {
    Value data = TW_TRY(term(call.operand(0).to(wide)));
    Value updates = TW_TRY(term(call.operand(2).to(wide)));
    return {call.graph, put(data, updates, Fn::Add)};
  };
  Formula one = filled(call.graph, wideInteger, 1);
  Formula count =
      sumOf([&](const Formula &x) -> Formula { return one.expand(shapeOf(TW_TRY(x))); }).to(wide);

  if (isFloat(dtype)) {
    constexpr double headroom = 0x1p64;
    Formula sum = sumOf(std::identity());
    Formula shrunk = sumOf([](const Formula &x) { return x * (1 / headroom); });
    Formula isFinite = abs(sum) < infinity;
    return select(isFinite, sum / count, shrunk / count * headroom).to(dtype);
  }
  auto floorDiv = [](const Formula &x, const Operand &divisor) {
    return (x - x % divisor) / divisor;
  };
  if (sizeOf(dtype) < sizeOf(wide))
    return floorDiv(sumOf(std::identity()), count).to(dtype);
  // Long division, of a sum that is kept as two digits.
  constexpr int64_t base = int64_t{1} << 32;
  Formula high = sumOf([&](const Formula &x) { return floorDiv(x, base); });
  Formula low = sumOf([](const Formula &x) { return x % base; });
  return floorDiv(high, count) * base + (high % count * base + low) / count;
}

Expected<Value> putReduced(const Call &call, Put put) {
  if (call.text("reduction") == "mean")
    return putMean(call, put);
  return put(call.input(0), call.input(2), reductionOf(call));
}

/// Assumes that the indices and the updates have one shape.
Error checkSameShape(const Call &call, Value indices, Value updates) {
  if (call.graph.assume().sameShape(shapeOf(indices), shapeOf(updates)))
    return Error::success();
  return invalid("needs an index for each element of {}, not {}", typeOf(updates).str(),
                 typeOf(indices).str());
}

Expected<Value> importScatterElements(const Call &call) {
  TW_TRY(checkSameShape(call, call.input(1), call.input(2)));
  return putReduced(call, [&](Value data, Value updates, std::optional<Fn> fn) {
    return putAlongAxis(call.graph, data, call.input(1), updates, call.integer("axis"), fn);
  });
}

Expected<Value> importScatterND(const Call &call) {
  return putReduced(call, [&](Value data, Value updates, std::optional<Fn> fn) {
    return putAtCoordinates(call.graph, data, call.input(1), updates, fn);
  });
}

Expected<Value> writeAround(const Call &call, const Formula &starts, int64_t axis) {
  Formula indices =
      starts + positions(call.graph, shapeOf(call.input(1))[axis], call.rank() - 1 - axis);
  return putAlongAxis(call.graph, call.input(0), TW_TRY(indices % max(call.shape()[axis], 1)),
                      call.input(1), axis);
}

/// If one start is out of range, it stands in for all, so that the node writes nothing.
Expected<Value> writeWithin(const Call &call, const Formula &starts, int64_t axis) {
  Expr room = call.shape()[axis];
  Formula lowest = starts.reduce(Fn::Min, 0);
  Formula highest = starts.reduce(Fn::Max, 0);
  Formula checked = select(highest > room - shapeOf(call.input(1))[axis], highest, starts);
  // A negative start must not count from the end.
  checked = select(lowest < 0, min(lowest, -room - 1), checked);
  return call.graph.overwrite(call.input(0), call.input(1), TW_TRY(checked), axis);
}

Expected<Value> importTensorScatter(const Call &call) {
  ArrayRef<Expr> cache = call.shape();
  ArrayRef<Expr> update = shapeOf(call.input(1));
  int64_t axis = TW_TRY(call.axis(-2));
  if (axis == 0)
    return invalid("cannot write along axis 0, which is the batch");
  Assumptions &assume = call.graph.assume();
  bool fits = cache.size() == update.size();
  for (int64_t at = 0; fits && at < call.rank(); ++at)
    fits = at == axis ? assume.atMost(update[at], cache[at]) : assume.equal(update[at], cache[at]);
  if (!fits)
    return invalid("cannot write {} to {} along axis {}", typeOf(call.input(1)).str(),
                   typeOf(call.input(0)).str(), axis);

  Shape shape(cache.size(), 1);
  Formula starts = filled(call.graph, DType::I64, 0, shape);
  if (call.input(2)) {
    shape.front() = update.front();
    starts = call.operand(2).reshape(shape);
  }
  bool wraps = call.text("mode") == "circular";
  Value result = TW_TRY(wraps ? writeAround(call, starts, axis) : writeWithin(call, starts, axis));
  if (auto scatter = result.getDefiningOp<ScatterOp>()) {
    std::pair place{call.input(2), wraps ? Shape() : Shape{cache[axis], update[axis]}};
    auto &places = call.state->cacheWrites;
    int64_t group = llvm::find(places, place) - places.begin();
    if (group == std::ssize(places))
      places.push_back(place);
    scatter->setDiscardableAttr(jointWrite, OpBuilder(scatter).getI64IntegerAttr(group));
  }
  return result;
}

/// The smallest input that pools to the shape of the node's.
Expected<Shape> unpooledShape(const Call &call) {
  Shape shape(call.shape());
  SmallVector<Slide> slides = TW_TRY(statedSlides(call, /*weights=*/{}));
  for (auto [slide, size] : llvm::zip_equal(slides, llvm::drop_begin(shape, 2)))
    size = (size - 1) * slide.stride + slide.reach() - slide.before - slide.after;
  return shape;
}

/// The indices count the elements of the result, whose shape is `output_shape` if that is given.
Expected<Value> importMaxUnpool(const Call &call) {
  TW_TRY(checkSameShape(call, call.input(1), call.input(0)));
  Shape smallest = TW_TRY(unpooledShape(call));
  Shape shape = call.input(2) ? TW_TRY(call.graph.measureSizes(call.input(2))) : smallest;
  if (shape.size() != smallest.size())
    return invalid("needs an output_shape of {} axes, not {}", smallest.size(), toString(shape));
  Expr count = typeOf(call.input(0)).getNumElements();
  Formula zeros = filled(call.graph, call.dtype(), 0, shape);
  TW_TRY(zeros); // This checks that the product of the sizes does not overflow.
  return zeros.reshape(product(shape))
      .then(putAlongAxis, TW_TRY(call.operand(1).reshape(count)),
            TW_TRY(call.operand(0).reshape(count)), 0, std::nullopt)
      .reshape(shape);
}

} // namespace

std::vector<Operator> scatterOperators() {
  AttributeRule axis{"axis", Attribute::Int};
  AttributeRule since16 = since(16, choice("reduction", {"none", "add", "mul"}));
  AttributeRule since18 = since(18, choice("reduction", {"none", "add", "mul", "min", "max"}));
  AttributeRule since29 =
      since(29, choice("reduction", {"none", "add", "mul", "min", "max", "mean"}));
  return {
      {"Scatter", 9, 3, importScatterElements, {axis}},
      {"ScatterElements", 11, 3, importScatterElements, {axis, since16, since18, since29}},
      {"ScatterND", 11, 3, importScatterND, {since16, since18, since29}},
      movingElements({"TensorScatter",
                      24,
                      {2, 3},
                      importTensorScatter,
                      {axis, choice("mode", {"linear", "circular"})}}),
      {"MaxUnpool",
       9,
       {2, 3},
       importMaxUnpool,
       {required({"kernel_shape", Attribute::Ints}),
        {"pads", Attribute::Ints},
        {"strides", Attribute::Ints}}},
  };
}

} // namespace tw::onnx
