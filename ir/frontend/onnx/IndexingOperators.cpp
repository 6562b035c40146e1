// Operators that pick some of a tensor's elements.

#include "ir/frontend/builder/Indexing.h"
#include "ir/frontend/onnx/Operator.h"

namespace tw::onnx {
namespace {

Expected<Value> importSlice(const Call &call) {
  Shape starts = TW_TRY(call.list("starts", 1));
  Shape ends = TW_TRY(call.list("ends", 2));
  size_t count = starts.size();
  auto firstAxes = llvm::to_vector(llvm::seq(std::ssize(starts)));
  SmallVector<int64_t> axes = TW_TRY(call.constantList("axes", 3, firstAxes));
  Shape steps = TW_TRY(call.list("steps", 4, Shape(count, 1)));
  if (ends.size() != count || axes.size() != count || steps.size() != count)
    return invalid("has {} starts, {} ends, {} axes and {} steps", count, ends.size(), axes.size(),
                   steps.size());
  SmallVector<AxisRange> ranges;
  for (auto [axis, start, end, step] : llvm::zip_equal(axes, starts, ends, steps))
    ranges.push_back({axis, start, end, step});
  return sliceRanges(call.graph, call.input(0), ranges);
}

Expected<Results> importSplit(const Call &call) {
  int64_t axis = TW_TRY(call.axis());
  int64_t count = std::ssize(call.node.outputs);
  bool hasSizes = call.node.find("split") || call.input(1);
  Shape sizes = TW_TRY(call.list("split", 1));
  for (Expr &size : sizes)
    size = TW_TRY(call.graph.asSize(size));
  const Attribute *declared = call.node.find("num_outputs");
  if (hasSizes && declared)
    return invalid("has both a list of sizes and num_outputs");
  int64_t parts = hasSizes ? std::ssize(sizes) : call.integer("num_outputs", count);
  if (parts != count)
    return invalid("has {} outputs for {} parts", count, parts);
  if (!hasSizes) {
    // With num_outputs the last part may be short. Without, the parts must be equal.
    const Expr &total = call.shape()[axis];
    sizes.assign(count, declared ? ceilDiv(total, count) : floorDiv(total, count));
    if (declared)
      sizes.back() = total - (count - 1) * sizes.front();
  }
  return Results(TW_TRY(split(call.graph, call.input(0), axis, sizes)));
}

Expected<Value> importGather(const Call &call) {
  return take(call.graph, call.input(0), call.input(1), call.integer("axis"));
}

Expected<Value> importGatherElements(const Call &call) {
  return takeAlongAxis(call.graph, call.input(0), call.input(1), call.integer("axis"));
}

Expected<Value> importGatherND(const Call &call) {
  return takeAtCoordinates(call.graph, call.input(0), call.input(1), call.integer("batch_dims"));
}

Formula importReverseSequence(const Call &call) {
  int64_t time = call.integer("time_axis", 0);
  int64_t batch = call.integer("batch_axis", 1);
  ArrayRef<Expr> shape = call.shape();
  if (call.rank() < 2 || (time != 0 && time != 1) || batch != 1 - time)
    return invalid("cannot take axes {} and {} of {} as time and batch", time, batch,
                   typeOf(call.input(0)).str());
  Shape column = alongAxis(shape[batch], call.rank() - 1 - batch);
  Formula length = call.operand(1).to(DType::I64).reshape(column);
  Formula step = positions(call.graph, shape[time], call.rank() - 1 - time);
  // The gather reports a length that is too large, and so a negative one is made too large.
  Formula source = select(step < length, length - 1 - step, select(length < 0, shape[time], step));
  return call.operand(0).pick(time, source);
}

Formula importTrilu(const Call &call) {
  ArrayRef<Expr> shape = call.shape();
  if (shape.size() < 2)
    return invalid("needs matrices, not {}", typeOf(call.input(0)).str());
  Formula diagonal(
      call.graph, call.graph.iota(DType::I64, Expr::index(1) - Expr::index(0), shape.take_back(2)));
  Value last =
      call.input(1) ? TW_TRY(call.operand(1).reshape({})) : call.graph.scalar(DType::I64, 0);
  return select(call.flag("upper", true) ? diagonal >= last : diagonal <= last, call.operand(0), 0);
}

/// A negative index counts from the end from opset 11 on, and before that matches nothing.
Formula importOneHot(const Call &call) {
  int64_t axis = TW_TRY(checkAxis(call.integer("axis", -1), call.rank() + 1));
  Value scalar = TW_TRY(call.operand(1).reshape({}).to(DType::I64));
  Expr depth = TW_TRY(call.graph.measureSizes(scalar)).front();
  Formula index = call.operand(0).to(DType::I64).insertAxes(axis);
  if (call.node.opset >= 11 && call.dtype() != DType::U64)
    index = select(index < 0, index + depth, index);
  Formula values = call.operand(2).reshape({2});
  return select(index == positions(call.graph, depth, call.rank() - axis), values.slice(0, 1, 1),
                values.slice(0, 0, 1));
}

} // namespace

std::vector<Operator> indexingOperators() {
  AttributeRule axis{"axis", Attribute::Int};
  Count parts{1, Count::any};
  return {
      {"Slice",
       firstOpset,
       1,
       importSlice,
       {required({"starts", Attribute::Ints}),
        required({"ends", Attribute::Ints}),
        {"axes", Attribute::Ints}}},
      movingElements({"Slice", 10, {3, 5}, importSlice}),
      {"Split", firstOpset, 1, importSplit, {axis, {"split", Attribute::Ints}}, parts},
      movingElements({"Split",
                      13,
                      {1, 2},
                      importSplit,
                      {axis, since(18, {"num_outputs", Attribute::Int})},
                      parts}),
      movingElements({"Gather", firstOpset, 2, importGather, {axis}}),
      {"GatherElements", 11, 2, importGatherElements, {axis}},
      {"GatherND", 11, 2, importGatherND, {since(12, {"batch_dims", Attribute::Int})}},
      {"ReverseSequence",
       10,
       2,
       importReverseSequence,
       {{"batch_axis", Attribute::Int}, {"time_axis", Attribute::Int}}},
      {"Trilu", 14, {1, 2}, importTrilu, {{"upper", Attribute::Int}}},
      {"OneHot", 9, 3, importOneHot, {axis}},
  };
}

} // namespace tw::onnx
