// The functions of tenweld/graph.h that compute on values. ir/frontend/numpy has their rules.

#include "ir/frontend/builder/Einsum.h"
#include "ir/frontend/builder/Indexing.h"
#include "ir/frontend/numpy/NumPyFunctions.h"
#include "tools/capi/GraphState.h"

using namespace tw;
using namespace tw::graph;

tw_error *tw_op_map(const char *function, tw_value *const *operands, size_t count,
                    tw_value **result) {
  Operands given = operandsOf(operands, count);
  return build(function, given, result, [&](GraphBuilder &builder) -> Expected<Term> {
    SmallVector<Term> terms(llvm::make_pointee_range(given.required));
    return applyFunction(builder, function, terms);
  });
}

tw_error *tw_op_cast(tw_value *x, tw_dtype dtype, tw_value **result) {
  return build("astype", {{x}}, result, [&](GraphBuilder &builder) -> Expected<Term> {
    return convert(builder, *x, TW_TRY(checkDtype(dtype)));
  });
}

tw_error *tw_op_reduce(const char *function, tw_value *x, const int64_t *axes, size_t count,
                       bool keepAxes, tw_value **result) {
  return build(function, {{x}}, result, [&](GraphBuilder &builder) -> Expected<Term> {
    return reduce(function, Formula(builder, x->value), TW_TRY(listOf(axes, count, "axes")),
                  keepAxes);
  });
}

tw_error *tw_op_scan(const char *function, tw_value *x, int64_t axis, tw_value **result) {
  return build(function, {{x}}, result, [&](GraphBuilder &builder) -> Expected<Term> {
    return scan(function, Formula(builder, x->value), axis);
  });
}

tw_error *tw_op_argsort(tw_value *x, int64_t axis, bool descending, tw_value **result) {
  return build("argsort", {{x}}, result, [&](GraphBuilder &builder) -> Expected<Term> {
    const Expr &size = shapeOf(x->value)[TW_TRY(checkAxis(axis, x->info.rank))];
    return builder.sort(x->value, axis, size, descending);
  });
}

tw_error *tw_op_matmul(tw_value *lhs, tw_value *rhs, tw_value **result) {
  return build("matmul", {{lhs, rhs}}, result, [&](GraphBuilder &builder) -> Expected<Term> {
    SmallVector<Value> factors = TW_TRY(promote(builder, {lhs, rhs}));
    return builder.matmul(factors[0], factors[1]);
  });
}

tw_error *tw_op_einsum(const char *equation, tw_value *const *operands, size_t count,
                       tw_value **result) {
  Operands given = operandsOf(operands, count);
  return build("einsum", given, result, [&](GraphBuilder &builder) -> Expected<Term> {
    if (!equation)
      return misuse("the equation is null");
    return einsum(builder, equation, TW_TRY(promote(builder, given.required)));
  });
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

tw_error *tw_op_pad(tw_value *x, const tw_dim *widths, size_t count, tw_value *fill,
                    tw_value **result) {
  return build("pad", {{x, fill}}, result, [&](GraphBuilder &builder) -> Expected<Term> {
    return pad(builder, x->value, TW_TRY(x->graph->dimNames.read(widths, count)), *fill);
  });
}

tw_error *tw_op_slice(tw_value *x, int64_t axis, const tw_dim *start, const tw_dim *stop,
                      int64_t step, tw_value **result) {
  return build("slice", {{x}}, result, [&](GraphBuilder &builder) -> Expected<Term> {
    auto read = [&](const tw_dim *bound) -> Expected<std::optional<Expr>> {
      return bound ? std::optional(TW_TRY(x->graph->dimNames.read(*bound))) : std::nullopt;
    };
    std::optional<Expr> first = TW_TRY(read(start));
    return slice(Formula(builder, x->value), axis, first, TW_TRY(read(stop)), step);
  });
}

tw_error *tw_op_take(tw_value *x, tw_value *const *indices, size_t count, int64_t axis,
                     tw_value **result) {
  Operands given = operandsOf(indices, count, {x});
  return build("take", given, result, [&](GraphBuilder &builder) -> Expected<Term> {
    SmallVector<Value> coordinates;
    for (const tw_value *index : llvm::drop_begin(given.required))
      coordinates.push_back(TW_TRY(integerIndices(builder, index->value)));
    return takeAtIndices(builder, x->value, coordinates, axis);
  });
}

tw_error *tw_op_take_along_axis(tw_value *x, tw_value *indices, int64_t axis, tw_value **result) {
  return build("take_along_axis", {{x, indices}}, result,
               [&](GraphBuilder &builder) -> Expected<Term> {
                 return takeAlong(builder, x->value, indices->value, axis);
               });
}

tw_error *tw_op_put_along_axis(tw_value *x, tw_value *indices, tw_value *updates, int64_t axis,
                               const char *function, tw_value **result) {
  return build("put_along_axis", {{x, indices, updates}}, result,
               [&](GraphBuilder &builder) -> Expected<Term> {
                 return putAlong(builder, function, x->value, indices->value, *updates, axis);
               });
}
