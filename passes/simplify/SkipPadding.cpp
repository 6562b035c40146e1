// Splits a convolution whose taps mostly fall into its padding. Each tap becomes a 1 by 1
// convolution of the pixels that it reaches:
//
//   %p = tw.pad %x ... : f32[1, 8, 64] -> f32[1, 20, 64]       %a = tw.conv %x[0:2], %w[0]
//   %y = tw.conv %p, %w by [1] dilated [6]                 =>  %b = tw.conv %x[6:8], %w[2]
//                                                              %y = pad(%a) + pad(%b) + tw.conv %x,
//                                                              %w[1]

#include "ir/dialect/Loops.h"
#include "ir/dialect/Symbols.h"
#include "passes/pipeline/Passes.h"
#include "passes/simplify/Rewriter.h"

#include <cmath>

namespace tw {

#define GEN_PASS_DEF_SKIPPADDING
#include "passes/pipeline/Passes.h.inc"

namespace {

/// Each tap stores a result of its own, which only a deep product and a large saving repay.
constexpr int64_t fewestChannels = 64, mostTaps = 27;
constexpr double mostUsefulShare = 0.75;

/// Where a picture's size is symbolic, the choice is made for this side. A network for segmentation
/// has shrunk it to a sixteenth by then.
constexpr int64_t usualSide = 512;

/// The results that one tap reaches, and the first pixel that it reads.
struct Reach {
  int64_t pixels() const { return valueAtSize(product(count), usualSide); }

  Shape tap, first, count, source;
};

Reach reachOf(ConvOp op, PadOp pad, int64_t number) {
  Reach reach{delinearize(number, op.getTaps())};
  for (auto [axis, tap] : llvm::enumerate(reach.tap)) {
    Expr shift = tap * op.getDilations()[axis] - pad.getBefore()[axis + 1];
    const Expr &pixels = shapeOf(pad.getInput())[axis + 1];
    const Expr &results = shapeOf(op)[axis + 1];
    Expr first = min(max(-shift, 0), results);
    Expr end = min(pixels - shift, results);
    reach.first.push_back(first);
    reach.count.push_back(max(end - first, 0));
    reach.source.push_back(min(max(shift, 0), pixels));
  }
  return reach;
}

bool suits(ConvOp op, PadOp pad) {
  ArrayRef<Expr> inner = shapeOf(pad.getInput());
  ArrayRef<Expr> outer = shapeOf(pad);
  auto isOne = [](int64_t step) { return step == 1; };
  return (dtypeOf(pad) == DType::F32 || dtypeOf(pad) == DType::F64) && op.getGroups() == 1 &&
         llvm::all_of(op.getStrides(), isOne) && !llvm::all_of(op.getDilations(), isOne) &&
         (op.getTaps().size() > 1 || inner[1].asConstant()) && inner.back().asConstant() &&
         product(op.getTaps()).asConstant() &&
         product(pad.getBefore().drop_front().drop_back()).asConstant() &&
         inner.front() == outer.front() && inner.back() == outer.back() &&
         provablyAtMost(fewestChannels, inner.back()) &&
         provablyAtMost(product(op.getTaps()), mostTaps) &&
         numbersOf(pad.getFill()) == std::vector{0.0};
}

Value shareOf(Rewriter &rewriter, ConvOp op, PadOp pad, const Reach &reach) {
  auto around = [](const Expr &first, ArrayRef<Expr> middle, ArrayRef<Expr> last) {
    return llvm::to_vector_of<Expr, 4>(llvm::concat<const Expr>(ArrayRef(first), middle, last));
  };
  auto slice = [&](Value whole, ArrayRef<Expr> starts, ArrayRef<Expr> shape) {
    return rewriter.create<SliceOp>(dtypeOf(whole), shape, whole, starts,
                                    SmallVector<int64_t>(shape.size(), 1));
  };
  ArrayRef<Expr> shape = shapeOf(op);
  Shape corner = reach.tap;
  corner.append(2, 0);
  Shape filter(reach.tap.size(), 1);
  llvm::append_range(filter, shapeOf(op.getWeights()).take_back(2));
  Value pixels = slice(pad.getInput(), around(0, reach.source, Expr(0)),
                       around(shape.front(), reach.count, shapeOf(pad).back()));
  Value sums = rewriter.create<ConvOp>(
      dtypeOf(op), around(shape.front(), reach.count, shape.back()), pixels,
      slice(op.getWeights(), corner, filter), op.getStrides(), op.getStrides(), 1);
  return shapeOf(sums) == shape ? sums
                                : rewriter.create<PadOp>(dtypeOf(op), shape, sums, pad.getFill(),
                                                         around(0, reach.first, Expr(0)));
}

void skipPadding(ConvOp op) {
  auto pad = op.getInput().getDefiningOp<PadOp>();
  if (!pad || !suits(op, pad))
    return;
  int64_t taps = product(op.getTaps()).constantTerm();
  SmallVector<Reach, 0> reaches;
  int64_t useful = 0;
  for (int64_t number : llvm::seq(taps))
    if (Reach reach = reachOf(op, pad, number); product(reach.count) != 0)
      useful += reaches.emplace_back(std::move(reach)).pixels();
  int64_t all = taps * valueAtSize(product(shapeOf(op).drop_front().drop_back()), usualSide);
  if (reaches.empty() || static_cast<double>(useful) > mostUsefulShare * static_cast<double>(all))
    return;
  // An infinite weight makes NaN of the padding.
  std::optional<std::vector<double>> weights = numbersOf(op.getWeights());
  if (!weights || !llvm::all_of(*weights, [](double weight) { return std::isfinite(weight); }))
    return;

  // The tap that reaches all pixels comes last, and adds the others in its epilogue.
  std::iter_swap(std::ranges::max_element(reaches, {}, &Reach::pixels), reaches.end() - 1);
  Rewriter rewriter(op);
  Value sum;
  for (const Reach &reach : reaches) {
    Value share = shareOf(rewriter, op, pad, reach);
    sum = sum ? rewriter.map(Fn::Add, {sum, share}) : share;
  }
  op.replaceAllUsesWith(sum);
}

struct SkipPadding : impl::SkipPaddingBase<SkipPadding> {
  void runOnOperation() override {
    for (mlir::Block *body : bodiesOf(getOperation()))
      llvm::for_each(body->getOps<ConvOp>(), skipPadding);
    removeDeadCode(getOperation());
  }
};

} // namespace
} // namespace tw
