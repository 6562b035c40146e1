// Keeps quantised activations in bytes where a graph only moves them, and gives them the sign that
// products take fastest.
//
//   %1 = dequantize %0                     %1 = tw.window %0 : u8
//   %2 = tw.window %1 : f32          =>    %2 = tw.reduce max %1 : u8
//   %3 = tw.reduce max %2 : f32
//   %4 = quantize %3
//
// It changes no result.

#include "ir/analysis/Quantizer.h"
#include "ir/dialect/Loops.h"
#include "passes/pipeline/Passes.h"
#include "passes/simplify/Dequantized.h"

#include <cmath>

namespace tw {

#define GEN_PASS_DEF_KEEPBYTES
#include "passes/pipeline/Passes.h.inc"

namespace {

/// How many of its first operands an op takes its result's elements from, unchanged. A function
/// that keeps the order of numbers gives the same before such an op as after it.
size_t movedOperands(Operation *op) {
  if (auto reduce = dyn_cast<ReduceOp>(op))
    return reduce.getFn() == Fn::Min || reduce.getFn() == Fn::Max ? 1 : 0;
  if (isa<PadOp, ConcatOp>(op))
    return op->getNumOperands();
  return isa<ViewOp, GatherOp>(op) ? 1 : 0;
}

/// A copy of such an op, with `replacement` of each operand that it moves. Null if one of those is.
Value moveOthers(Operation *op, Rewriter &rewriter, llvm::function_ref<Value(Value)> replacement) {
  SmallVector<Value> operands(op->getOperands());
  for (Value &operand : llvm::MutableArrayRef(operands).take_front(movedOperands(op))) {
    operand = replacement(operand);
    if (!operand)
      return nullptr;
  }
  return rewriter.cloneWith(op, operands);
}

std::optional<double> numberOf(Value value) {
  auto numbers = typeOf(value).getNumElements() == 1 ? numbersOf(value) : std::nullopt;
  return numbers ? std::optional(numbers->front()) : std::nullopt;
}

/// Quantises before the ops that move dequantised tensors, rather than after them.
class Hoister {
public:
  /// Gives what to use in place of `bytes`, or null.
  static Value hoist(Value bytes) {
    std::optional<Quantizer> quantizer = Quantizer::match(bytes);
    if (!quantizer)
      return nullptr;
    MapOp quotient = definedByMap(quantizer->steps, Fn::Div);
    if (!quotient || !isByte(dtypeOf(bytes)) ||
        shapeOf(quotient.getInputs().front()) != shapeOf(bytes))
      return nullptr;
    std::optional<double> scale = numberOf(quotient.getInputs().back());
    std::optional<double> zero = quantizer->zero ? numberOf(quantizer->zero) : 0;
    // Within these limits no dequantised byte overflows, or is too small to be quantised back.
    constexpr double largestScale = 0x1p100;
    if (!scale || !zero || std::isnan(*scale) || *scale < 1 / largestScale || *scale > largestScale)
      return nullptr;
    return Hoister(bytes, *scale, *zero).quantized(quotient.getInputs().front(), /*isMoved=*/false);
  }

private:
  Hoister(Value bytes, double scale, double zero)
      : rewriter(bytes.getDefiningOp()), dtype(dtypeOf(bytes)), scale(scale), zero(zero) {}

  Value quantized(Value real, bool isMoved) {
    Operation *op = real.getDefiningOp();
    if (!op)
      return nullptr;
    if (movedOperands(op) > 0)
      return --movesLeft < 0
                 ? nullptr
                 : moveOthers(
                       op, rewriter,
                       [&](Value operand) { return quantized(operand, /*isMoved=*/true); });
    // A NaN would win a maximum as a float, and lose it as a byte.
    if (std::optional<double> fill = numberOf(real))
      return isMoved && !std::isnan(*fill) ? quantize(real) : nullptr;
    std::optional<Dequantized> source = Dequantized::match(real, rewriter);
    std::optional<double> itsScale =
        source && source->scale ? numberOf(source->scale) : std::nullopt;
    if (!itsScale || !source->isExact || !std::isnormal(*itsScale))
      return nullptr;
    if (itsScale == scale && dtypeOf(source->codes) == dtype &&
        (source->zero ? numberOf(source->zero) : 0) == zero)
      return source->codes;
    return isMoved ? quantize(real) : nullptr;
  }

  Value quantize(Value real) {
    Value steps = rewriter.map(Fn::Div, {real, rewriter.splat(scale, DType::F32)});
    Value whole = rewriter.map(Fn::Round, steps);
    return rewriter.convert(rewriter.map(Fn::Add, {whole, rewriter.splat(zero, DType::F32)}),
                            dtype);
  }

  Rewriter rewriter;
  DType dtype;
  double scale, zero;
  /// A pool is five ops, and a concat may join several of them.
  int movesLeft = 32;
};

/// Windows need their input in memory, so they take the bytes, and their elements are dequantised.
Value windowsOfBytes(WindowOp op) {
  Rewriter rewriter(op);
  std::optional<Dequantized> input =
      dtypeOf(op) == DType::F32 ? Dequantized::match(op.getInput(), rewriter) : std::nullopt;
  if (!input || !input->isExact || !input->scale || !shapeOf(input->scale).empty() ||
      (input->zero && !shapeOf(input->zero).empty()) ||
      !std::isnormal(numberOf(input->scale).value_or(0)))
    return nullptr;
  input->codes = rewriter.cloneWith(op, input->codes);
  return rewriter.map(Fn::Mul,
                      {rewriter.convert(input->centered(rewriter), DType::F32), input->scale});
}

/// Gives each quantised activation of the other sign a twin of type `dtype`, and has all that
/// dequantise it read the twin. Unless it is an output, the activation itself is then not stored.
class SignChanger {
public:
  explicit SignChanger(DType dtype) : dtype(dtype) {}

  void visit(Operation *op) {
    Value result = op->getResult(0);
    Rewriter rewriter(op->getNextNode());
    if (isByte(dtypeOf(result)) && dtypeOf(result) != dtype) {
      if (Quantizer::match(result) && !isConstantFormula(result))
        twins[result] = rewriter.rebias(result, dtype);
      else if (movedOperands(op) > 0 &&
               llvm::any_of(op->getOperands(),
                            [&](Value operand) { return twins.contains(operand); }) &&
               (twins.contains(op->getOperand(0)) || isa<ConcatOp>(op)))
        twins[result] =
            moveOthers(op, rewriter, [&](Value operand) { return twinOf(operand, rewriter); });
      return;
    }
    Value codes = codesBehind(result);
    if (!twins.contains(codes))
      return;
    // The twin's zero point takes the place of the activation's, or of none.
    auto center = [&](Value zero) {
      return Dequantized{twins[codes], twinOf(zero, rewriter)}.centered(rewriter);
    };
    for (Operation *user : llvm::to_vector(result.getUsers())) {
      auto map = dyn_cast<MapOp>(user);
      if (!map || map.getFn() != Fn::Sub || map.getType() != result.getType() ||
          map.getInputs().front() != result)
        continue;
      rewriter = Rewriter(user);
      if (Value zero = bytesBehind(map.getInputs().back(), dtypeOf(codes), rewriter))
        map.replaceAllUsesWith(center(zero));
    }
    rewriter = Rewriter(op);
    result.replaceAllUsesWith(center(rewriter.splat(0, dtypeOf(codes))));
  }

private:
  static Value codesBehind(Value value) {
    MapOp cast = definedByMap(value, Fn::Cast);
    bool matches =
        cast && dtypeOf(value) == DType::I32 && shapeOf(cast.getInputs().front()) == shapeOf(value);
    return matches ? cast.getInputs().front() : nullptr;
  }

  Value twinOf(Value bytes, Rewriter &rewriter) const {
    Value twin = twins.lookup(bytes);
    return twin ? twin : rewriter.rebias(bytes, dtype);
  }

  DType dtype;
  llvm::DenseMap<Value, Value> twins;
};

struct KeepBytes : impl::KeepBytesBase<KeepBytes> {
  using KeepBytesBase::KeepBytesBase;

  void forEachOp(llvm::function_ref<void(Operation *)> visit) {
    for (mlir::Block *body : bodiesOf(getOperation()))
      for (Operation *op : llvm::to_vector(llvm::make_pointer_range(*body)))
        if (op->getNumResults() == 1)
          visit(op);
  }

  void runOnOperation() override {
    auto replace = [](Operation *op, Value replacement) {
      if (replacement)
        op->getResult(0).replaceAllUsesWith(replacement);
    };
    bool hasProduct = false;
    forEachOp([&](Operation *op) {
      hasProduct |= isa<MatmulOp, ConvOp>(op);
      replace(op, Hoister::hoist(op->getResult(0)));
    });
    forEachOp([&](Operation *op) {
      if (auto window = dyn_cast<WindowOp>(op))
        replace(op, windowsOfBytes(window));
    });
    SignChanger changer(isSigned ? DType::I8 : DType::U8);
    if (hasProduct)
      forEachOp([&](Operation *op) { changer.visit(op); });
    removeDeadCode(getOperation());
  }
};

} // namespace
} // namespace tw
