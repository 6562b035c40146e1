// Multiplies the bytes of quantised operands, and moves their zero points and scales behind the
// product, where they become its epilogue.
//
//   %a = (cast %qa - %za) * %sa            %0 = tw.matmul %qa, %qb : u8[m, k], i8[k, n] -> i32[m,
//   n] %b = (cast %qb - %zb) * %sb      =>    %1 = %0 - %za * sum(%qb) - %zb * (sum(%qa) - k * %za)
//   %c = tw.matmul %a, %b                  %c = cast %1 * (%sa * %sb)
//
// Each sum runs along the depth. That of a weight is folded, and the last term vanishes for the
// usual weights, whose zero point is 0. The integer arithmetic is exact.

#include "ir/dialect/Loops.h"
#include "passes/pipeline/Passes.h"
#include "passes/simplify/Dequantized.h"

namespace tw {

#define GEN_PASS_DEF_INTEGERPRODUCTS
#include "passes/pipeline/Passes.h.inc"

namespace {

/// True if a parameter varies along no axis of a tensor of `rank` but those that `mayVary` accepts.
bool variesOnly(Value parameter, size_t rank, llvm::function_ref<bool(size_t)> mayVary) {
  ArrayRef<Expr> shape = parameter ? shapeOf(parameter) : ArrayRef<Expr>();
  return llvm::all_of(llvm::seq(shape.size()), [&](size_t axis) {
    return shape[axis] == 1 || mayVary(rank - shape.size() + axis);
  });
}

class ProductRewriter {
public:
  ProductRewriter(Operation *op, const Dequantized &left, const Dequantized &right)
      : conv(dyn_cast<ConvOp>(op)), rewriter(op), result(op->getResult(0)), lhs(left), rhs(right),
        depth(conv ? product(shapeOf(rhs.codes).drop_back()) : shapeOf(lhs.codes).back()) {}

  /// Null if the product must stay as it is.
  Value rewrite(DType leftType) {
    if (!hasParametersOutsideSum() || !pays())
      return nullptr;
    lhs = lhs.as(leftType, rewriter);
    rhs = rhs.as(DType::I8, rewriter);
    if (isFloat(dtypeOf(result)) && mayOverflow())
      return nullptr;
    bool isDepthwise = conv && conv.getResultsInGroup() == 1 && shapeOf(rhs.codes).end()[-2] == 1;
    Value sums = isDepthwise && rhs.zero && typeOf(result).getRank() <= maxRank / 2 ? sumWindows()
                                                                                    : multiply();
    return isFloat(dtypeOf(result)) ? rewriter.convert(scaled(sums), dtypeOf(result)) : sums;
  }

private:
  bool hasParametersOutsideSum() const {
    size_t left = shapeOf(lhs.codes).size();
    size_t right = shapeOf(rhs.codes).size();
    // Where a convolution's windows are the pixels themselves, each pixel is a row.
    bool readsWindows = shapeOf(lhs.codes).drop_back() != shapeOf(result).drop_back();
    auto ofRows = [&](size_t axis) { return conv && readsWindows ? axis == 0 : axis != left - 1; };
    auto ofColumns = [&](size_t axis) { return conv ? axis == right - 1 : axis != right - 2; };
    return variesOnly(lhs.zero, left, ofRows) && variesOnly(lhs.scale, left, ofRows) &&
           variesOnly(rhs.zero, right, ofColumns) && variesOnly(rhs.scale, right, ofColumns);
  }

  /// Weights of fewer than 8 bits have generators of their own. A float product of two activations
  /// may be part of attention, unless its result is quantised at once.
  bool pays() const {
    Value source = rhs.codes;
    while (source.getDefiningOp<ViewOp>())
      source = source.getDefiningOp()->getOperand(0);
    if (!isFloat(dtypeOf(result)))
      return true;
    if (isConstantFormula(rhs.codes) || isConstantFormula(lhs.codes))
      return conv || !source.getDefiningOp<UnpackOp>();
    return conv || llvm::any_of(result.getUsers(), [](Operation *user) {
             auto quotient = dyn_cast<MapOp>(user);
             return quotient && quotient.getFn() == Fn::Div &&
                    llvm::any_of(user->getUsers(), [](Operation *next) {
                      return next->getNumResults() == 1 &&
                             definedByMap(next->getResult(0), Fn::Round);
                    });
           });
  }

  /// A model's own integer sum wraps, but one that stands for floats must not.
  bool mayOverflow() const {
    int64_t largestTerm = UINT8_MAX * (rhs.zero ? UINT8_MAX : -INT8_MIN);
    return !provablyAtMost(depth, INT32_MAX / largestTerm);
  }

  Value wide(Value bytes) { return rewriter.convert(bytes, DType::I32); }

  Value multiply() {
    Value sums =
        conv ? rewriter.create<ConvOp>(DType::I32, shapeOf(result), lhs.codes, rhs.codes,
                                       conv.getStrides(), conv.getDilations(), conv.getGroups())
             : rewriter.create<MatmulOp>(DType::I32, shapeOf(result), lhs.codes, rhs.codes);
    if (lhs.zero) {
      Value negated = rewriter.map(Fn::Neg, wide(lhs.zero));
      sums = rewriter.map(Fn::Add, {sums, rewriter.map(Fn::Mul, {sumColumns(), negated})});
    }
    if (!rhs.zero)
      return sums;
    Value rows =
        conv ? sumPixels() : rewriter.sum(wide(lhs.codes), typeOf(lhs.codes).getRank() - 1);
    if (lhs.zero) {
      Value count = wide(rewriter.create<IotaOp>(DType::I64, {}, depth));
      rows = rewriter.map(Fn::Sub, {rows, rewriter.map(Fn::Mul, {count, wide(lhs.zero)})});
    }
    return rewriter.map(Fn::Sub, {sums, rewriter.map(Fn::Mul, {rows, wide(rhs.zero)})});
  }

  /// A weight is multiplied by a row of ones, which is folded without widening it.
  Value sumColumns() {
    Value matrix = conv ? rewriter.reshape(rhs.codes, {depth, shapeOf(result).back()}) : rhs.codes;
    Shape shape(shapeOf(matrix));
    if (!isConstantFormula(rhs.codes))
      return rewriter.sum(wide(matrix), std::ssize(shape) - 2);
    shape.end()[-2] = 1;
    return rewriter.create<MatmulOp>(DType::I32, shape, rewriter.splat(1, DType::I8, {1, depth}),
                                     matrix);
  }

  /// The sum of the input that each result reads: first over a group's channels, then over the
  /// taps.
  Value sumPixels() {
    auto groups = static_cast<int64_t>(conv.getGroups());
    auto withLast = [](Value value, ArrayRef<Expr> last) {
      Shape shape(shapeOf(value).drop_back());
      llvm::append_range(shape, last);
      return shape;
    };
    Value grouped =
        rewriter.reshape(lhs.codes, withLast(lhs.codes, {groups, shapeOf(rhs.codes).end()[-2]}));
    Value pixels = rewriter.reshape(rewriter.sum(wide(grouped), typeOf(result).getRank()),
                                    withLast(lhs.codes, {groups}));
    Shape ones(conv.getTaps());
    ones.append({1, groups});
    Value windows = rewriter.create<ConvOp>(DType::I32, withLast(result, {groups}), pixels,
                                            rewriter.splat(1, DType::I32, ones), conv.getStrides(),
                                            conv.getDilations(), groups);
    if (groups == 1)
      return windows;
    Value spread = rewriter.create<BroadcastOp>(
        DType::I32, withLast(result, {groups, conv.getResultsInGroup()}),
        rewriter.reshape(windows, withLast(result, {groups, 1})));
    return rewriter.reshape(spread, shapeOf(result));
  }

  /// For a depthwise convolution, the sum of its input would cost as much as the convolution. So it
  /// multiplies the centred numbers themselves, as a reduction over windows.
  Value sumWindows() {
    ArrayRef<Expr> taps = conv.getTaps();
    int64_t rank = typeOf(result).getRank();
    Shape shape(shapeOf(result));
    llvm::append_range(shape, taps);
    auto axes = llvm::to_vector(llvm::seq<int64_t>(1, rank - 1));
    Value windows = rewriter.create<WindowOp>(dtypeOf(lhs.codes), shape, lhs.codes, axes,
                                              conv.getStrides(), conv.getDilations());
    // The taps go first, as in the weights, so that the channels are last again.
    auto order = llvm::to_vector(llvm::seq(std::ssize(shape)));
    std::rotate(order.begin(), order.begin() + rank, order.end());
    Dequantized pixels{rewriter.transpose(windows, order), lhs.zero};
    Shape weights(taps);
    weights.append(rank - 1, 1);
    weights.push_back(shapeOf(result).back());
    // Constant folding would leave the weights in the file's layout, since no convolution is left.
    Dequantized factors{rewriter.folded(rewriter.reshape(rhs.codes, weights)), rhs.zero};
    Value terms = rewriter.map(Fn::Mul, {pixels.centered(rewriter), factors.centered(rewriter)});
    Shape reduced(taps.size(), 1);
    llvm::append_range(reduced, shapeOf(result));
    auto tapAxes = llvm::to_vector(llvm::seq(std::ssize(taps)));
    return rewriter.reshape(rewriter.create<ReduceOp>(DType::I32, reduced, Fn::Add, terms, tapAxes),
                            shapeOf(result));
  }

  /// Two scales become one factor, unless that would be as large as the result. The right one
  /// comes first, since the sums times a huge activation's scale could overflow.
  Value scaled(Value sums) {
    SmallVector<Value, 2> scales{rhs.scale, lhs.scale};
    llvm::erase(scales, Value());
    if (scales.size() == 2 && (shapeOf(lhs.scale).empty() || shapeOf(rhs.scale).empty()))
      scales = {rewriter.map(Fn::Mul, scales)};
    Value real = rewriter.convert(sums, DType::F32);
    for (Value scale : scales)
      real = rewriter.map(Fn::Mul, {real, scale});
    return real;
  }

  ConvOp conv;
  Rewriter rewriter;
  Value result;
  Dequantized lhs, rhs;
  Expr depth;
};

struct IntegerProducts : impl::IntegerProductsBase<IntegerProducts> {
  using IntegerProductsBase::IntegerProductsBase;

  void runOnOperation() override {
    for (mlir::Block *body : bodiesOf(getOperation()))
      for (Operation &op : llvm::make_early_inc_range(*body)) {
        if (!isa<MatmulOp, ConvOp>(op))
          continue;
        Rewriter rewriter(&op);
        std::optional<Dequantized> lhs = Dequantized::match(op.getOperand(0), rewriter);
        std::optional<Dequantized> rhs =
            lhs ? Dequantized::match(op.getOperand(1), rewriter) : std::nullopt;
        if (!rhs)
          continue;
        if (Value rewritten =
                ProductRewriter(&op, *lhs, *rhs).rewrite(isSigned ? DType::I8 : DType::U8)) {
          op.getResult(0).replaceAllUsesWith(rewritten);
          op.erase();
        }
      }
    removeDeadCode(getOperation());
  }
};

} // namespace
} // namespace tw
