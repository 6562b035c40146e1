// Operators that compute each element from the elements at the same position.

#include "ir/frontend/builder/Checks.h"
#include "ir/frontend/builder/MathFunctions.h"
#include "ir/frontend/onnx/Scales.h"

namespace tw::onnx {
namespace {

Operator direct(StringRef name, int64_t since, Fn fn) {
  return {name, since, arityOf(fn),
          [fn](const Call &call) { return call.graph.map(fn, call.inputs); }};
}

/// `fn` with its operands in the other order.
Operator swapped(StringRef name, int64_t since, Fn fn) {
  return {name, since, 2,
          [fn](const Call &call) { return call.graph.map(fn, {call.input(1), call.input(0)}); }};
}

/// 16-bit floats are combined in f32.
Formula combineAll(const Call &call, Fn fn) {
  DType dtype = call.dtype();
  Formula result = call.operand(0).to(arithmeticTypeOf(dtype));
  for (Value input : llvm::drop_begin(call.inputs)) {
    if (dtypeOf(input) != dtype)
      return invalid("needs one element type, not {} and {}", nameOf(dtype),
                     nameOf(dtypeOf(input)));
    result = Formula::map(fn, {result, Formula(call.graph, input).to(arithmeticTypeOf(dtype))});
  }
  return result;
}

Operator variadic(StringRef name, Fn fn) {
  return {name, firstOpset, {1, Count::any}, [fn](const Call &call) {
            return combineAll(call, fn).to(call.dtype());
          }};
}

bool isBool(DType dtype) { return dtype == DType::Bool; }

Formula importMean(const Call &call) {
  return (combineAll(call, Fn::Add) / call.inputs.size()).to(call.dtype());
}

Expected<Value> importMod(const Call &call) {
  return call.graph.map(call.flag("fmod") ? Fn::Rem : Fn::Mod, call.inputs);
}

/// The type in which a base and an exponent of different types both keep their values.
DType powerType(DType base, DType exponent) {
  if (base == exponent)
    return base;
  if (isFloat(base))
    return exponent == DType::F64 ? exponent : arithmeticTypeOf(base);
  return isFloat(exponent) ? DType::F64 : DType::I64;
}

/// The result has the type of the base.
Formula importPow(const Call &call) {
  DType dtype = call.dtype();
  DType working = powerType(dtype, dtypeOf(call.input(1)));
  return pow(call.operand(0).to(working), call.operand(1).to(working)).to(dtype);
}

Formula importReciprocal(const Call &call) { return 1 / call.operand(0); }

Formula floatOperand(const Call &call) {
  Formula x = numbersIn(call, 0);
  TW_TRY(checkFloat(TW_TRY(x)));
  return x;
}

Formula importIsNaN(const Call &call) {
  Formula x = floatOperand(call);
  return Formula::map(Fn::Ne, {x, x});
}

Expected<Value> importIsInf(const Call &call) {
  bool positive = call.flag("detect_positive", true);
  bool negative = call.flag("detect_negative", true);
  Value input = TW_TRY(floatOperand(call));
  if (!positive && !negative)
    return filled(call.graph, DType::Bool, 0, call.shape());
  if (positive && negative)
    input = TW_TRY(call.graph.map(Fn::Abs, input));
  return call.graph.map(
      Fn::Eq, {input, call.graph.scalar(dtypeOf(input), positive ? infinity : -infinity)});
}

Formula importSign(const Call &call) { return sign(call.operand(0)); }

Formula importErf(const Call &call) {
  DType dtype = call.dtype();
  return erf(isInteger(dtype) ? call.operand(0).real() : call.operand(0)).to(dtype);
}

Expected<Value> importClipByAttributes(const Call &call) {
  constexpr double highest = std::numeric_limits<float>::max();
  return clip(call.operand(0), call.scalar(call.real("min", -highest)),
              call.scalar(call.real("max", highest)));
}

Expected<Value> importClip(const Call &call) {
  Formula x = call.operand(0);
  if (call.input(1))
    x = clipBelow(x, call.operand(1).reshape({}));
  return call.input(2) ? clipAbove(x, call.operand(2).reshape({})) : x;
}

Expected<Results> castTo(const Call &call, ElementType type) {
  if (call.inputType(0) == type)
    return Results(call.input(0), type.encoding);
  Formula x = numbersIn(call, 0);
  Formula result = type.encoding ? encoded(x, *type.encoding, roundingOf(call))
                                 : x.then(&GraphBuilder::cast, type.dtype);
  return Results(TW_TRY(result), type.encoding);
}

Expected<Results> importCast(const Call &call) {
  return castTo(call, typeIn(call, "to", call.inputType(0)));
}

Expected<Results> importCastLike(const Call &call) { return castTo(call, call.inputType(1)); }

} // namespace

std::vector<Operator> elementwiseOperators() {
  AttributeRule saturate{"saturate", Attribute::Int};
  AttributeRule roundMode = choice("round_mode", {"up", "down", "nearest"});
  return {
      direct("Add", firstOpset, Fn::Add),
      direct("Sub", firstOpset, Fn::Sub),
      direct("Mul", firstOpset, Fn::Mul),
      direct("Div", firstOpset, Fn::Div),
      {"Mod", 10, 2, importMod, {{"fmod", Attribute::Int}}},
      {"Pow", firstOpset, 2, importPow},
      variadic("Min", Fn::Min),
      variadic("Max", Fn::Max),
      variadic("Sum", Fn::Add),
      only(isFloat, {"Mean", firstOpset, {1, Count::any}, importMean}),

      direct("Neg", firstOpset, Fn::Neg),
      direct("Abs", firstOpset, Fn::Abs),
      {"Sign", 9, 1, importSign},
      only(isFloat, {"Reciprocal", firstOpset, 1, importReciprocal}),
      direct("Sqrt", firstOpset, Fn::Sqrt),
      direct("Exp", firstOpset, Fn::Exp),
      direct("Expm1", 29, Fn::Expm1),
      direct("Log1p", 29, Fn::Log1p),
      direct("Log", firstOpset, Fn::Log),
      direct("Tanh", firstOpset, Fn::Tanh),
      {"Erf", 9, 1, importErf},
      direct("Sigmoid", firstOpset, Fn::Sigmoid),
      direct("Sin", firstOpset, Fn::Sin),
      direct("Cos", firstOpset, Fn::Cos),
      direct("Atan", firstOpset, Fn::Atan),
      direct("Floor", firstOpset, Fn::Floor),
      direct("Ceil", firstOpset, Fn::Ceil),
      direct("Round", 11, Fn::Round),

      only(isFloat, {"Clip",
                     firstOpset,
                     1,
                     importClipByAttributes,
                     {{"min", Attribute::Float}, {"max", Attribute::Float}}}),
      {"Clip", 11, {1, 3}, importClip},

      direct("Equal", firstOpset, Fn::Eq),
      direct("Less", firstOpset, Fn::Lt),
      direct("LessOrEqual", 12, Fn::Le),
      swapped("Greater", firstOpset, Fn::Lt),
      swapped("GreaterOrEqual", 12, Fn::Le),
      withEncodings({"IsNaN", 9, 1, importIsNaN}),
      withEncodings({"IsInf",
                     10,
                     1,
                     importIsInf,
                     {{"detect_negative", Attribute::Int}, {"detect_positive", Attribute::Int}}}),
      direct("Where", 9, Fn::Select),

      only(isBool, direct("And", firstOpset, Fn::And)),
      only(isBool, direct("Or", firstOpset, Fn::Or)),
      only(isBool, direct("Xor", firstOpset, Fn::Xor)),
      only(isBool, direct("Not", 1, Fn::Not)), // It has never changed, so files still name opset 1.
      direct("BitwiseAnd", 18, Fn::And),
      direct("BitwiseOr", 18, Fn::Or),
      direct("BitwiseXor", 18, Fn::Xor),
      direct("BitwiseNot", 18, Fn::Not),

      withEncodings({"Cast",
                     firstOpset,
                     1,
                     importCast,
                     {required(anyElementType("to")), saturate, roundMode}}),
      withEncodings({"CastLike", 15, 2, importCastLike, {saturate, roundMode}}),
  };
}

} // namespace tw::onnx
