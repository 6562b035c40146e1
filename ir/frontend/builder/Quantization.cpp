// Quantisation as maps. The optimiser leaves the arithmetic before a rounding as it is written.

#include "ir/frontend/builder/Quantization.h"

namespace tw {

static Error checkInteger(Value value) {
  if (isInteger(dtypeOf(value)) && (sizeOf(dtypeOf(value)) < 4 || dtypeOf(value) == DType::I32))
    return Error::success();
  return invalid("is not supported with {} as the quantised type", nameOf(dtypeOf(value)));
}

static Error checkZero(Value zero, DType dtype) {
  if (dtypeOf(zero) == dtype)
    return Error::success();
  return invalid("needs a zero point of {}, not {}", nameOf(dtype), typeOf(zero).str());
}

Formula centered(const Formula &integers, const std::optional<Formula> &zero) {
  Value value = TW_TRY(integers);
  TW_TRY(checkInteger(value));
  if (!zero)
    return integers.to(DType::I32);
  TW_TRY(checkZero(TW_TRY(*zero), dtypeOf(value)));
  return integers.to(DType::I32) - zero->to(DType::I32);
}

Formula quantized(const Formula &steps, const std::optional<Formula> &zero, DType dtype) {
  Formula whole = round(steps.real());
  if (zero) {
    TW_TRY(checkZero(TW_TRY(*zero), dtype));
    whole = whole + zero->to(dtypeOf(TW_TRY(whole)));
  }
  Formula result = whole.to(dtype);
  TW_TRY(checkInteger(TW_TRY(result)));
  return result;
}

Formula requantized(const Formula &sums, const Formula &lhsScale, const Formula &rhsScale,
                    const Formula &scale, const Formula &zero) {
  Formula factor = lhsScale.real() * rhsScale.real() / scale.real();
  return quantized(sums.real() * factor, zero, dtypeOf(TW_TRY(zero)));
}

} // namespace tw
