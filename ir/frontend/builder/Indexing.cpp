// Indexing as `tw.slice`, `tw.reshape` and `tw.gather`.

#include "ir/frontend/builder/Indexing.h"

#include "ir/frontend/builder/Checks.h"

namespace tw {

Expected<Value> insertAxes(GraphBuilder &graph, Value input, ArrayRef<int64_t> axes) {
  SmallVector<int64_t> sorted = TW_TRY(checkAxes(axes, typeOf(input).getRank() + std::ssize(axes)));
  llvm::sort(sorted);
  Shape shape(shapeOf(input));
  for (int64_t axis : sorted)
    shape.insert(shape.begin() + axis, 1);
  return graph.reshape(input, shape);
}

Expected<Value> dropAxes(GraphBuilder &graph, Value input, ArrayRef<int64_t> axes) {
  SmallVector<int64_t> dropped = TW_TRY(checkAxes(axes, typeOf(input).getRank()));
  Shape ones(shapeOf(input));
  Shape shape;
  for (auto [axis, dim] : llvm::enumerate(ones)) {
    if (!llvm::is_contained(dropped, static_cast<int64_t>(axis)))
      shape.push_back(dim);
    else if (graph.assume().equal(dim, 1))
      dim = 1;
    else
      return invalid("cannot drop axis {} of {}, since its size is not 1", axis,
                     typeOf(input).str());
  }
  return graph.reshape(TW_TRY(graph.broadcastable(input, ones)), shape);
}

//===------------------------------------------------------------------------------------------===//
// Slices
//===------------------------------------------------------------------------------------------===//

/// The first position and the number of elements that `range` picks from an axis of `size`. An end
/// is clamped only on the side where the result is not empty anyway.
static std::pair<Expr, Expr> resolve(GraphBuilder &graph, const AxisRange &range, bool isForward,
                                     const Expr &size) {
  Assumptions &assume = graph.assume();
  // A bound computed from dimensions, as in `table[:seq]`, is meant to fit. A number, as in
  // `tokens[:512]`, is often there to cut.
  using enum Assumptions::Limit;
  // One that comes from data or from a remainder may be anything.
  bool isWild = assume.data.areIn(range.start) || assume.data.areIn(range.end);
  for (const Expr &bound : {range.start, range.end})
    bound.walk([&](const Expr::Atom &atom) { isWild |= atom.kind == Expr::Atom::Mod; });
  auto limitOf = [&](const Expr &bound) {
    if (isWild)
      return Unknown;
    return bound.asConstant() ? MayBeReached : Respected;
  };
  auto startLimit = limitOf(range.start);
  auto endLimit = limitOf(range.end);
  Expr start =
      graph.named(assume.limitBelow(assume.fromEnd(range.start, size, isWild), 0, startLimit));
  Expr end = assume.fromEnd(range.end, size, isWild);
  Expr extent;
  if (isForward) {
    extent = assume.limitAbove(end, size, endLimit) - start;
  } else {
    start = assume.limitAbove(start, size - 1, startLimit);
    extent = start - assume.limitBelow(end, -1, endLimit);
  }
  extent = graph.named(assume.limitBelow(extent, 0, isWild ? Unknown : MayBeReached));
  Expr stride = max(range.step, -range.step);
  return {start, stride == beyondAnySize ? min(extent, 1) : ceilDiv(extent, max(stride, 1))};
}

/// A step that is no number cannot be a view's, so this gathers.
static Expected<Value> sliceByAnyStep(GraphBuilder &graph, Value input, const AxisRange &range) {
  const Expr &size = shapeOf(input)[range.axis];
  if (!graph.assume().because("a step that is not 0").atMost(1, max(range.step, -range.step)))
    return invalid("the step along axis {} is 0", range.axis);
  auto [first, forward] = resolve(graph, range, /*isForward=*/true, size);
  auto [last, backward] = resolve(graph, range, /*isForward=*/false, size);
  Expr isForward = min(max(range.step, 0), 1);
  Expr count = graph.named(isForward * forward + (1 - isForward) * backward);
  Expr start = graph.named(max(isForward * first + (1 - isForward) * last, 0));
  return take(graph, input,
              TW_TRY(graph.iota(DType::I64, start + Expr::index(0) * range.step, count)),
              range.axis);
}

Expected<Value> sliceRanges(GraphBuilder &graph, Value input, ArrayRef<AxisRange> ranges) {
  auto given = llvm::to_vector(llvm::map_range(ranges, std::mem_fn(&AxisRange::axis)));
  SmallVector<int64_t> axes = TW_TRY(checkAxes(given, typeOf(input).getRank()));
  Shape shape(shapeOf(input));
  Shape starts(shape.size(), 0);
  SmallVector<int64_t> steps(shape.size(), 1);
  for (auto [axis, range] : llvm::zip_equal(axes, ranges)) {
    if (range.step == 0)
      return invalid("the step along axis {} is 0", axis);
    if (!range.step.asConstant()) {
      input = TW_TRY(sliceByAnyStep(graph, input, {axis, range.start, range.end, range.step}));
      shape[axis] = shapeOf(input)[axis];
      continue;
    }
    int64_t step = saturate(range.step).constantTerm();
    auto [start, count] =
        resolve(graph, {axis, range.start, range.end, step}, step > 0, shape[axis]);
    if (int64_t span = (range.end - range.start).asConstant().value_or(0); span > 0 && step == 1)
      graph.assume().data.usual.emplace(count, span);
    shape[axis] = count;
    starts[axis] = count == 0 ? 0 : start;
    steps[axis] = provablyAtMost(count, 1) ? 1 : step;
  }
  return graph.slice(input, starts, steps, shape);
}

/// `count` elements from `start`, which the caller knows to lie within `axis`.
static Expected<Value> narrow(GraphBuilder &graph, Value input, int64_t axis, const Expr &start,
                              const Expr &count) {
  // Exporters stack coordinates only for a gather to take them apart again. A known tensor is
  // left to be folded instead, so that the result is known too.
  constexpr size_t mostSearched = 1024; // Each piece of a longer concat may be asked for.
  if (auto concat = input.getDefiningOp<ConcatOp>();
      concat && std::cmp_equal(concat.getAxis(), axis) && !graph.known().lookup(input)) {
    Expr offset = 0;
    for (Value part : concat.getInputs().take_front(mostSearched)) {
      if (offset == start && shapeOf(part)[axis] == count)
        return part;
      offset += shapeOf(part)[axis];
    }
  }
  Shape shape(shapeOf(input));
  Shape starts(shape.size(), 0);
  shape[axis] = count;
  starts[axis] = start;
  return graph.slice(input, starts, SmallVector<int64_t>(shape.size(), 1), shape);
}

Expected<SmallVector<Value>> split(GraphBuilder &graph, Value input, int64_t axis,
                                   ArrayRef<Expr> sizes) {
  axis = TW_TRY(checkAxis(axis, typeOf(input).getRank()));
  Shape ends;
  bool fits = true;
  Expr total = 0;
  for (const Expr &size : sizes) {
    total += saturate(size);
    ends.push_back(total);
    fits = fits && graph.assume().atMost(0, size) && total.constantTerm() < beyondAnySize;
  }
  if (!fits || !graph.assume().equal(total, shapeOf(input)[axis]))
    return invalid("cannot split axis {} of {} into {}", axis, typeOf(input).str(),
                   toString(sizes));
  SmallVector<Value> parts;
  for (auto [size, end] : llvm::zip_equal(sizes, ends))
    parts.push_back(TW_TRY(narrow(graph, input, axis, end - size, size)));
  return parts;
}

//===------------------------------------------------------------------------------------------===//
// Gathers
//===------------------------------------------------------------------------------------------===//

Expected<Value> asIndices(GraphBuilder &graph, Value indices) {
  if (!isSignedInteger(dtypeOf(indices)))
    return invalid("needs signed integers as indices, not {}", typeOf(indices).str());
  return graph.cast(indices, DType::I64);
}

static Expected<Value> takeOne(GraphBuilder &graph, Value data, const Expr &index, int64_t axis) {
  const Expr &size = shapeOf(data)[axis];
  Expr position = graph.assume().fromEnd(index, size);
  if (!graph.assume().atMost(0, position) || !graph.assume().atMost(position + 1, size))
    return invalid("index {} is out of range for axis {} of {}", index.str(), axis,
                   typeOf(data).str());
  return dropAxes(graph, TW_TRY(narrow(graph, data, axis, position, 1)), axis);
}

/// Gathers along the axes of `data` from `first` on, one for each of `indices`. `indexShape` is the
/// shape of each, and starts with the last `shared` axes before `first`.
static Expected<Value> takeBlock(GraphBuilder &graph, Value data, ArrayRef<Value> indices,
                                 ArrayRef<Expr> indexShape, int64_t first, int64_t shared) {
  ArrayRef<Expr> inner = shapeOf(data).drop_front(first + indices.size());
  Shape shape = joined({shapeOf(data).take_front(first), indexShape.drop_front(shared), inner});
  auto axes = llvm::to_vector(llvm::seq(first));
  axes.append(indices.size(), GatherOp::indexed);
  llvm::append_range(axes, llvm::seq(shape.size() - inner.size(), shape.size()));

  Shape aligned = joined({indexShape, Shape(inner.size(), 1)});
  SmallVector<Value> operands;
  for (Value index : indices) {
    Value reshaped = TW_TRY(graph.reshape(index, aligned));
    operands.push_back(TW_TRY(graph.broadcastable(reshaped, shape)));
  }
  return graph.gather(data, operands, axes, shape);
}

Expected<Value> take(GraphBuilder &graph, Value data, Value indices, int64_t axis) {
  axis = TW_TRY(checkAxis(axis, typeOf(data).getRank()));
  indices = TW_TRY(asIndices(graph, indices));
  if (typeOf(indices).getRank() == 0)
    if (std::optional<KnownValues::Elements> index = graph.known().lookup(indices))
      return takeOne(graph, data, index->front(), axis);
  return takeBlock(graph, data, indices, shapeOf(indices), axis, 0);
}

Expected<Value> takeAtIndices(GraphBuilder &graph, Value data, ArrayRef<Value> indices,
                              int64_t axis) {
  axis = TW_TRY(checkAxis(axis, typeOf(data).getRank()));
  if (indices.empty() || axis + std::ssize(indices) > typeOf(data).getRank())
    return invalid("cannot index {} axes of {} from axis {} on", indices.size(), typeOf(data).str(),
                   axis);
  if (indices.size() == 1)
    return take(graph, data, indices.front(), axis);
  Value widest = indices.front();
  for (Value index : indices)
    widest = TW_TRY(graph.expand(widest, shapeOf(index)));
  SmallVector<Value> coordinates;
  for (Value index : indices)
    coordinates.push_back(TW_TRY(graph.expand(TW_TRY(asIndices(graph, index)), shapeOf(widest))));
  return takeBlock(graph, data, coordinates, shapeOf(widest), axis, 0);
}

static Error indexMismatch(Value data, Value indices) {
  return invalid("cannot index {} with {}", typeOf(data).str(), typeOf(indices).str());
}

Expected<Value> takeAlongAxis(GraphBuilder &graph, Value data, Value indices, int64_t axis) {
  int64_t rank = typeOf(data).getRank();
  axis = TW_TRY(checkAxis(axis, rank));
  if (typeOf(indices).getRank() != rank)
    return indexMismatch(data, indices);
  Shape reached(shapeOf(indices));
  reached[axis] = shapeOf(data)[axis];
  for (auto [count, size] : llvm::zip_equal(reached, shapeOf(data)))
    if (!graph.assume().atMost(count, size))
      return indexMismatch(data, indices);

  Value part = TW_TRY(graph.slice(data, Shape(rank, 0), SmallVector<int64_t>(rank, 1), reached));
  auto axes = llvm::to_vector(llvm::seq(rank));
  axes[axis] = GatherOp::indexed;
  return graph.gather(part, TW_TRY(asIndices(graph, indices)), axes, shapeOf(indices));
}

Expected<Value> takeAtCoordinates(GraphBuilder &graph, Value data, Value indices,
                                  int64_t batchRank) {
  int64_t last = typeOf(indices).getRank() - 1;
  if (batchRank < 0 || batchRank > last || batchRank >= typeOf(data).getRank())
    return invalid("{} and {} cannot share {} batch axes", typeOf(data).str(),
                   typeOf(indices).str(), batchRank);
  int64_t count = TW_TRY(demandSize(shapeOf(indices).back()));
  if (count < 1 || count > typeOf(data).getRank() - batchRank)
    return indexMismatch(data, indices);
  for (int64_t axis : llvm::seq(batchRank))
    if (!graph.assume().equal(shapeOf(data)[axis], shapeOf(indices)[axis]))
      return indexMismatch(data, indices);

  Value wide = TW_TRY(asIndices(graph, indices));
  SmallVector<Value> coordinates = TW_TRY(split(graph, wide, last, Shape(count, 1)));
  return takeBlock(graph, data, coordinates, shapeOf(indices).drop_back(), batchRank, batchRank);
}

} // namespace tw
