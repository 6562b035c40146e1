// NumPy's elementwise functions, as formulas over the dialect's.

#include "ir/frontend/builder/Layers.h"
#include "ir/frontend/builder/MathFunctions.h"
#include "ir/frontend/numpy/NumPyFunctions.h"
#include "ir/frontend/numpy/Promotion.h"

#include <numbers>

namespace tw::numpy {
namespace {

using Args = ArrayRef<Formula>;

/// The type that a function takes its operands in.
enum class Domain : uint8_t {
  /// Their common type.
  Common,
  /// That, or a wider one if a number may not fit it.
  Compared,
  /// The common type, or f64 if it is no float.
  Floats,
  /// The same, but a formula of several steps works on 16-bit floats in f32 and rounds once.
  Reals,
  Truths,
  /// A truth, and then operands of a common type.
  Choice,
};

struct Function {
  StringRef name;
  size_t arity;
  Domain domain;
  Formula (*formula)(Args);
};

template <Fn Which>
Formula plain(Args x) {
  return Formula::map(Which, SmallVector<Operand, 3>(x.begin(), x.end()));
}

template <Formula (*Unary)(const Formula &)>
Formula unary(Args x) {
  return Unary(x[0]);
}

/// `Which`, or `Logical` on bool.
template <Fn Which, Fn Logical>
Formula orLogical(Args x) {
  return dtypeOf(TW_TRY(x[0])) == DType::Bool ? plain<Logical>(x) : plain<Which>(x);
}

/// Integers are whole already.
template <Fn Which>
Formula rounding(Args x) {
  return isFloat(dtypeOf(TW_TRY(x[0]))) ? plain<Which>(x) : x[0];
}

Formula truncate(Args x) {
  return isFloat(dtypeOf(TW_TRY(x[0]))) ? select(x[0] < 0, ceil(x[0]), floor(x[0])) : x[0];
}

/// The quotient is consistent with the remainder; the floor of a rounded quotient would not be.
Formula floorDivide(Args x) {
  DType dtype = dtypeOf(TW_TRY(x[0]));
  Formula lhs = x[0].to(arithmeticTypeOf(dtype));
  Formula rhs = x[1].to(arithmeticTypeOf(dtype));
  Formula rest = Formula::map(Fn::Rem, {lhs, rhs});
  Formula quotient = lhs / rhs;
  if (isFloat(dtype))
    quotient = select(rhs == 0, quotient, round((lhs - rest) / rhs));
  return select(rest == lhs % rhs, quotient, quotient - 1).to(dtype);
}

/// As in NumPy, integers have no negative powers.
Expected<Value> checkExponent(GraphBuilder &builder, Value exponent) {
  if (!isSignedInteger(dtypeOf(exponent)))
    return exponent;
  std::optional<double> known = splatOf(exponent);
  if (!known)
    return demanding(exponent, Formula(builder, exponent) >= 0,
                     "an integer's exponent must not be negative");
  if (*known < 0)
    return invalid("cannot raise integers to the power {}; make either side a float", *known);
  return exponent;
}

/// A float as `mantissa * 2^exponent`, with the mantissa near 1 unless the float is at an end of
/// its range. A logarithm that is taken of the two parts is exact at the powers of its base.
struct Scientific {
  Formula mantissa, exponent;
};

/// The scale is made from the exponent as a float, so that no gradient reaches the bits of `x`. The
/// conversions go through i32, which every vector unit has them for.
Scientific scientific(const Formula &x, DType dtype) {
  bool isWide = dtype == DType::F64;
  DType word = isWide ? DType::I64 : DType::I32;
  int64_t fractionBits = isWide ? 52 : 23;
  int64_t bias = isWide ? 1023 : 127;
  Formula field = (x.bitcast(word) >> (fractionBits - 1)) + 1;
  Formula exponent = clamp((field >> 1) - bias, 1 - bias, bias - 1).to(DType::I32).to(dtype);
  Formula scale = (bias - exponent.to(DType::I32)).to(word) << fractionBits;
  return {x * scale.bitcast(dtype), exponent};
}

Formula binaryLog(Args x) {
  auto [mantissa, exponent] = scientific(x[0], dtypeOf(TW_TRY(x[0])));
  return exponent + log(mantissa) * std::numbers::log2e;
}

Formula decimalLog(Args x) {
  // The logarithm of 2 in two parts, of which the first times any exponent is exact.
  constexpr double high = 1233.0 / 4096;
  constexpr double low = 4.605038981195213738894724493e-6;
  auto [mantissa, exponent] = scientific(x[0], dtypeOf(TW_TRY(x[0])));
  return exponent * high + (exponent * low + log(mantissa) * std::numbers::log10e);
}

/// It uses `select`, since `max` and `abs` would give a wrong gradient for equal operands.
Formula logAddExp(Args x) {
  Formula isFirst = x[0] > x[1];
  Formula high = select(isFirst, x[0], x[1]);
  Formula low = select(isFirst, x[1], x[0]);
  // Subtracting two equal infinities would give NaN.
  return high + log1p(exp(select((low == high) & (abs(high) == infinity), 0, low - high)));
}

using enum Domain;
constexpr auto functions = std::to_array<Function>({
    {"add", 2, Common, orLogical<Fn::Add, Fn::Or>},
    {"subtract", 2, Common, plain<Fn::Sub>},
    {"multiply", 2, Common, orLogical<Fn::Mul, Fn::And>},
    {"divide", 2, Floats, plain<Fn::Div>},
    {"floor_divide", 2, Common, floorDivide},
    {"remainder", 2, Common, plain<Fn::Mod>},
    {"fmod", 2, Common, plain<Fn::Rem>},
    {"power", 2, Common, [](Args x) { return pow(x[0], x[1].then(checkExponent)); }},
    {"minimum", 2, Common, plain<Fn::Min>},
    {"maximum", 2, Common, plain<Fn::Max>},
    {"clip", 3, Common, [](Args x) { return clip(x[0], x[1], x[2]); }},
    {"clip_below", 2, Common, [](Args x) { return clipBelow(x[0], x[1]); }},
    {"clip_above", 2, Common, [](Args x) { return clipAbove(x[0], x[1]); }},
    {"negative", 1, Common, plain<Fn::Neg>},
    {"absolute", 1, Common, plain<Fn::Abs>},
    {"sign", 1, Common, unary<sign>},
    {"square", 1, Common, [](Args x) { return square(x[0]); }},
    {"reciprocal", 1, Common, [](Args x) { return 1 / x[0]; }},
    {"floor", 1, Common, rounding<Fn::Floor>},
    {"ceil", 1, Common, rounding<Fn::Ceil>},
    {"rint", 1, Common, rounding<Fn::Round>},
    {"trunc", 1, Common, truncate},

    {"sqrt", 1, Floats, plain<Fn::Sqrt>},
    {"rsqrt", 1, Reals, [](Args x) { return 1 / sqrt(x[0]); }},
    {"exp", 1, Floats, plain<Fn::Exp>},
    {"exp2", 1, Floats, [](Args x) { return pow(2, x[0]); }},
    {"expm1", 1, Floats, plain<Fn::Expm1>},
    {"log", 1, Floats, plain<Fn::Log>},
    {"log2", 1, Reals, binaryLog},
    {"log10", 1, Reals, decimalLog},
    {"log1p", 1, Floats, plain<Fn::Log1p>},
    {"logaddexp", 2, Reals, logAddExp},
    {"sin", 1, Floats, plain<Fn::Sin>},
    {"cos", 1, Floats, plain<Fn::Cos>},
    {"tan", 1, Reals, unary<tan>},
    {"arcsin", 1, Reals, unary<asin>},
    {"arccos", 1, Reals, unary<acos>},
    {"arctan", 1, Floats, plain<Fn::Atan>},
    {"sinh", 1, Reals, unary<sinh>},
    {"cosh", 1, Reals, unary<cosh>},
    {"tanh", 1, Floats, plain<Fn::Tanh>},
    {"arcsinh", 1, Reals, unary<asinh>},
    {"arccosh", 1, Reals, unary<acosh>},
    {"arctanh", 1, Reals, unary<atanh>},
    {"erf", 1, Floats, plain<Fn::Erf>},

    {"sigmoid", 1, Floats, plain<Fn::Sigmoid>},
    {"relu", 1, Common, unary<relu>},
    {"silu", 1, Reals, [](Args x) { return x[0] * sigmoid(x[0]); }},
    {"softplus", 1, Reals, unary<softplus>},
    {"gelu", 1, Floats, [](Args x) { return x[0].then(gelu, GeluForm::Erf); }},
    {"gelu_tanh", 1, Floats, [](Args x) { return x[0].then(gelu, GeluForm::Tanh); }},

    {"equal", 2, Compared, plain<Fn::Eq>},
    {"not_equal", 2, Compared, plain<Fn::Ne>},
    {"less", 2, Compared, plain<Fn::Lt>},
    {"less_equal", 2, Compared, plain<Fn::Le>},
    {"greater", 2, Compared, [](Args x) { return x[0] > x[1]; }},
    {"greater_equal", 2, Compared, [](Args x) { return x[0] >= x[1]; }},
    {"isnan", 1, Common, [](Args x) { return Formula::map(Fn::Ne, {x[0], x[0]}); }},
    {"isinf", 1, Common, [](Args x) { return abs(x[0].real()) == infinity; }},
    {"isfinite", 1, Common, [](Args x) { return abs(x[0].real()) < infinity; }},
    {"where", 3, Choice, plain<Fn::Select>},

    {"logical_and", 2, Truths, plain<Fn::And>},
    {"logical_or", 2, Truths, plain<Fn::Or>},
    {"logical_xor", 2, Truths, plain<Fn::Xor>},
    {"logical_not", 1, Truths, plain<Fn::Not>},
    {"bitwise_and", 2, Common, plain<Fn::And>},
    {"bitwise_or", 2, Common, plain<Fn::Or>},
    {"bitwise_xor", 2, Common, plain<Fn::Xor>},
    {"invert", 1, Common, plain<Fn::Not>},
    {"left_shift", 2, Common, plain<Fn::Shl>},
    {"right_shift", 2, Common, plain<Fn::Shr>},
});

/// No type holds both a u64 and a negative number. The two compare as 1 and 0 do.
SmallVector<Formula, 3> toCompareAsU64(GraphBuilder &builder, ArrayRef<Term> operands) {
  SmallVector<Formula, 3> args;
  for (const Term &operand : operands)
    args.emplace_back(builder, operand.value);
  for (size_t number : {0, 1}) {
    if (!operands[number].isNumber || dtypeOf(operands[number].value) != DType::I64)
      continue;
    args[1 - number] = select(args[number] < 0, 1, args[1 - number]);
    args[number] = max(args[number], 0);
  }
  return {args[0].to(DType::U64), args[1].to(DType::U64)};
}

} // namespace

Expected<Term> applyFunction(GraphBuilder &builder, const char *name, ArrayRef<Term> operands) {
  const Function &function = *TW_TRY(findNamed(functions, name));
  if (operands.size() != function.arity)
    return misuse("needs {} operands, not {}", function.arity, operands.size());
  size_t truths = function.domain == Truths ? operands.size() : size_t{function.domain == Choice};
  DType dtype = TW_TRY(function.domain == Compared ? typeForComparing(operands)
                                                   : commonType(operands.drop_front(truths)));
  if (function.domain == Compared && dtype == DType::U64)
    return Term(TW_TRY(function.formula(toCompareAsU64(builder, operands))));
  if (function.domain == Floats || function.domain == Reals)
    dtype = floatTypeFor(dtype);
  DType working = function.domain == Reals ? arithmeticTypeOf(dtype) : dtype;

  SmallVector<Formula, 3> args;
  for (auto [number, operand] : llvm::enumerate(operands))
    args.emplace_back(builder, convert(builder, operand, number < truths ? DType::Bool : working));
  Formula result = function.formula(args);
  if (working != dtype)
    result = result.to(dtype);
  return Term(TW_TRY(result), llvm::all_of(operands, std::mem_fn(&Term::isNumber)));
}

} // namespace tw::numpy
