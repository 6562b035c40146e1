// Each step of a formula is a call of the builder that an earlier failure skips.

#include "ir/builder/Formula.h"

#include "ir/builder/Indexing.h"
#include "ir/builder/Layers.h"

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

static Expected<SmallVector<Value>> valuesOf(ArrayRef<Formula> formulas) {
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
      dtype = dtypeOf(value); // The last one counts, so a condition does not.
  }
  for (auto [operand, value] : llvm::zip_equal(operands, values))
    if (!value)
      value = TW_TRY(scalarOf(*graph, dtype, operand));
  return {*graph, graph->map(fn, values)};
}

Formula Formula::real() const { return to(realTypeFor(dtypeOf(TW_TRY(*this)))); }

Formula Formula::reduce(Fn fn, ArrayRef<int64_t> axes) const {
  return then([&](GraphBuilder &graph, Value input) { return graph.reduce(fn, input, axes); });
}

Formula Formula::mean(ArrayRef<int64_t> axes) const { return then(tw::mean, axes); }

Formula Formula::times(const Formula &matrix) const {
  return value ? then(&GraphBuilder::matmul, TW_TRY(matrix)) : *this;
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

Formula Formula::take(const Formula &indices, int64_t axis) const {
  return value ? then(tw::take, TW_TRY(indices), axis) : *this;
}

Formula Formula::gather(ArrayRef<Formula> indices, ArrayRef<int64_t> axes,
                        ArrayRef<Expr> shape) const {
  Value data = TW_TRY(*this);
  SmallVector<Value> values = TW_TRY(valuesOf(indices));
  for (Value &index : values)
    index = TW_TRY(graph->broadcastable(index, shape));
  return {*graph, graph->gather(data, values, axes, shape)};
}

Formula Formula::concat(ArrayRef<Formula> parts, int64_t axis) {
  SmallVector<Value> values = TW_TRY(valuesOf(parts));
  GraphBuilder &graph = *parts.front().graph;
  return {graph, graph.concat(values, axis)};
}

Formula positions(GraphBuilder &graph, const Expr &count, int64_t trailingAxes, DType dtype) {
  Shape shape(trailingAxes + 1, 1);
  shape.front() = count;
  return {graph, graph.iota(dtype, Expr::index(0), shape)};
}

} // namespace tw
