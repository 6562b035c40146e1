#include "ir/frontend/numpy/Promotion.h"

#include "ir/dialect/FunctionBodies.h"

namespace tw::numpy {

/// Bool, integer and float, in ascending order.
static int kindOf(DType dtype) { return isFloat(dtype) ? 2 : static_cast<int>(isInteger(dtype)); }

static std::optional<DType> join(DType lhs, DType rhs) {
  if (lhs == rhs || rhs == DType::Bool)
    return lhs;
  if (lhs == DType::Bool)
    return rhs;
  if (lhs == DType::F64 || rhs == DType::F64)
    return DType::F64;
  if (isFloat(lhs) != isFloat(rhs))
    return std::nullopt;
  if (isHalf(lhs) && isHalf(rhs))
    return DType::F32;
  if (isSignedInteger(lhs) == isSignedInteger(rhs))
    return sizeOf(lhs) > sizeOf(rhs) ? lhs : rhs;
  auto bytesAsSigned = [](DType dtype) { return sizeOf(dtype) * (isSignedInteger(dtype) ? 1 : 2); };
  for (DType wide : {DType::I16, DType::I32, DType::I64})
    if (sizeOf(wide) == std::max(bytesAsSigned(lhs), bytesAsSigned(rhs)))
      return wide;
  return std::nullopt;
}

Expected<DType> commonType(ArrayRef<Term> terms) {
  DType ofTensors = DType::Bool;
  DType ofNumbers = DType::Bool;
  for (auto [value, isNumber] : terms) {
    if (isNumber) {
      ofNumbers = std::max(ofNumbers, dtypeOf(value),
                           [](DType lhs, DType rhs) { return kindOf(lhs) < kindOf(rhs); });
      continue;
    }
    std::optional<DType> joined = join(ofTensors, dtypeOf(value));
    if (!joined)
      return invalid("cannot combine {} with {} unless one is cast with astype", nameOf(ofTensors),
                     nameOf(dtypeOf(value)));
    ofTensors = *joined;
  }
  return kindOf(ofNumbers) > kindOf(ofTensors) ? ofNumbers : ofTensors;
}

/// The least and the greatest i64 that the integer type `dtype` holds.
static std::pair<int64_t, int64_t> rangeOf(DType dtype) {
  int64_t bits = 8 * sizeOf(dtype);
  if (isSignedInteger(dtype))
    return {llvm::minIntN(bits), llvm::maxIntN(bits)};
  return {0, llvm::maxIntN(std::min<int64_t>(bits + 1, 64))};
}

Expected<DType> typeForComparing(ArrayRef<Term> terms) {
  DType dtype = TW_TRY(commonType(terms));
  if (!isInteger(dtype) || dtype == DType::U64)
    return dtype;
  auto [lowest, highest] = rangeOf(dtype);
  auto fits = [&](const Term &term) {
    std::optional<double> number = splatOf(term.value);
    return !term.isNumber || (number && *number >= static_cast<double>(lowest) &&
                              *number <= static_cast<double>(highest));
  };
  return llvm::all_of(terms, fits) ? dtype : DType::I64;
}

Formula demanding(Value x, const Formula &holds, StringRef demand) {
  Formula checked = x / holds.to(dtypeOf(x));
  if (MapOp division = definedByMap(TW_TRY(checked), Fn::Div))
    setCause(division, demand);
  return checked;
}

/// The i64 `number` as another integer type. One that does not fit fails here, or else in the run.
static Expected<Value> narrow(GraphBuilder &builder, Value number, DType dtype) {
  auto [lowest, highest] = rangeOf(dtype);
  if (std::optional<KnownValues::Elements> known = builder.known().lookup(number)) {
    const Expr &value = known->front();
    if (!builder.assume().atMost(lowest, value) || !builder.assume().atMost(value, highest))
      return invalid("the number {} does not fit in {}", value.str(), nameOf(dtype));
    // The low bytes come first.
    if (std::optional<int64_t> constant = value.asConstant())
      return builder.constant(TW_TRY(Tensor::copyOf(dtype, {}, &*constant)));
    return builder.cast(number, dtype);
  }
  Formula x(builder, number);
  return demanding(number, (x >= lowest) & (x <= highest),
                   fmt::format("the number must fit in {}", nameOf(dtype)))
      .to(dtype);
}

Expected<Value> convert(GraphBuilder &builder, Term term, DType dtype) {
  auto [value, isNumber] = term;
  if (std::optional<double> number = splatOf(value); isNumber && number && isFloat(dtype))
    return builder.scalar(dtype, *number);
  if (isNumber && dtypeOf(value) == DType::I64 && isInteger(dtype) && dtype != DType::I64)
    return narrow(builder, value, dtype);
  return builder.cast(value, dtype);
}

} // namespace tw::numpy
