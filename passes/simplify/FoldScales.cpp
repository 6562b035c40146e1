// Moves a constant factor for each channel, such as BatchNorm's, into the convolution before it.
// Constant folding then makes new weights, so any other user of the old ones is not affected.
//
//   %0 = tw.conv %x, %w                 %1 = tw.map mul %w, %scale
//   %1 = tw.map add %0, %bias     =>    %2 = tw.conv %x, %1
//   %2 = tw.map mul %1, %scale          %3 = tw.map mul %bias, %scale
//                                       %4 = tw.map add %2, %3

#include "ir/dialect/Loops.h"
#include "ir/interpreter/Scalar.h"
#include "passes/pipeline/Passes.h"

#include <cmath>

namespace tw {

#define GEN_PASS_DEF_FOLDSCALES
#include "passes/pipeline/Passes.h.inc"

namespace {

/// Scaled 16-bit weights would be rounded again, and in f16 could overflow or vanish. There the
/// factor stays in the convolution's epilogue.
bool hasRoomForScales(DType dtype) { return isFloat(dtype) && !isHalf(dtype); }

/// An infinite factor would turn the terms of a sum into infinities of both signs.
bool isFiniteForEachChannel(Value value) {
  ArrayRef<Expr> shape = shapeOf(value);
  if (!isConstantView(value) || (!shape.empty() && product(shape.drop_back()) != 1))
    return false;
  std::optional<Tensor> tensor = computeConstant(value);
  return tensor && llvm::all_of(llvm::seq(tensor->numElements()), [&](int64_t offset) {
           return std::isfinite(interpreter::readScalar(*tensor, offset).real);
         });
}

/// The operands of `value`, if it is `fn` of a tensor that nothing else uses and such a constant.
std::optional<std::pair<Value, Value>> matchChannelMap(Value value, Fn fn) {
  MapOp map = definedByMap(value, fn);
  if (!map)
    return std::nullopt;
  for (unsigned side : {0, 1}) {
    Value tensor = map.getInputs()[side];
    Value constant = map.getInputs()[1 - side];
    if (tensor.hasOneUse() && tensor.getType() == value.getType() &&
        isFiniteForEachChannel(constant))
      return std::pair{tensor, constant};
  }
  return std::nullopt;
}

/// Cheap, so that no constant is computed for a graph without convolutions.
bool followsConvolution(Value value, int steps) {
  auto map = value.getDefiningOp<MapOp>();
  return value.getDefiningOp<ConvOp>() ||
         (map && steps > 0 && llvm::any_of(map.getInputs(), [&](Value input) {
            return followsConvolution(input, steps - 1);
          }));
}

void fold(MapOp map) {
  auto scaled = matchChannelMap(map, Fn::Mul);
  if (!scaled)
    return;
  auto [sum, scale] = *scaled;
  auto biased = matchChannelMap(sum, Fn::Add);
  auto conv = (biased ? biased->first : sum).getDefiningOp<ConvOp>();
  if (!conv || !isConstantView(conv.getWeights()))
    return;

  OpBuilder builder(map);
  auto times = [&](Value constant, mlir::Type type) {
    return MapOp::create(builder, map.getLoc(), type, Fn::Mul, mlir::ValueRange{constant, scale});
  };
  auto folded = cast<ConvOp>(builder.clone(*conv));
  folded->setLoc(builder.getFusedLoc({conv.getLoc(), map.getLoc()}));
  builder.setInsertionPoint(folded);
  folded.getWeightsMutable().assign(times(conv.getWeights(), conv.getWeights().getType()));
  Value result = folded;
  if (biased) {
    Shape channels(map.getType().getRank(), 1);
    channels.back() = map.getType().getShape().back();
    builder.setInsertionPoint(map);
    Value bias = times(biased->second, map.getType().withShape(channels));
    result = MapOp::create(builder, sum.getLoc(), map.getType(), Fn::Add,
                           mlir::ValueRange{result, bias});
  }
  map.replaceAllUsesWith(result);
  map.erase();
}

struct FoldScales : impl::FoldScalesBase<FoldScales> {
  void runOnOperation() override {
    for (mlir::Block *body : bodiesOf(getOperation()))
      for (MapOp map : llvm::make_early_inc_range(body->getOps<MapOp>()))
        if (hasRoomForScales(dtypeOf(map)) && followsConvolution(map, 2))
          fold(map);
    removeDeadCode(getOperation());
  }
};

} // namespace
} // namespace tw
