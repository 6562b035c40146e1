#include "codegen/graph/Promotion.h"

namespace tw::graph {

/// Bool, integer and float, in ascending order.
static int kindOf(DType dtype) { return isFloat(dtype) ? 2 : static_cast<int>(isInteger(dtype)); }

static std::optional<DType> join(DType lhs, DType rhs) {
  if (lhs == rhs || rhs == DType::Bool)
    return lhs;
  if (lhs == DType::Bool)
    return rhs;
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

static bool fits(int64_t number, DType dtype) {
  auto bits = static_cast<unsigned>(8 * sizeOf(dtype));
  return isSignedInteger(dtype) ? llvm::isIntN(bits, number)
                                : number >= 0 && llvm::isUIntN(bits, number);
}

Expected<Value> convert(GraphBuilder &builder, Term term, DType dtype) {
  std::optional<double> number = term.isNumber ? splatOf(term.value) : std::nullopt;
  if (number && isFloat(dtype))
    return builder.scalar(dtype, *number);
  if (!number || dtypeOf(term.value) != DType::I64 || !isInteger(dtype))
    return builder.cast(term.value, dtype);

  StringRef bytes = term.value.getDefiningOp<ConstantOp>().getBytes();
  auto integer = readElement<int64_t>(DType::I64, bytes.data());
  if (!fits(integer, dtype))
    return invalid("the number {} does not fit in {}", integer, nameOf(dtype));
  // The low bytes come first.
  return builder.constant(TW_TRY(Tensor::copyOf(dtype, {}, &integer)));
}

Expected<SmallVector<Value>> promote(GraphBuilder &builder, ArrayRef<tw_value *> operands) {
  SmallVector<Term> terms;
  for (const tw_value *operand : operands)
    if (operand)
      terms.push_back(*operand);
  DType dtype = TW_TRY(commonType(terms));
  SmallVector<Value> values;
  for (const tw_value *operand : operands)
    values.push_back(operand ? TW_TRY(convert(builder, *operand, dtype)) : Value());
  return values;
}

} // namespace tw::graph
