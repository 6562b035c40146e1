// Gives each lane of a vector one group of a convolution, where a group is too small to fill one.
// With J channels and O results in each of G groups:
//
//   %y = tw.conv %x, %w groups G                     %s = the windows of %x as [n, h, 1, w, J, G]
//       : f32[n, h, w, G * J], f32[3, 3, J, G * O] =>  %t = tw.map mul %s, %w as [O, 1, J, G, 3, 3]
//                                                    %y = %t summed over J and the taps, reordered
//
// Filling a product's weights up with zeros would let a NaN reach other groups.

#include "ir/dialect/Loops.h"
#include "passes/pipeline/Passes.h"
#include "passes/simplify/Rewriter.h"

namespace tw {

#define GEN_PASS_DEF_SPREADGROUPS
#include "passes/pipeline/Passes.h.inc"

namespace {

/// The floats in the widest vector. The rule is the same for all, so that their graphs are.
constexpr int64_t lanes = 16;

using Axes = SmallVector<int64_t>;

/// `[..., w, G * J]` as `[..., 1, w, J, G]`. Any padding comes last, so that it needs no copy.
Value spread(Rewriter &rewriter, Value image, const Expr &groups) {
  auto pad = image.getDefiningOp<PadOp>();
  if (pad && shapeOf(pad.getInput()).back() != shapeOf(pad).back())
    pad = nullptr;
  Expr channels = floorDiv(shapeOf(image).back(), groups);
  auto withAxes = [](ArrayRef<Expr> given, const Expr &unit, ArrayRef<Expr> last) {
    Shape shape(given.drop_back());
    shape.insert(shape.end() - 1, unit);
    llvm::append_range(shape, last);
    return shape;
  };
  Value inner = pad ? pad.getInput() : image;
  inner = rewriter.reshape(inner, withAxes(shapeOf(inner), 1, {groups, channels}));
  auto order = llvm::to_vector(llvm::seq(typeOf(inner).getRank()));
  std::swap(order.back(), order.end()[-2]);
  inner = rewriter.transpose(inner, order);
  return pad ? rewriter.create<PadOp>(dtypeOf(pad), withAxes(shapeOf(pad), 1, {channels, groups}),
                                      inner, pad.getFill(), withAxes(pad.getBefore(), 0, {0, 0}))
             : inner;
}

void spreadGroups(ConvOp op) {
  auto groups = static_cast<int64_t>(op.getGroups());
  auto rank = std::ssize(op.getTaps());
  Expr results = op.getResultsInGroup();
  Expr channels = shapeOf(op.getWeights())[rank];
  // Unless the groups fill whole vectors, loads cross cache lines, and half a vector is no worse.
  // The windows get an axis for the batch, J, G and O, and two for each of the image's.
  if (dtypeOf(op.getInput()) != DType::F32 || groups < lanes || results == 1 ||
      !provablyAtMost(results, groups % lanes == 0 ? lanes / 2 : lanes / 4) ||
      !provablyAtMost(channels, lanes) || !provablyAtMost(2, product(op.getTaps())) ||
      4 + 2 * rank > static_cast<int64_t>(maxRank) || !isConstantFormula(op.getWeights()))
    return;
  Rewriter rewriter(op);
  Axes imageAxes = llvm::to_vector(llvm::seq<int64_t>(1, rank + 1));
  ++imageAxes.back();
  Shape shape(shapeOf(op).drop_back());
  shape.insert(shape.end() - 1, 1);
  shape.append({channels, groups});
  llvm::append_range(shape, op.getTaps());
  Value windows =
      rewriter.create<WindowOp>(DType::F32, shape, spread(rewriter, op.getInput(), groups),
                                imageAxes, op.getStrides(), op.getDilations());

  // The weights lie as [O, J, taps..., G], so that a vector of them is contiguous.
  Shape filter(op.getTaps());
  filter.append({1, channels, groups, results});
  Axes stored{rank + 3, rank, rank + 1};
  llvm::append_range(stored, llvm::seq(rank));
  stored.push_back(rank + 2);
  Value weights =
      rewriter.folded(rewriter.transpose(rewriter.reshape(op.getWeights(), filter), stored));
  Axes used{0, 1, 2, rank + 3};
  llvm::append_range(used, llvm::seq<int64_t>(3, rank + 3));
  Value terms = rewriter.map(Fn::Mul, {windows, rewriter.transpose(weights, used)});

  Axes summed{rank + 2};
  llvm::append_range(summed, llvm::seq(rank + 4, 2 * rank + 4));
  shape[rank] = results;
  for (int64_t axis : summed)
    shape[axis] = 1;
  Value sums = rewriter.create<ReduceOp>(DType::F32, shape, Fn::Add, terms, summed);
  shape.truncate(rank + 2);
  shape.emplace_back(groups);
  Axes back = llvm::to_vector(llvm::seq(rank));
  back.append({rank + 1, rank + 2, rank});
  op.replaceAllUsesWith(
      rewriter.reshape(rewriter.transpose(rewriter.reshape(sums, shape), back), shapeOf(op)));
}

struct SpreadGroups : impl::SpreadGroupsBase<SpreadGroups> {
  void runOnOperation() override {
    for (mlir::Block *body : bodiesOf(getOperation()))
      llvm::for_each(body->getOps<ConvOp>(), spreadGroups);
    removeDeadCode(getOperation());
  }
};

} // namespace
} // namespace tw
