// Reduces large overlapping windows along one axis, and the result along the others.
//
//   %w = tw.window %x along [0, 1]                   %a = tw.window %x along [0]
//       : f32[32, 32] -> f32[20, 20, 13, 13]    =>   %b = tw.reduce max %a over [2]
//   %y = tw.reduce max %w over [2, 3]                %c = tw.window %b along [1]
//                                                    %y = tw.reduce max %c over [2]

#include "ir/dialect/Loops.h"
#include "passes/pipeline/Passes.h"
#include "passes/simplify/Rewriter.h"

namespace tw {

#define GEN_PASS_DEF_SEPARATEPOOLS
#include "passes/pipeline/Passes.h.inc"

namespace {

/// Storing and reading a result takes about as long as this many taps.
constexpr int64_t costOfPass = 3;

bool repays(WindowOp window, ArrayRef<Expr> taps) {
  int64_t steps = 0;
  for (auto [count, stride] : llvm::zip_equal(taps, window.getStrides()))
    steps = steps * stride + count.constantTerm() + costOfPass;
  return taps.size() > 1 && 2 * steps <= product(taps).constantTerm();
}

void separate(ReduceOp op) {
  auto window = op.getInput().getDefiningOp<WindowOp>();
  // A narrower type would round between the passes.
  if (!window || !window->hasOneUse() || isHalf(dtypeOf(op)))
    return;
  Value image = window.getInput();
  int64_t rank = typeOf(image).getRank();
  ArrayRef<Expr> taps = shapeOf(window).drop_front(rank);
  if (!llvm::equal(op.getAxes(), llvm::seq(rank, op.getType().getRank())) ||
      !product(taps).asConstant() || !repays(window, taps))
    return;
  Rewriter rewriter(op);
  for (auto [axis, count, stride, dilation] :
       llvm::zip_equal(window.getAxes(), taps, window.getStrides(), window.getDilations())) {
    Shape shape(shapeOf(image));
    shape[axis] = shapeOf(op)[axis];
    shape.push_back(count);
    Value windows = rewriter.create<WindowOp>(dtypeOf(op), shape, image, ArrayRef(axis),
                                              ArrayRef(stride), ArrayRef(dilation));
    shape.back() = 1;
    image = rewriter.reshape(
        rewriter.create<ReduceOp>(dtypeOf(op), shape, op.getFn(), windows, ArrayRef(rank)),
        ArrayRef(shape).drop_back());
  }
  op.replaceAllUsesWith(rewriter.reshape(image, shapeOf(op)));
}

struct SeparatePools : impl::SeparatePoolsBase<SeparatePools> {
  void runOnOperation() override {
    for (mlir::Block *body : bodiesOf(getOperation()))
      llvm::for_each(body->getOps<ReduceOp>(), separate);
    removeDeadCode(getOperation());
  }
};

} // namespace
} // namespace tw
