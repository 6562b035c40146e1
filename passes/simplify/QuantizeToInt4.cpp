// Quantises the weights of matmuls to 4 bits, with a scale and a zero point for each block of 32.
//
//   %w = tw.weight f32[64, 48]           %codes = tw.unpack %bytes bits 4 : ... -> u8[48, 2, 32]
//   %y = tw.matmul %x, %w          =>    %w = transpose(reshape(cast(%codes - %zeros) * %scales))
//                                        %y = tw.matmul %x, %w {tw.may_quantize}
//
// A table that is also a matmul's weight, as a language model's tied embedding is, gets 8 bits for
// both uses. No later layer averages out the error of the logits.

#include "ir/analysis/LowBitProduct.h"
#include "ir/dialect/Context.h"
#include "ir/dialect/Loops.h"
#include "ir/support/CancellationPoint.h"
#include "ir/support/Try.h"
#include "passes/pipeline/Passes.h"
#include "passes/simplify/Dequantized.h"
#include "passes/simplify/QuantizeWeights.h"

#include <map>

namespace tw {

#define GEN_PASS_DEF_QUANTIZETOINT4
#include "passes/pipeline/Passes.h.inc"

namespace {

constexpr int64_t blockSize = 32;

/// The matrix as `[columns, depth]`.
Value dequantize(ConstantMatrix matrix, const QuantizedMatrix &quantized) {
  Rewriter rewriter(matrix.weight);
  DType dtype = dtypeOf(matrix.weight);
  Value steps = Dequantized{quantized.codes, quantized.zeros}.centered(rewriter);
  Value blocks = rewriter.map(
      Fn::Mul, {rewriter.convert(steps, dtype), rewriter.convert(quantized.scales, dtype)});
  Value rows = rewriter.reshape(blocks, {matrix.columns, alignUp(matrix.depth, blockSize)});
  if (matrix.depth % blockSize == 0)
    return rows;
  return rewriter.create<SliceOp>(dtype, {matrix.columns, matrix.depth}, rows, Shape(2, 0),
                                  SmallVector<int64_t>(2, 1));
}

/// The gathers that read rows of the weight, if those are the matrix's columns.
SmallVector<GatherOp> lookupsOf(ConstantMatrix matrix) {
  SmallVector<GatherOp> lookups;
  for (Operation *user : matrix.weight->getUsers())
    if (auto gather = dyn_cast<GatherOp>(user);
        gather && matrix.isTransposed &&
        llvm::equal(shapeOf(matrix.weight), Shape{matrix.columns, matrix.depth}))
      lookups.push_back(gather);
  return lookups;
}

WeightEncoding encodingOf(ConstantMatrix matrix) {
  // A scale needs the range of its weights, but little precision: the codes are fitted to it.
  DType scaleType = dtypeOf(matrix.weight) == DType::F16 ? DType::F16 : DType::BF16;
  return {lookupsOf(matrix).empty() ? 4 : CHAR_BIT, blockSize, scaleType};
}

Error quantizeWeights(ModuleOp module) {
  SmallVector<MatmulOp> matmuls;
  for (mlir::Block *body : bodiesOf(module))
    llvm::append_range(matmuls, body->getOps<MatmulOp>());
  SmallVector<std::pair<ConstantMatrix, WeightEncoding>> ahead;
  for (MatmulOp op : matmuls)
    if (std::optional<ConstantMatrix> matrix = ConstantMatrix::behind(op.getRhs()))
      ahead.emplace_back(*matrix, encodingOf(*matrix));
  quantizeAhead(ahead);

  // By the weight, and the depth and the direction that it is read with.
  std::map<std::tuple<Operation *, int64_t, bool>, Value> dequantized;
  for (MatmulOp op : matmuls) {
    TW_TRY(checkNotCancelled());
    // This also reaches the weights that the file had quantised already.
    if (isConstantFormula(op.getRhs()))
      op->setAttr(mayQuantizeName, mlir::UnitAttr::get(op.getContext()));
    std::optional<ConstantMatrix> matrix = ConstantMatrix::behind(op.getRhs());
    if (!matrix)
      continue;
    Value &rows = dequantized[{matrix->weight, matrix->depth, matrix->isTransposed}];
    if (!rows) {
      SmallVector<GatherOp> lookups = lookupsOf(*matrix);
      OpBuilder atWeight(matrix->weight);
      std::optional<QuantizedMatrix> quantized =
          TW_TRY(quantize(atWeight, *matrix, encodingOf(*matrix)));
      if (!quantized)
        continue;
      rows = dequantize(*matrix, *quantized);
      for (GatherOp lookup : lookups)
        lookup.getDataMutable().assign(rows);
    }
    op.getRhsMutable().assign(Rewriter(op).transpose(rows, {1, 0}));
  }
  removeDeadCode(module);
  return Error::success();
}

struct QuantizeToInt4 : impl::QuantizeToInt4Base<QuantizeToInt4> {
  void runOnOperation() override {
    if (Error error = quantizeWeights(getOperation())) {
      reportError(getOperation().getLoc(), std::move(error));
      signalPassFailure();
    }
  }
};

} // namespace
} // namespace tw
