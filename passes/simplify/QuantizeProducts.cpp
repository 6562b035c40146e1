// `--precision int8`: quantises the weights of products by channel now, and their activations by
// row at run time. `--tw-integer-products` then multiplies the bytes.
//
//   %y = tw.matmul %x, %w    =>    %scale = (max(%x) - min(%x)) / 255, for each row
//                                  %zero = cast<u8>(round(-min(%x) / %scale))
//                                  %codes = cast<u8>(round(%x / %scale) + %zero)
//                                  %y = tw.matmul (%codes - %zero) * %scale, %w_codes * %w_scales
//
// Rows have a zero point because a GELU's results, and a norm's with its few outliers, lie mostly
// on one side of zero. Without one, BERT's sentence embeddings are twice as far from f32's.

#include "ir/dialect/Context.h"
#include "ir/dialect/Loops.h"
#include "ir/support/Try.h"
#include "passes/pipeline/Passes.h"
#include "passes/simplify/Dequantized.h"
#include "passes/simplify/EqualizeRows.h"

#include <limits>

namespace tw {

#define GEN_PASS_DEF_QUANTIZEPRODUCTS
#include "passes/pipeline/Passes.h.inc"

namespace {

/// With a shorter sum or fewer results for each row, quantising the row costs more than the
/// product saves.
constexpr int64_t shortestDepth = 32;
constexpr int64_t fewestColumns = 32;
/// A convolution of a picture's three colours is no faster in bytes.
constexpr int64_t fewestChannels = 8;
/// A longer sum of products of bytes could overflow an i32.
constexpr int64_t longestDepth = 1 << 16;

/// Some files store their weights in f16, and cast them to f32.
Value behindCast(Value value) {
  MapOp cast = definedByMap(value, Fn::Cast);
  return cast && isHalf(dtypeOf(cast.getInputs().front())) ? cast.getInputs().front() : value;
}

/// A convolution's filters as a matrix, if they are stored one after the other, as ONNX has them.
std::optional<ConstantMatrix> filtersOf(ConvOp conv) {
  auto view = conv.getWeights().getDefiningOp<TransposeOp>();
  auto weight = view ? behindCast(view.getInput()).getDefiningOp<WeightOp>() : nullptr;
  if (!weight || view.getPermutation().back() != 0 || conv.getGroups() != 1 ||
      shapeOf(conv.getInput()).back().constantTerm() < fewestChannels)
    return std::nullopt;
  ArrayRef<Expr> shape = shapeOf(weight);
  return ConstantMatrix{weight, product(shape.drop_front()).constantTerm(),
                        shape.front().constantTerm(), /*isTransposed=*/true};
}

/// The weight of `op`, if that is a product which gains from quantising.
std::optional<ConstantMatrix> weightToQuantize(Operation *op) {
  if (!isa<MatmulOp, ConvOp>(op) || arithmeticTypeOf(dtypeOf(op->getResult(0))) != DType::F32 ||
      isConstantFormula(op->getOperand(0)))
    return std::nullopt;
  auto conv = dyn_cast<ConvOp>(op);
  std::optional<ConstantMatrix> matrix =
      conv ? filtersOf(conv) : ConstantMatrix::behind(behindCast(op->getOperand(1)));
  bool gains = matrix && matrix->depth >= shortestDepth && matrix->depth <= longestDepth &&
               matrix->columns >= fewestColumns;
  return gains ? matrix : std::nullopt;
}

Value dequantize(Rewriter &rewriter, const Dequantized &bytes) {
  return rewriter.map(Fn::Mul,
                      {rewriter.convert(bytes.centered(rewriter), DType::F32), bytes.scale});
}

/// The first axis of `shape` runs over the matrix's columns, and the others over its depth.
Value dequantizeColumns(Rewriter &rewriter, const QuantizedMatrix &matrix, ArrayRef<Expr> shape) {
  Shape channels(shape.size(), 1);
  channels.front() = shape.front();
  return dequantize(rewriter, {rewriter.reshape(matrix.codes, shape), nullptr,
                               rewriter.reshape(matrix.scales, channels)});
}

/// As `[depth, columns]`, or the other way round.
Value dequantizeMatrix(Rewriter &rewriter, const QuantizedMatrix &matrix, bool isTransposed) {
  ArrayRef<Expr> shape = shapeOf(matrix.codes);
  Value columns = dequantizeColumns(rewriter, matrix, {shape.front(), shape.back()});
  return isTransposed ? columns : rewriter.transpose(columns, {1, 0});
}

Value dequantizeRightOperand(Rewriter &rewriter, Operation *op, const QuantizedMatrix &matrix) {
  Value old = op->getOperand(1);
  if (isa<ConvOp>(op)) {
    auto view = old.getDefiningOp<TransposeOp>();
    return rewriter.cloneWith(view, dequantizeColumns(rewriter, matrix, shapeOf(view.getInput())));
  }
  Value plain = dequantizeMatrix(rewriter, matrix, /*isTransposed=*/false);
  return shapeOf(plain) == shapeOf(old)
             ? plain
             : rewriter.create<BroadcastOp>(DType::F32, shapeOf(old), plain);
}

/// The axes of the left operand that share a scale. For a convolution whose windows are not single
/// pixels, those are all of an image's axes.
SmallVector<int64_t> rowAxesOf(Operation *op) {
  int64_t rank = typeOf(op->getOperand(0)).getRank();
  auto conv = dyn_cast<ConvOp>(op);
  bool readsWindows = conv && shapeOf(conv).drop_back() != shapeOf(conv.getInput()).drop_back();
  return llvm::to_vector(llvm::seq(readsWindows ? 1 : rank - 1, rank));
}

/// Rounds each row of `x` to 256 evenly spaced levels.
Dequantized quantizeRows(Rewriter &rewriter, Value x, ArrayRef<int64_t> axes) {
  Shape rows(shapeOf(x));
  for (int64_t axis : axes)
    rows[axis] = 1;
  auto number = [&](double value) { return rewriter.splat(value, DType::F32); };
  // The range includes 0, so that padding and a Relu's zeros stay exact. NaN or an infinity gives a
  // scale that is not finite, and so results that are NaN.
  auto extreme = [&](Fn fn) {
    return rewriter.map(fn, {rewriter.create<ReduceOp>(DType::F32, rows, fn, x, axes), number(0)});
  };
  Value low = extreme(Fn::Min);
  Value high = extreme(Fn::Max);
  // Each end is divided first, since their difference may overflow.
  auto share = [&](Value end) { return rewriter.map(Fn::Mul, {end, number(1.0 / UINT8_MAX)}); };
  Value step = rewriter.map(Fn::Sub, {share(high), share(low)});
  // A row so near 0 that the step's reciprocal could overflow becomes zeros.
  Value isFlat = rewriter.create<MapOp>(
      DType::Bool, rows, Fn::Lt, ArrayRef<Value>{step, number(std::numeric_limits<float>::min())});
  Value scale = rewriter.map(Fn::Select, {isFlat, number(1), step});

  Value reciprocal = rewriter.map(Fn::Div, {number(1), scale});
  auto inSteps = [&](Value real) {
    return rewriter.map(Fn::Round, rewriter.map(Fn::Mul, {real, reciprocal}));
  };
  Value zero = rewriter.convert(inSteps(rewriter.map(Fn::Neg, low)), DType::U8);
  Value shifted = rewriter.map(Fn::Add, {inSteps(x), rewriter.convert(zero, DType::F32)});
  return {rewriter.convert(shifted, DType::U8), zero, scale};
}

/// True of a gather, and of a cast whose live users are all gathers.
bool onlyGathers(Operation *op) {
  auto isDead = [](Operation *user) { return isa<ViewOp>(user) && user->use_empty(); };
  return isa<GatherOp>(op) ||
         (op->getNumResults() == 1 && behindCast(op->getResult(0)) != op->getResult(0) &&
          llvm::all_of(op->getUsers(),
                       [&](Operation *user) { return isa<GatherOp>(user) || isDead(user); }));
}

/// By the left operand of matmuls. A weight that is an embedding too is left as it is.
Expected<llvm::DenseMap<Value, std::vector<float>>> findGains(mlir::Block &body) {
  llvm::MapVector<Value, SmallVector<ConstantMatrix>> readers;
  llvm::DenseSet<Value> excluded;
  for (Operation &op : body)
    if (std::optional<ConstantMatrix> matrix = weightToQuantize(&op)) {
      readers[op.getOperand(0)].push_back(*matrix);
      if (isa<ConvOp>(op) || llvm::any_of(matrix->weight->getUsers(), onlyGathers))
        excluded.insert(op.getOperand(0));
    }
  llvm::DenseMap<Value, std::vector<float>> gains;
  for (auto &[lhs, matrices] : readers)
    gains[lhs] = excluded.contains(lhs) ? std::vector<float>() : TW_TRY(findRowGains(matrices));
  return gains;
}

Expected<Value> divideByGains(Rewriter &rewriter, Value x, ArrayRef<float> gains) {
  if (gains.empty())
    return x;
  Tensor factors = TW_TRY(Tensor::zeros(DType::F32, {std::ssize(gains)}));
  llvm::transform(gains, factors.elements<float>().begin(), [](float gain) { return 1 / gain; });
  BlobRef blob = Blob::inMemory(factors.data, factors.numBytes());
  return rewriter.map(Fn::Mul,
                      {x, rewriter.create<WeightOp>(DType::F32, Shape{std::ssize(gains)}, blob)});
}

Error quantizeProducts(mlir::Block &body) {
  auto gains = TW_TRY(findGains(body));
  // By the op, since a left operand is replaced when its own product is.
  llvm::DenseMap<Operation *, WeightEncoding> encodings;
  SmallVector<std::pair<ConstantMatrix, WeightEncoding>> ahead;
  for (Operation &op : body)
    if (std::optional<ConstantMatrix> matrix = weightToQuantize(&op)) {
      encodings[&op] = {
          .bits = CHAR_BIT, .blockSize = matrix->depth, .rowGains = gains.at(op.getOperand(0))};
      ahead.emplace_back(*matrix, encodings[&op]);
    }
  quantizeAhead(ahead);

  // By the tensor, and by how many axes a row has.
  llvm::DenseMap<std::pair<Value, size_t>, Value> activations;
  SmallVector<std::pair<ConstantMatrix, QuantizedMatrix>> weights;
  for (Operation &op : llvm::make_early_inc_range(body)) {
    std::optional<ConstantMatrix> matrix = weightToQuantize(&op);
    if (!matrix || !encodings.contains(&op))
      continue;
    WeightEncoding encoding = encodings.at(&op);
    OpBuilder builder(matrix->weight);
    std::optional<QuantizedMatrix> quantized = TW_TRY(quantize(builder, *matrix, encoding));
    if (!quantized)
      continue;
    if (encoding.rowGains.empty())
      weights.emplace_back(*matrix, *quantized);

    Rewriter rewriter(&op);
    SmallVector<int64_t> axes = rowAxesOf(&op);
    Value &lhs = activations[{op.getOperand(0), axes.size()}];
    if (!lhs) {
      Value wide = rewriter.convert(op.getOperand(0), DType::F32);
      Value even = TW_TRY(divideByGains(rewriter, wide, encoding.rowGains));
      lhs = dequantize(rewriter, quantizeRows(rewriter, even, axes));
    }
    Value result =
        rewriter.cloneWith(&op, {lhs, dequantizeRightOperand(rewriter, &op, *quantized)});
    op.getResult(0).replaceAllUsesWith(rewriter.convert(result, dtypeOf(op.getResult(0))));
    op.erase();
  }

  // An embedding that is tied to the last product reads the codes too, so that no float copy is
  // kept. Any other user of a weight sees it as it was.
  for (auto &[matrix, quantized] : weights) {
    Rewriter rewriter(matrix.weight);
    Value whole = dequantizeMatrix(rewriter, quantized, matrix.isTransposed);
    matrix.weight.getResult().replaceUsesWithIf(
        rewriter.reshape(rewriter.convert(whole, dtypeOf(matrix.weight)), shapeOf(matrix.weight)),
        [](mlir::OpOperand &use) { return onlyGathers(use.getOwner()); });
  }
  return Error::success();
}

struct QuantizeProducts : impl::QuantizeProductsBase<QuantizeProducts> {
  void runOnOperation() override {
    for (mlir::Block *body : bodiesOf(getOperation())) {
      // A recurrent layer would add up the errors of all its steps.
      if (isa<LoopOp>(body->getParentOp()))
        continue;
      if (Error error = quantizeProducts(*body)) {
        reportError(getOperation().getLoc(), std::move(error));
        return signalPassFailure();
      }
    }
    removeDeadCode(getOperation());
  }
};

} // namespace
} // namespace tw
