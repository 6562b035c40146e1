// The functions of tenweld/graph.h that move elements: shapes, slices and indexing.

#include "codegen/graph/Promotion.h"
#include "ir/builder/Checks.h"
#include "ir/builder/Indexing.h"
#include "ir/builder/Scatters.h"

using namespace tw;
using namespace tw::graph;

static Expected<Value> reshapeWithRest(GraphBuilder &builder, Value x, Shape shape) {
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

tw_error *tw_op_reshape(tw_value *x, const tw_dim *dims, size_t rank, tw_value **result) {
  return build("reshape", {{x}}, result, [&](GraphBuilder &builder) -> Expected<Term> {
    return reshapeWithRest(builder, x->value, TW_TRY(x->graph->dimNames.read(dims, rank)));
  });
}

tw_error *tw_op_transpose(tw_value *x, const int64_t *axes, size_t count, tw_value **result) {
  return build("transpose", {{x}}, result, [&](GraphBuilder &builder) -> Expected<Term> {
    return builder.transpose(x->value,
                             TW_TRY(checkAxes(TW_TRY(listOf(axes, count, "axes")), x->info.rank)));
  });
}

/// Unlike `GraphBuilder::expand`, it never gives a larger shape.
static Expected<Value> broadcastTo(GraphBuilder &builder, Value x, ArrayRef<Expr> shape) {
  return builder.expand(TW_TRY(builder.broadcastable(x, shape)), shape);
}

tw_error *tw_op_broadcast_to(tw_value *x, const tw_dim *dims, size_t rank, tw_value **result) {
  return build("broadcast_to", {{x}}, result, [&](GraphBuilder &builder) -> Expected<Term> {
    return broadcastTo(builder, x->value, TW_TRY(x->graph->dimNames.read(dims, rank)));
  });
}

tw_error *tw_op_concatenate(tw_value *const *parts, size_t count, int64_t axis, tw_value **result) {
  Operands given = operandsOf(parts, count);
  return build("concatenate", given, result, [&](GraphBuilder &builder) -> Expected<Term> {
    return builder.concat(TW_TRY(promote(builder, given.required)), axis);
  });
}

/// `elements` in the type of `x`, which must be able to hold them.
static Expected<Value> asElementsOf(GraphBuilder &builder, Value x, Term elements) {
  if (TW_TRY(commonType({x, elements})) != dtypeOf(x))
    return invalid("cannot store {} in {} unless it is cast with astype",
                   typeOf(elements.value).str(), typeOf(x).str());
  return convert(builder, elements, dtypeOf(x));
}

tw_error *tw_op_pad(tw_value *x, const tw_dim *widths, size_t count, tw_value *fill,
                    tw_value **result) {
  return build("pad", {{x, fill}}, result, [&](GraphBuilder &builder) -> Expected<Term> {
    std::array<Shape, 2> sides;
    for (auto [number, width] : llvm::enumerate(TW_TRY(x->graph->dimNames.read(widths, count)))) {
      if (!builder.assume().atMost(0, width))
        return invalid("cannot pad by {}", width.str());
      sides[number % 2].push_back(width);
    }
    return builder.pad(x->value, TW_TRY(asElementsOf(builder, x->value, *fill)), sides[0],
                       sides[1]);
  });
}

tw_error *tw_op_slice(tw_value *x, int64_t axis, const tw_dim *start, const tw_dim *stop,
                      int64_t step, tw_value **result) {
  return build("slice", {{x}}, result, [&](GraphBuilder &builder) -> Expected<Term> {
    // ONNX clamps the start of a backward slice unlike Python. Forwards over the reversed axis, the
    // two agree.
    auto bound = [&](const tw_dim *given, int64_t fallback) -> Expected<Expr> {
      if (!given)
        return Expr(fallback);
      Expr position = saturate(TW_TRY(x->graph->dimNames.read(*given)));
      return step < 0 ? -position - 1 : position;
    };
    AxisRange range{axis, TW_TRY(bound(start, 0)), TW_TRY(bound(stop, INT64_MAX)),
                    std::abs(saturate(step).constantTerm())};
    const Expr &size = shapeOf(x->value)[TW_TRY(checkAxis(axis, x->info.rank))];
    Formula source(builder, x->value);
    return (step < 0 ? source.slice(axis, size - 1, size, -1) : source)
        .then(sliceRanges, ArrayRef(range));
  });
}

static Expected<Value> indicesOf(GraphBuilder &builder, const tw_value &indices) {
  if (!isInteger(dtypeOf(indices.value)))
    return invalid("needs integers as indices, not {}", typeOf(indices.value).str());
  return builder.cast(indices.value, DType::I64);
}

tw_error *tw_op_take(tw_value *x, tw_value *const *indices, size_t count, int64_t axis,
                     tw_value **result) {
  Operands given = operandsOf(indices, count, {x});
  return build("take", given, result, [&](GraphBuilder &builder) -> Expected<Term> {
    SmallVector<Value> coordinates;
    for (const tw_value *index : llvm::drop_begin(given.required))
      coordinates.push_back(TW_TRY(indicesOf(builder, *index)));
    return takeAtIndices(builder, x->value, coordinates, axis);
  });
}

/// `x` broadcast with `other`, except along `axis`.
static Expected<Value> alignAround(GraphBuilder &builder, Value x, Value other, int64_t axis) {
  Shape shape(shapeOf(other));
  if (shape.size() != shapeOf(x).size())
    return invalid("needs as many axes in the indices as in the tensor");
  shape[TW_TRY(checkAxis(axis, std::ssize(shape)))] = 1;
  return builder.expand(x, shape);
}

tw_error *tw_op_take_along_axis(tw_value *x, tw_value *indices, int64_t axis, tw_value **result) {
  auto body = [&](GraphBuilder &builder) -> Expected<Term> {
    Value places =
        TW_TRY(alignAround(builder, TW_TRY(indicesOf(builder, *indices)), x->value, axis));
    return takeAlongAxis(builder, TW_TRY(alignAround(builder, x->value, places, axis)), places,
                         axis);
  };
  return build("take_along_axis", {{x, indices}}, result, body);
}

tw_error *tw_op_put_along_axis(tw_value *x, tw_value *indices, tw_value *updates, int64_t axis,
                               const char *function, tw_value **result) {
  static constexpr std::array<NamedFn, 4> combiners{
      {{"add", Fn::Add}, {"multiply", Fn::Mul}, {"minimum", Fn::Min}, {"maximum", Fn::Max}}};
  auto body = [&](GraphBuilder &builder) -> Expected<Term> {
    std::optional<Fn> fn;
    if (function)
      fn = TW_TRY(findNamed(combiners, function))->fn;
    Value places =
        TW_TRY(alignAround(builder, TW_TRY(indicesOf(builder, *indices)), x->value, axis));
    Value elements = TW_TRY(asElementsOf(builder, x->value, *updates));
    return putAlongAxis(builder, x->value, places,
                        TW_TRY(broadcastTo(builder, elements, shapeOf(places))), axis, fn);
  };
  return build("put_along_axis", {{x, indices, updates}}, result, body);
}
