// Quantisation as maps. The optimiser leaves the arithmetic before a rounding as it is written.

#include "ir/frontend/builder/Quantization.h"

#include <numeric>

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

Formula dequantized(const Formula &integers, const Formula &scale,
                    const std::optional<Formula> &zero, DType dtype) {
  Formula factor = scale.to(realTypeFor(dtype));
  return (centered(integers, zero).to(realTypeFor(dtype)) * factor).to(dtype);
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
                    const Formula &scale, const std::optional<Formula> &zero, DType dtype) {
  Formula factor = lhsScale.real() * rhsScale.real() / scale.real();
  return quantized(sums.real() * factor, zero, dtype);
}

QuantizedByRange quantizedByRange(const Formula &tensor) {
  Formula x = tensor.real();
  auto extreme = [&](Fn fn) -> Formula {
    auto all = llvm::to_vector(llvm::seq(typeOf(TW_TRY(x)).getRank()));
    return Formula::map(fn, {x.reduce(fn, all), 0}).reshape({});
  };
  Formula low = extreme(Fn::Min);
  Formula high = extreme(Fn::Max);
  Formula scale = select(low == high, 1, (high - low) / std::numeric_limits<uint8_t>::max());
  Formula zero = quantized(-low / scale, std::nullopt, DType::U8);
  return {quantized(x / scale, zero, DType::U8), scale, zero};
}

static Expected<Value> unpack(GraphBuilder &graph, Value bytes, int64_t bits,
                              ArrayRef<Expr> shape) {
  if (std::ssize(shape) > maxRank)
    return graph.reshape(bytes, shape); // The builder reports it.
  auto create = [&](Value input, ArrayRef<Expr> sizes) -> Value {
    return UnpackOp::create(graph.unchecked(), graph.node(), typeOf(input).withShape(Shape(sizes)),
                            input, bits);
  };
  Expr size = typeOf(bytes).getNumElements();
  if (size * CHAR_BIT == product(shape) * bits)
    return create(bytes, shape);
  // The op uses every bit, so the bytes are padded until they end where an integer ends.
  int64_t period = bits / std::gcd<int64_t>(bits, CHAR_BIT);
  Expr padded = ceilDiv(size, period) * period;
  Value all = TW_TRY(graph.pad(TW_TRY(graph.reshape(bytes, size)), graph.scalar(dtypeOf(bytes), 0),
                               Expr(0), padded - size));
  return Formula(graph, create(all, floorDiv(padded * CHAR_BIT, bits)))
      .slice(0, 0, product(shape))
      .reshape(shape);
}

Formula unpacked(const Formula &bytes, int64_t bits, ArrayRef<Expr> shape) {
  return bits == CHAR_BIT ? bytes.reshape(shape) : bytes.then(unpack, bits, shape);
}

UnpackOp unpackBehind(Value codes) {
  codes = stripReshapes(codes);
  if (auto slice = codes.getDefiningOp<SliceOp>();
      slice && llvm::equal(slice.getStarts(), Shape{0}) && slice.getSteps().front() == 1)
    codes = slice.getInput();
  return codes.getDefiningOp<UnpackOp>();
}

} // namespace tw
