#include "passes/simplify/Dequantized.h"

namespace tw {
namespace {

/// The formula, the views of an operator's layout and a factor or two come to half as many ops.
constexpr int longestChain = 24;

class Matcher {
public:
  explicit Matcher(Rewriter &rewriter) : rewriter(rewriter) {}

  std::optional<Dequantized> match(Value value) {
    Operation *op = value.getDefiningOp();
    if (!op || --opsLeft < 0 || dtypeOf(value) == DType::F64)
      return std::nullopt;
    if (auto map = dyn_cast<MapOp>(op))
      return matchMap(map);
    if (Value codes = isa<ConstantOp>(op) ? bytesBehind(value, DType::I8, rewriter) : nullptr)
      return Dequantized{codes};
    auto pad = dyn_cast<PadOp>(op);
    if (!isa<ReshapeOp, TransposeOp, SliceOp, BroadcastOp>(op) &&
        !(pad && splatOf(pad.getFill()) == 0))
      return std::nullopt;
    std::optional<Dequantized> inner = match(op->getOperand(0));
    if (!inner)
      return std::nullopt;
    for (Value *parameter : {&inner->zero, &inner->scale}) {
      if (!*parameter || shapeOf(*parameter).empty())
        continue;
      *parameter = rewriter.follow(op, *parameter);
      if (!*parameter)
        return std::nullopt;
    }
    SmallVector<Value, 2> operands{inner->codes};
    if (pad && inner->zero && !shapeOf(inner->zero).empty())
      return std::nullopt;
    if (pad)
      operands.push_back(inner->zero ? inner->zero : rewriter.splat(0, dtypeOf(inner->codes)));
    inner->codes = rewriter.cloneWith(op, operands);
    return inner;
  }

private:
  Value asParameter(Value value) {
    return typeOf(value).getNumElements() == 1 ? rewriter.reshape(value, {}) : value;
  }

  std::optional<Dequantized> matchMap(MapOp map) {
    Value first = map.getInputs().front();
    Value last = map.getInputs().back();
    auto isWhole = [&](Value operand) { return shapeOf(operand) == shapeOf(map); };
    if (map.getFn() == Fn::Cast && isWhole(first)) {
      if (isByte(dtypeOf(first)) && (isFloat(dtypeOf(map)) || dtypeOf(map) == DType::I32))
        return Dequantized{first};
      // A cast from 16 bits back to f32 would show the rounding, which the model has asked for.
      if (!isFloat(dtypeOf(map)) || isHalf(dtypeOf(first)))
        return std::nullopt;
      std::optional<Dequantized> inner = match(first);
      if (inner && isHalf(dtypeOf(map)))
        inner->isExact = false;
      return inner;
    }
    if (map.getFn() == Fn::Sub && isWhole(first)) {
      MapOp cast = definedByMap(first, Fn::Cast);
      Value codes = cast && dtypeOf(map) == DType::I32 ? cast.getInputs().front() : nullptr;
      Value zero = codes && isByte(dtypeOf(codes)) && isWhole(codes)
                       ? bytesBehind(last, dtypeOf(codes), rewriter)
                       : nullptr;
      if (zero)
        return Dequantized{codes, asParameter(zero)};
    }
    if (map.getFn() == Fn::Mul && isFloat(dtypeOf(map)))
      for (auto [tensor, factor] : {std::pair(first, last), std::pair(last, first)})
        if (std::optional<Dequantized> inner = isWhole(tensor) ? match(tensor) : std::nullopt) {
          factor = rewriter.convert(asParameter(factor), DType::F32);
          inner->isExact &= !inner->scale && dtypeOf(map) == DType::F32;
          inner->scale = inner->scale ? rewriter.map(Fn::Mul, {inner->scale, factor}) : factor;
          return inner;
        }
    return std::nullopt;
  }

  Rewriter &rewriter;
  int opsLeft = longestChain;
};

} // namespace

Value bytesBehind(Value wide, DType dtype, Rewriter &rewriter, int viewsLeft) {
  if (dtypeOf(wide) != DType::I32)
    return nullptr;
  if (MapOp cast = definedByMap(wide, Fn::Cast); cast && dtypeOf(cast.getInputs().front()) == dtype)
    return cast.getInputs().front();
  if (Operation *view = wide.getDefiningOp();
      llvm::isa_and_present<ReshapeOp, TransposeOp>(view) && viewsLeft > 0) {
    Value bytes = bytesBehind(view->getOperand(0), dtype, rewriter, viewsLeft - 1);
    return bytes ? rewriter.cloneWith(view, bytes) : nullptr;
  }
  auto constant = wide.getDefiningOp<ConstantOp>();
  // A splat may be of any size.
  bool isSmall = constant && (!constant.isSplat() || constant.getType().getNumElements() == 1);
  auto numbers = isSmall ? numbersOf(wide) : std::nullopt;
  double lowest = dtype == DType::I8 ? INT8_MIN : 0;
  auto fits = [&](double number) { return number >= lowest && number <= lowest + UINT8_MAX; };
  return numbers && llvm::all_of(*numbers, fits) ? rewriter.convert(wide, dtype) : nullptr;
}

std::optional<Dequantized> Dequantized::match(Value value, Rewriter &rewriter) {
  return Matcher(rewriter).match(value);
}

Value Dequantized::centered(Rewriter &rewriter) const {
  Value wide = rewriter.convert(codes, DType::I32);
  return zero ? rewriter.map(Fn::Sub, {wide, rewriter.convert(zero, DType::I32)}) : wide;
}

/// Rebiases what the views behind `bytes` read, so that a weight stays a view of a constant and a
/// kernel that makes the bytes can take the map in.
static Value rebiasBehindViews(Value bytes, DType dtype, Rewriter &rewriter) {
  Operation *op = bytes.getDefiningOp();
  if (dtypeOf(bytes) == dtype || !llvm::isa_and_present<ViewOp, PadOp>(op))
    return rewriter.rebias(bytes, dtype);
  return rewriter.cloneWith(op, llvm::map_to_vector(op->getOperands(), [&](Value operand) {
                              return rebiasBehindViews(operand, dtype, rewriter);
                            }));
}

Dequantized Dequantized::as(DType dtype, Rewriter &rewriter) const {
  Dequantized result = *this;
  result.codes = rebiasBehindViews(codes, dtype, rewriter);
  result.zero = rewriter.rebias(zero ? zero : rewriter.splat(0, dtypeOf(codes)), dtype);
  if (auto numbers = numbersOf(result.zero);
      numbers && llvm::all_of(*numbers, [](double number) { return number == 0; }))
    result.zero = nullptr;
  return result;
}

} // namespace tw
