// The functions of tenweld/graph.h that work along axes: reductions, scans, sorting and products.

#include "ir/builder/Reductions.h"

#include "codegen/graph/Promotion.h"
#include "ir/builder/Einsum.h"
#include "ir/builder/Normalization.h"

using namespace tw;
using namespace tw::graph;

namespace {

using Axes = ArrayRef<int64_t>;

/// As in NumPy, integers and truths are totalled in 64 bits.
Formula forTotals(const Formula &x) {
  DType dtype = dtypeOf(TW_TRY(x));
  if (isFloat(dtype))
    return x;
  return x.to(isInteger(dtype) && !isSignedInteger(dtype) ? DType::U64 : DType::I64);
}

template <Fn Which>
Formula total(const Formula &x, Axes axes) {
  return forTotals(x).reduce(Which, axes);
}

template <Fn Which>
Formula extreme(const Formula &x, Axes axes) {
  return x.reduce(Which, axes);
}

template <Fn Which>
Formula truth(const Formula &x, Axes axes) {
  return x.to(DType::Bool).reduce(Which, axes);
}

/// `Statistic` of floats, in f32 or f64.
template <Formula (*Statistic)(const Formula &, Axes)>
Formula ofReals(const Formula &x, Axes axes) {
  DType dtype = floatTypeFor(dtypeOf(TW_TRY(x)));
  return Statistic(x.to(arithmeticTypeOf(dtype)), axes).to(dtype);
}

Formula average(const Formula &x, Axes axes) { return x.mean(axes); }
Formula variance(const Formula &x, Axes axes) { return momentsOf(x, axes).variance; }

Expected<Value> positionThrough(GraphBuilder &builder, Value x, Fn fn, Axes axes) {
  SmallVector<int64_t> order;
  Shape kept(shapeOf(x));
  Shape rows;
  Expr length = 1;
  for (auto [axis, size] : llvm::enumerate(kept)) {
    if (llvm::is_contained(axes, static_cast<int64_t>(axis))) {
      length *= std::exchange(size, 1);
    } else {
      order.push_back(static_cast<int64_t>(axis));
      rows.push_back(size);
    }
  }
  if (!builder.assume().atMost(1, length))
    return invalid("has no element to pick");
  llvm::append_range(order, axes);
  rows.push_back(length);
  return Formula(builder, x)
      .transpose(order)
      .reshape(rows)
      .then(positionOfExtreme, fn, -1, Tie::First)
      .reshape(kept);
}

template <Fn Which>
Formula position(const Formula &x, Axes axes) {
  return x.then(positionThrough, Which, axes);
}

struct Reduction {
  StringRef name;
  /// The axes ascend, and stay with size 1.
  Formula (*formula)(const Formula &, Axes);
};

constexpr auto reductions = std::to_array<Reduction>({
    {"sum", total<Fn::Add>},
    {"prod", total<Fn::Mul>},
    {"min", extreme<Fn::Min>},
    {"max", extreme<Fn::Max>},
    {"mean", ofReals<average>},
    {"var", ofReals<variance>},
    {"logsumexp", ofReals<logSumExp>},
    {"any", truth<Fn::Max>},
    {"all", truth<Fn::Min>},
    {"argmin", position<Fn::Min>},
    {"argmax", position<Fn::Max>},
});

constexpr std::array<NamedFn, 2> scans{{{"cumsum", Fn::Add}, {"cumprod", Fn::Mul}}};

} // namespace

tw_error *tw_op_reduce(const char *function, tw_value *x, const int64_t *axes, size_t count,
                       bool keepAxes, tw_value **result) {
  return build(function, {{x}}, result, [&](GraphBuilder &builder) -> Expected<Term> {
    const Reduction *reduction = TW_TRY(findNamed(reductions, function));
    SmallVector<int64_t> sorted =
        TW_TRY(checkAxes(TW_TRY(listOf(axes, count, "axes")), x->info.rank));
    llvm::sort(sorted);
    Formula reduced = reduction->formula(Formula(builder, x->value), sorted);
    return keepAxes ? reduced : reduced.dropAxes(sorted);
  });
}

tw_error *tw_op_scan(const char *function, tw_value *x, int64_t axis, tw_value **result) {
  return build(function, {{x}}, result, [&](GraphBuilder &builder) -> Expected<Term> {
    Fn fn = TW_TRY(findNamed(scans, function))->fn;
    return forTotals(Formula(builder, x->value))
        .then(&GraphBuilder::scan, fn, axis, /*isExclusive=*/false);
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
