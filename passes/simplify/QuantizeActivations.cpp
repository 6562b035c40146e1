// Quantises the left operand of a matmul that allows it, to i8 with a scale for each block of the
// depth. A CPU then multiplies it by the codes of a quantised weight as integers.
//
//                                                  %scale = max(abs(%x)) / 127     in each block
//   %y = tw.matmul %x, %w {tw.may_quantize}   =>   %codes = cast<i8>(round(%x * (1 / %scale)))
//                                                  %y = tw.matmul (cast(%codes) * %scale), %w
//
// The rewrite is part of the graph, so the interpreter gives the same results. Matmuls that read
// one tensor get equal ops, which the removal of common subexpressions then joins.

#include "ir/analysis/LowBitProduct.h"
#include "ir/dialect/FunctionBodies.h"
#include "ir/dialect/Loops.h"
#include "passes/pipeline/Passes.h"
#include "passes/simplify/Rewriter.h"

namespace tw {

#define GEN_PASS_DEF_QUANTIZEACTIVATIONS
#include "passes/pipeline/Passes.h.inc"

namespace {

/// Looks behind views, and casts from one float to another.
Value sourceOf(Value value) {
  while (true) {
    Operation *op = value.getDefiningOp();
    if (!llvm::isa_and_present<ViewOp>(op) &&
        !(definedByMap(value, Fn::Cast) && isFloat(dtypeOf(op->getOperand(0)))))
      return value;
    value = op->getOperand(0);
  }
}

/// How many elements share a scale, if `value` is integers times scales. With a zero point that is
/// a float, or with an offset, it is not.
std::optional<Expr> blockSizeOf(Value value) {
  MapOp scaled = definedByMap(sourceOf(value), Fn::Mul);
  if (!scaled)
    return std::nullopt;
  for (unsigned side : {0, 1}) {
    Value integers = scaled.getInputs()[side];
    MapOp cast = definedByMap(sourceOf(integers), Fn::Cast);
    if (cast && isInteger(dtypeOf(cast.getInputs().front())) &&
        integers.getType() == scaled.getType())
      return floorDiv(scaled.getType().getNumElements(),
                      typeOf(scaled.getInputs()[1 - side]).getNumElements());
  }
  return std::nullopt;
}

Value quantizeInBlocks(Rewriter &rewriter, Value x, int64_t blockSize) {
  // Within a kernel such a cast does not round, so a 16-bit product sees the codes and the scales.
  auto implicitCast = [&](Value value, DType dtype) {
    Value result = rewriter.convert(value, dtype);
    if (result != value)
      setImplicitCast(result.getDefiningOp<MapOp>(), true);
    return result;
  };
  auto number = [&](double value) { return rewriter.splat(value, DType::F32); };
  DType dtype = dtypeOf(x);
  Shape shape(shapeOf(x));
  Shape origin(shape.size(), 0);
  Shape padded = shape;
  padded.back() = roundUp(shape.back(), blockSize);
  if (padded != shape)
    x = rewriter.create<PadOp>(dtype, padded, x, rewriter.splat(0, dtype), origin);
  Expr blocks = floorDiv(padded.back(), blockSize) * product(ArrayRef(shape).drop_back());
  x = implicitCast(rewriter.reshape(x, {blocks, blockSize}), DType::F32);

  Value largest = rewriter.create<ReduceOp>(DType::F32, {blocks, 1}, Fn::Max,
                                            rewriter.map(Fn::Abs, x), int64_t{1});
  Value scale = rewriter.map(Fn::Mul, {largest, number(1.0 / INT8_MAX)});
  // In a block of zeros these are NaN, which a cast turns into 0.
  Value steps = rewriter.map(Fn::Mul, {x, rewriter.map(Fn::Div, {number(1), scale})});
  Value codes = rewriter.convert(rewriter.map(Fn::Round, steps), DType::I8);

  Value result = rewriter.map(Fn::Mul, {rewriter.convert(codes, DType::F32), scale});
  result = rewriter.reshape(implicitCast(result, dtype), padded);
  return padded == shape ? result
                         : rewriter.create<SliceOp>(dtype, shape, result, origin,
                                                    SmallVector<int64_t>(shape.size(), 1));
}

void rewrite(MatmulOp op) {
  if (!op->removeAttr(mayQuantizeName) || !isConstantFormula(op.getRhs()) ||
      arithmeticTypeOf(dtypeOf(op)) != DType::F32 || blockSizeOf(op.getLhs()))
    return;
  int64_t depth = shapeOf(op.getLhs()).back().constantTerm();
  int64_t group = groupFor(blockSizeOf(op.getRhs()).value_or(1).constantTerm(), depth);
  if (std::min(depth, group) < shortestGroup)
    return;
  Rewriter rewriter(op);
  op.getLhsMutable().assign(quantizeInBlocks(rewriter, op.getLhs(), group));
}

struct QuantizeActivations : impl::QuantizeActivationsBase<QuantizeActivations> {
  void runOnOperation() override {
    for (mlir::Block *body : bodiesOf(getOperation()))
      for (MatmulOp op : body->getOps<MatmulOp>())
        rewrite(op);
  }
};

} // namespace
} // namespace tw
