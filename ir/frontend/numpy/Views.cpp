// NumPy's functions that move elements: shapes, slices and indexing.

#include "ir/frontend/builder/Checks.h"
#include "ir/frontend/builder/Indexing.h"
#include "ir/frontend/builder/Scatters.h"
#include "ir/frontend/numpy/NumPyFunctions.h"
#include "ir/frontend/numpy/Promotion.h"

namespace tw::numpy {

Expected<Value> reshapeWithRest(GraphBuilder &builder, Value x, Shape shape) {
  auto *rest = llvm::find(shape, Expr(-1));
  if (rest == shape.end())
    return builder.reshape(x, shape);
  std::string asked = toString(shape);
  *rest = 1;
  std::optional<Expr> size = remainingSize(builder, x, product(shape));
  if (!size)
    return invalid("cannot reshape {} to {}", typeOf(x).str(), asked);
  *rest = *size;
  return builder.reshape(x, shape);
}

Expected<Value> broadcastTo(GraphBuilder &builder, Value x, ArrayRef<Expr> shape) {
  return builder.expand(TW_TRY(builder.broadcastable(x, shape)), shape);
}

/// `elements` in the type of `x`, which must be able to hold them.
static Expected<Value> asElementsOf(GraphBuilder &builder, Value x, Term elements) {
  if (TW_TRY(commonType({x, elements})) != dtypeOf(x))
    return invalid("cannot store {} in {} unless it is cast with astype",
                   typeOf(elements.value).str(), typeOf(x).str());
  return convert(builder, elements, dtypeOf(x));
}

Expected<Value> pad(GraphBuilder &builder, Value x, ArrayRef<Expr> widths, Term fill) {
  std::array<Shape, 2> sides;
  for (auto [number, width] : llvm::enumerate(widths)) {
    if (!builder.assume().atMost(0, width))
      return invalid("cannot pad by {}", width.str());
    sides[number % 2].push_back(width);
  }
  return builder.pad(x, TW_TRY(asElementsOf(builder, x, fill)), sides[0], sides[1]);
}

Formula slice(const Formula &x, int64_t axis, const std::optional<Expr> &start,
              const std::optional<Expr> &stop, int64_t step) {
  // ONNX clamps the start of a backward slice unlike Python. Forwards over the reversed axis, the
  // two agree.
  auto bound = [&](const std::optional<Expr> &given, int64_t fallback) -> Expr {
    if (!given)
      return fallback;
    return step < 0 ? -saturate(*given) - 1 : saturate(*given);
  };
  AxisRange range{axis, bound(start, 0), bound(stop, INT64_MAX),
                  std::abs(saturate(step).constantTerm())};
  return (step < 0 ? x.reversed(axis) : x).then(sliceRanges, ArrayRef(range));
}

Expected<Value> integerIndices(GraphBuilder &builder, Value indices) {
  if (!isInteger(dtypeOf(indices)))
    return invalid("needs integers as indices, not {}", typeOf(indices).str());
  return builder.cast(indices, DType::I64);
}

/// `x` broadcast with `other`, except along `axis`.
static Expected<Value> alignAround(GraphBuilder &builder, Value x, Value other, int64_t axis) {
  Shape shape(shapeOf(other));
  if (shape.size() != shapeOf(x).size())
    return invalid("needs as many axes in the indices as in the tensor");
  shape[TW_TRY(checkAxis(axis, std::ssize(shape)))] = 1;
  return builder.expand(x, shape);
}

Expected<Value> takeAlong(GraphBuilder &builder, Value x, Value indices, int64_t axis) {
  Value places = TW_TRY(alignAround(builder, TW_TRY(integerIndices(builder, indices)), x, axis));
  return takeAlongAxis(builder, TW_TRY(alignAround(builder, x, places, axis)), places, axis);
}

Expected<Value> putAlong(GraphBuilder &builder, const char *name, Value x, Value indices,
                         Term updates, int64_t axis) {
  static constexpr std::array<NamedFn, 4> combiners{
      {{"add", Fn::Add}, {"multiply", Fn::Mul}, {"minimum", Fn::Min}, {"maximum", Fn::Max}}};
  std::optional<Fn> fn;
  if (name)
    fn = TW_TRY(findNamed(combiners, name))->fn;
  Value places = TW_TRY(alignAround(builder, TW_TRY(integerIndices(builder, indices)), x, axis));
  Value elements = TW_TRY(asElementsOf(builder, x, updates));
  return putAlongAxis(builder, x, places, TW_TRY(broadcastTo(builder, elements, shapeOf(places))),
                      axis, fn);
}

} // namespace tw::numpy
