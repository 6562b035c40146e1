// Lets TMA read an image's first convolution. With three channels, no window starts on 16 bytes. So
// a copy stacks the rows of each window as further channels, and fills those up with zeros:
//
//   %y = tw.conv %x, %w by [2, 2]                   %rows = ... : f16[n, 112, 230, 24]
//       : f16[n, 230, 230, 3], f16[7, 7, 3, 64]  =>  %y = tw.conv %rows, %w2 by [1, 2]
//                                                       : ..., f16[1, 7, 24, 64]
//
// The filling is zero in both operands, so nothing outside a window reaches its result.

#include "ir/analysis/StridedView.h"
#include "ir/dialect/Loops.h"
#include "passes/pipeline/Passes.h"
#include "passes/simplify/Rewriter.h"

namespace tw {

#define GEN_PASS_DEF_STACKROWS
#include "passes/pipeline/Passes.h.inc"

namespace {

/// A shallower or narrower convolution is done sooner in registers than this copy is.
constexpr int64_t fewestTerms = 64, fewestResults = 32;
constexpr int64_t mostChannels = 8;

/// `value` with more elements at the end of each axis, up to `shape`. Unless it
/// `needsZeros`, they may be anything.
Value extended(Rewriter &rewriter, Value value, ArrayRef<Expr> shape, bool needsZeros) {
  DType dtype = dtypeOf(value);
  if (auto pad = value.getDefiningOp<PadOp>(); pad && !needsZeros)
    return rewriter.create<PadOp>(dtype, shape, pad.getInput(), pad.getFill(), pad.getBefore());
  return rewriter.create<PadOp>(dtype, shape, value, rewriter.splat(0, dtype),
                                Shape(shape.size(), 0));
}

void stackRows(ConvOp op) {
  ArrayRef<Expr> filter = shapeOf(op.getWeights());
  if (op.getTaps().size() != 2 || op.getGroups() != 1 || op.getDilations()[1] != 1 ||
      !product(filter).asConstant())
    return;
  DType dtype = dtypeOf(op.getInput());
  int64_t height = filter[0].constantTerm();
  int64_t channels = filter[2].constantTerm();
  int64_t stride = op.getStrides()[1];
  auto isAligned = [&](int64_t rows) {
    return stride * rows * channels * sizeOf(dtype) % StridedView::alignment == 0;
  };
  if (dtype == DType::F64 || isAligned(1) || channels > mostChannels || height == 1 ||
      product(filter.drop_back()).constantTerm() < fewestTerms ||
      filter[3].constantTerm() < fewestResults)
    return;
  int64_t rows = height;
  while (!isAligned(rows) || rows % 4 != 0)
    ++rows;

  Rewriter rewriter(op);
  Shape shape(shapeOf(op.getInput()));
  shape[1] += (rows - height) * op.getDilations()[0];
  shape[2] = roundUp(shape[2], stride);
  Value image = extended(rewriter, op.getInput(), shape, /*needsZeros=*/false);
  shape[1] = shapeOf(op)[1];
  shape.emplace_back(rows);
  Value stacked =
      rewriter.create<WindowOp>(dtype, shape, image, ArrayRef<int64_t>{1},
                                op.getStrides().take_front(), op.getDilations().take_front());
  Value row = rewriter.create<IotaOp>(DType::I64, {rows}, Expr::index(0));
  Value isReal = rewriter.create<MapOp>(
      DType::Bool, {rows}, Fn::Lt,
      ArrayRef{row, rewriter.splat(static_cast<double>(height), DType::I64)});
  stacked = rewriter.map(Fn::Select, {isReal, stacked, rewriter.splat(0, dtype)});
  stacked = rewriter.reshape(stacked, {shape[0], shape[1], shape[2], channels * rows});

  Value weights = rewriter.transpose(op.getWeights(), {1, 2, 0, 3});
  weights =
      extended(rewriter, weights, {filter[1], channels, rows, filter[3]}, /*needsZeros=*/true);
  weights = rewriter.reshape(weights, {1, filter[1], channels * rows, filter[3]});
  op->setOperands({stacked, rewriter.folded(weights)});
  op.setStrides({1, stride});
  op.setDilations({1, 1});
}

struct StackRows : impl::StackRowsBase<StackRows> {
  void runOnOperation() override {
    for (mlir::Block *body : bodiesOf(getOperation()))
      for (ConvOp op : body->getOps<ConvOp>())
        stackRows(op);
  }
};

} // namespace
} // namespace tw
