// NumPy's reductions and scans.

#include "ir/frontend/builder/Normalization.h"
#include "ir/frontend/builder/Reductions.h"
#include "ir/frontend/numpy/NumPyFunctions.h"
#include "ir/frontend/numpy/Promotion.h"

namespace tw::numpy {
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

constexpr auto scans = std::to_array<NamedFn>(
    {{"cumsum", Fn::Add}, {"cumprod", Fn::Mul}, {"cummin", Fn::Min}, {"cummax", Fn::Max}});

} // namespace

Formula reduce(const char *name, const Formula &x, Axes axes, bool keepsAxes) {
  const Reduction *reduction = TW_TRY(findNamed(reductions, name));
  SmallVector<int64_t> sorted = TW_TRY(checkAxes(axes, std::ssize(shapeOf(TW_TRY(x)))));
  llvm::sort(sorted);
  Formula reduced = reduction->formula(x, sorted);
  return keepsAxes ? reduced : reduced.dropAxes(sorted);
}

Formula scan(const char *name, const Formula &x, int64_t axis) {
  return forTotals(x).then(&GraphBuilder::scan, TW_TRY(findNamed(scans, name))->fn, axis,
                           /*isExclusive=*/false);
}

} // namespace tw::numpy
