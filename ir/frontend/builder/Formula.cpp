// Each step of a formula is a call of the builder that an earlier failure skips.

#include "ir/frontend/builder/Formula.h"

#include "ir/dialect/FunctionBodies.h"
#include "ir/frontend/builder/Indexing.h"
#include "ir/frontend/builder/Layers.h"

namespace tw {

Formula::Formula(GraphBuilder &graph, Expected<Value> value) : graph(&graph) {
  if (value)
    this->value = *value;
  else
    *this = value.takeError();
}

Formula::Formula(Error error) {
  error = llvm::handleErrors(std::move(error), [&](const UnknownValue &need) {
    failure = [need] { return llvm::make_error<UnknownValue>(need); };
  });
  if (error)
    failure = [known = takeError(std::move(error))] {
      return llvm::make_error<CompileError>(known);
    };
}

Expected<Value> Formula::get() const {
  if (!value)
    return failure();
  return value;
}

Expected<SmallVector<Value>> valuesOf(ArrayRef<Formula> formulas) {
  SmallVector<Value> values;
  for (const Formula &formula : formulas)
    values.push_back(TW_TRY(formula));
  return values;
}

/// `number` must hold no tensor.
static Expected<Value> scalarOf(GraphBuilder &graph, DType dtype, const Operand &number) {
  const auto *size = std::get_if<Expr>(&number.content);
  if (!size)
    return graph.scalar(dtype, *std::get_if<double>(&number.content));
  if (size->asConstant() && isFloat(dtype))
    return graph.scalar(dtype, static_cast<double>(size->constantTerm()));
  return graph.iota(dtype, *size, {});
}

Formula Formula::map(Fn fn, ArrayRef<Operand> operands) {
  GraphBuilder *graph = nullptr;
  SmallVector<Value, 3> values(operands.size());
  DType dtype = DType::Bool;
  for (auto [operand, value] : llvm::zip_equal(operands, values)) {
    if (const auto *const *formula = std::get_if<const Formula *>(&operand.content)) {
      value = TW_TRY(**formula);
      graph = (*formula)->graph;
    } else if (const auto *tensor = std::get_if<Value>(&operand.content)) {
      value = *tensor;
    }
    if (value)
      dtype = dtypeOf(value); // Numbers take the last tensor's type, which is not a condition's.
  }
  for (auto [operand, value] : llvm::zip_equal(operands, values))
    if (!value)
      value = TW_TRY(scalarOf(*graph, dtype, operand));
  return {*graph, graph->map(fn, values)};
}

Formula Formula::to(DType dtype) const {
  Value result = TW_TRY(then(&GraphBuilder::cast, dtype));
  if (MapOp cast = definedByMap(result, Fn::Cast); cast && result != value)
    setImplicitCast(cast, true);
  return {*graph, result};
}

Formula Formula::real() const { return to(realTypeFor(dtypeOf(TW_TRY(*this)))); }

Formula Formula::reduce(Fn fn, ArrayRef<int64_t> axes) const {
  return then([&](GraphBuilder &graph, Value input) { return graph.reduce(fn, input, axes); });
}

Formula Formula::mean(ArrayRef<int64_t> axes) const { return then(tw::mean, axes); }

Formula Formula::times(const Formula &matrix) const {
  return value ? then(&GraphBuilder::matmul, TW_TRY(matrix)) : *this;
}

Formula Formula::swapAxes(int64_t first, int64_t second) const {
  int64_t rank = typeOf(TW_TRY(*this)).getRank();
  auto order = llvm::to_vector(llvm::seq(rank));
  std::swap(order[TW_TRY(checkAxis(first, rank))], order[TW_TRY(checkAxis(second, rank))]);
  return transpose(order);
}

Formula Formula::insertAxes(ArrayRef<int64_t> axes) const { return then(tw::insertAxes, axes); }

Formula Formula::dropAxes(ArrayRef<int64_t> axes) const { return then(tw::dropAxes, axes); }

Formula Formula::slice(int64_t axis, const Expr &start, const Expr &count, int64_t step) const {
  Shape shape(shapeOf(TW_TRY(*this)));
  axis = TW_TRY(checkAxis(axis, std::ssize(shape)));
  Shape starts(shape.size(), 0);
  SmallVector<int64_t> steps(shape.size(), 1);
  shape[axis] = count;
  starts[axis] = count == 0 ? 0 : start;
  steps[axis] = step;
  return then(&GraphBuilder::slice, starts, steps, shape);
}

Formula Formula::reversed(int64_t axis) const {
  ArrayRef<Expr> shape = shapeOf(TW_TRY(*this));
  const Expr &size = shape[TW_TRY(checkAxis(axis, std::ssize(shape)))];
  return slice(axis, size - 1, size, -1);
}

Formula Formula::take(const Formula &indices, int64_t axis) const {
  return value ? then(tw::take, TW_TRY(indices), axis) : *this;
}

Formula Formula::pick(ArrayRef<int64_t> axes, ArrayRef<Formula> indices) const {
  if (axes.empty())
    return *this;
  ArrayRef<Expr> sizes = shapeOf(TW_TRY(*this));
  SmallVector<Value> values = TW_TRY(valuesOf(indices));
  Shape shape(sizes);
  for (int64_t axis : axes)
    shape[axis] = 1;
  for (Value index : values) {
    if (shapeOf(index).size() > shape.size())
      shape.insert(shape.begin(), shapeOf(index).size() - shape.size(), 1);
    for (auto [size, given] : llvm::zip(llvm::reverse(shape), llvm::reverse(shapeOf(index))))
      if (size == 1)
        size = given;
  }
  for (Value &index : values)
    index = TW_TRY(graph->broadcastable(index, shape));

  // A gather cannot broadcast an axis of its data, so the axes of size 1 are dropped first.
  Shape kept;
  SmallVector<int64_t> sources;
  for (int64_t axis : llvm::seq(std::ssize(sizes))) {
    bool isIndexed = llvm::is_contained(axes, axis);
    if (!isIndexed && sizes[axis] == 1)
      continue;
    kept.push_back(sizes[axis]);
    sources.push_back(isIndexed ? GatherOp::indexed : axis + std::ssize(shape) - std::ssize(sizes));
  }
  return reshape(kept).then(&GraphBuilder::gather, values, sources, shape);
}

Formula Formula::repeat(int64_t axis, const Expr &count) const {
  if (count == 1)
    return *this;
  Shape shape(shapeOf(TW_TRY(*this)));
  Shape copies = shape;
  copies.insert(copies.begin() + axis + 1, count);
  shape[axis] *= count;
  return insertAxes(axis + 1).expand(copies).reshape(shape);
}

Formula Formula::concat(ArrayRef<Formula> parts, int64_t axis) {
  SmallVector<Value> values = TW_TRY(valuesOf(parts));
  GraphBuilder &graph = *parts.front().graph;
  return {graph, graph.concat(values, axis)};
}

Formula positions(GraphBuilder &graph, const Expr &count, int64_t trailingAxes, DType dtype) {
  return {graph, graph.iota(dtype, Expr::index(0), alongAxis(count, trailingAxes))};
}

Formula elementOffsets(GraphBuilder &graph, ArrayRef<Expr> shape) {
  Shape position = llvm::map_to_vector<4>(llvm::seq<unsigned>(shape.size()), Expr::index);
  return {graph, graph.iota(DType::I64, linearize(position, shape), shape)};
}

} // namespace tw
