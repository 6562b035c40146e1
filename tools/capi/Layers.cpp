// The functions of tenweld/graph.h for the layers of neural networks. The importer's operators use
// the same decompositions.

#include "ir/frontend/builder/Layers.h"

#include "ir/frontend/builder/Attention.h"
#include "ir/frontend/builder/Checks.h"
#include "ir/frontend/builder/Normalization.h"
#include "ir/frontend/builder/Windows.h"
#include "tools/capi/GraphState.h"

using namespace tw;
using namespace tw::graph;

/// The operands in their common type, in order, with null for one that is left out.
using Floats = ArrayRef<Value>;

static tw_error *buildLayer(const char *name, const Operands &operands, tw_value **result,
                            llvm::function_ref<Expected<Value>(GraphBuilder &, Floats)> body) {
  return build(name, operands, result, [&](GraphBuilder &builder) -> Expected<Term> {
    SmallVector<tw_value *> all = operands.required;
    all.append(operands.optional);
    SmallVector<Value> values = TW_TRY(promote(builder, all));
    TW_TRY(checkFloat(values.front()));
    return body(builder, values);
  });
}

tw_error *tw_op_softmax(tw_value *x, const int64_t *axes, size_t count, tw_value **result) {
  auto body = [&](GraphBuilder &builder, Floats in) -> Expected<Value> {
    return softmax(builder, in[0], TW_TRY(listOf(axes, count, "axes")));
  };
  return buildLayer("softmax", {{x}}, result, body);
}

tw_error *tw_op_log_softmax(tw_value *x, const int64_t *axes, size_t count, tw_value **result) {
  auto body = [&](GraphBuilder &builder, Floats in) -> Expected<Value> {
    return logSoftmax(builder, in[0], TW_TRY(listOf(axes, count, "axes")));
  };
  return buildLayer("log_softmax", {{x}}, result, body);
}

//===------------------------------------------------------------------------------------------===//
// Norms
//===------------------------------------------------------------------------------------------===//

tw_error *tw_op_layer_norm(tw_value *x, tw_value *scale, tw_value *bias, const int64_t *axes,
                           size_t count, double epsilon, tw_value **result) {
  auto body = [&](GraphBuilder &builder, Floats in) -> Expected<Value> {
    ArrayRef<int64_t> over = TW_TRY(listOf(axes, count, "axes"));
    return TW_TRY(layerNorm(builder, in[0], in[1], in[2], over, epsilon)).result;
  };
  return buildLayer("layer_norm", {{x}, {scale, bias}}, result, body);
}

tw_error *tw_op_rms_norm(tw_value *x, tw_value *scale, const int64_t *axes, size_t count,
                         double epsilon, tw_value **result) {
  auto body = [&](GraphBuilder &builder, Floats in) -> Expected<Value> {
    return rmsNorm(builder, in[0], scale ? in[1] : builder.scalar(dtypeOf(in[0]), 1),
                   TW_TRY(listOf(axes, count, "axes")), epsilon);
  };
  return buildLayer("rms_norm", {{x}, {scale}}, result, body);
}

/// `given`, or if that is null, `neutral` for each channel of `x`.
static Formula orNeutral(GraphBuilder &builder, Value x, Value given, double neutral) {
  TW_TRY(checkRankAtLeast(x, 2, "the input"));
  if (given)
    return {builder, given};
  return filled(builder, dtypeOf(x), neutral, shapeOf(x)[1]);
}

tw_error *tw_op_group_norm(tw_value *x, tw_value *scale, tw_value *bias, int64_t groups,
                           double epsilon, tw_value **result) {
  auto body = [&](GraphBuilder &builder, Floats in) -> Expected<Value> {
    Value scales = TW_TRY(orNeutral(builder, in[0], in[1], 1));
    Value biases = TW_TRY(orNeutral(builder, in[0], in[2], 0));
    Expr size = TW_TRY(divideEvenly(builder, shapeOf(in[0])[1], groups, "groups"));
    return groupNorm(builder, in[0], scales, biases, groups, size, epsilon);
  };
  return buildLayer("group_norm", {{x}, {scale, bias}}, result, body);
}

tw_error *tw_op_batch_norm(tw_value *x, tw_value *scale, tw_value *bias, tw_value *mean,
                           tw_value *variance, double epsilon, tw_value **result) {
  auto body = [&](GraphBuilder &builder, Floats in) -> Expected<Value> {
    if (!mean != !variance)
      return misuse("needs both a mean and a variance, or neither");
    auto parameter = [&](Value given, double neutral, StringRef role) -> Formula {
      Value vector = TW_TRY(orNeutral(builder, in[0], given, neutral));
      return perChannel(builder, in[0], vector, role).real();
    };
    Formula input(builder, in[0]);
    Formula scales = parameter(in[1], 1, "the scale");
    Formula biases = parameter(in[2], 0, "the bias");
    TW_TRY(scales);
    if (mean)
      return batchNorm(input, scales, biases, parameter(in[3], 0, "the mean"),
                       parameter(in[4], 1, "the variance"), epsilon);
    auto axes = llvm::to_vector(llvm::seq(x->info.rank));
    axes.erase(axes.begin() + 1);
    return batchNorm(momentsOf(input, axes), scales, biases, epsilon).to(dtypeOf(in[0]));
  };
  return buildLayer("batch_norm", {{x}, {scale, bias, mean, variance}}, result, body);
}

//===------------------------------------------------------------------------------------------===//
// Windows
//===------------------------------------------------------------------------------------------===//

static Error checkWithin(int64_t number, int64_t lowest, StringRef role) {
  if (number >= lowest && number <= Slide::highestNumber)
    return Error::success();
  return invalid("needs {} between {} and {}, not {}", role, lowest, Slide::highestNumber, number);
}

static Expected<SmallVector<Slide>> slidesOf(Value x, ArrayRef<Expr> taps, const tw_slide *given,
                                             size_t count, int64_t leastPadding = 0) {
  TW_TRY(checkRankAtLeast(x, 3, "the input"));
  size_t spatial = shapeOf(x).size() - 2;
  if (count != spatial || taps.size() != spatial)
    return invalid("needs a window of {} axes, not {}", spatial,
                   taps.size() != spatial ? taps.size() : count);
  SmallVector<Slide> slides;
  for (auto [size, slide] : llvm::zip_equal(taps, TW_TRY(listOf(given, count, "slides")))) {
    TW_TRY(checkWithin(slide.stride, 1, "a stride"));
    TW_TRY(checkWithin(slide.dilation, 1, "a dilation"));
    TW_TRY(checkWithin(slide.before, leastPadding, "a padding"));
    TW_TRY(checkWithin(slide.after, leastPadding, "a padding"));
    slides.push_back({size, slide.stride, slide.dilation, slide.before, slide.after});
  }
  return slides;
}

/// `in` is the input, the weights and the bias.
static Expected<Value> convolveWith(decltype(convolve) function, GraphBuilder &builder, Floats in,
                                    const tw_slide *given, size_t count, int64_t groups,
                                    int64_t leastPadding) {
  TW_TRY(checkRankAtLeast(in[1], 3, "the weights"));
  TW_TRY(checkWithin(groups, 1, "a number of groups"));
  SmallVector<Slide> slides =
      TW_TRY(slidesOf(in[0], shapeOf(in[1]).drop_front(2), given, count, leastPadding));
  Value sums = TW_TRY(function(builder, in[0], in[1], slides, groups));
  if (!in[2])
    return sums;
  return sums + perChannel(builder, sums, in[2], "the bias");
}

tw_error *tw_op_conv(tw_value *x, tw_value *weights, tw_value *bias, const tw_slide *slides,
                     size_t count, int64_t groups, tw_value **result) {
  auto body = [&](GraphBuilder &builder, Floats in) {
    return convolveWith(convolve, builder, in, slides, count, groups, 0);
  };
  return buildLayer("conv", {{x, weights}, {bias}}, result, body);
}

tw_error *tw_op_conv_transpose(tw_value *x, tw_value *weights, tw_value *bias,
                               const tw_slide *slides, size_t count, int64_t groups,
                               tw_value **result) {
  auto body = [&](GraphBuilder &builder, Floats in) {
    return convolveWith(convolveTransposed, builder, in, slides, count, groups,
                        -Slide::highestNumber);
  };
  return buildLayer("conv_transpose", {{x, weights}, {bias}}, result, body);
}

static Expected<SmallVector<Slide>>
poolSlidesOf(Value x, const int64_t *sizes, const tw_slide *given, size_t count, bool roundsUp) {
  Shape taps;
  for (int64_t size : TW_TRY(listOf(sizes, count, "sizes"))) {
    TW_TRY(checkWithin(size, 1, "a window's size"));
    taps.push_back(size);
  }
  SmallVector<Slide> slides = TW_TRY(slidesOf(x, taps, given, count));
  for (Slide &slide : slides)
    slide.roundsUp = roundsUp;
  return slides;
}

tw_error *tw_op_max_pool(tw_value *x, const int64_t *sizes, const tw_slide *slides, size_t count,
                         bool ceilMode, tw_value **result) {
  return build("max_pool", {{x}}, result, [&](GraphBuilder &builder) -> Expected<Term> {
    return maxPool(builder, x->value,
                   TW_TRY(poolSlidesOf(x->value, sizes, slides, count, ceilMode)));
  });
}

tw_error *tw_op_avg_pool(tw_value *x, const int64_t *sizes, const tw_slide *slides, size_t count,
                         bool ceilMode, bool countPadding, tw_value **result) {
  auto body = [&](GraphBuilder &builder, Floats in) -> Expected<Value> {
    return averagePool(builder, in[0], TW_TRY(poolSlidesOf(in[0], sizes, slides, count, ceilMode)),
                       countPadding);
  };
  return buildLayer("avg_pool", {{x}}, result, body);
}

//===------------------------------------------------------------------------------------------===//
// Attention
//===------------------------------------------------------------------------------------------===//

tw_error *tw_op_attention(tw_value *queries, tw_value *keys, tw_value *values, tw_value *mask,
                          tw_value *scale, bool causal, tw_value **result) {
  auto body = [&](GraphBuilder &builder) -> Expected<Term> {
    SmallVector<Value> in = TW_TRY(promote(builder, {queries, keys, values}));
    DType dtype = dtypeOf(in[0]);
    if (!isFloat(dtype) || (mask && isInteger(dtypeOf(mask->value))))
      return invalid("needs floats, and a mask of floats or bool");
    TW_TRY(checkRankAtLeast(in[0], 2, "the queries"));
    TW_TRY(checkRankAtLeast(in[1], 2, "the keys"));
    TW_TRY(checkRankAtLeast(in[2], 2, "the values"));

    Formula scaled(builder, in[0]);
    scaled =
        scale ? scaled * TW_TRY(convert(builder, *scale, dtype)) : scaled.then(scaleByHeadSize);
    Formula scores = scoresOf(scaled, Formula(builder, in[1]));
    ScoreMasks masks(builder, typeOf(TW_TRY(scores)));
    if (mask)
      masks.add(masks.asBias(Formula(builder, mask->value)));
    if (causal)
      masks.hideUnless(masks.keyPositions() <= masks.queryPositions(), /*mayHideRows=*/false);
    Formula weights = masks.addTo(scores).then(softmax, ArrayRef<int64_t>(-1));
    return masks.zeroMaskedRows(weigh(weights, Formula(builder, in[2])));
  };
  return build("attention", {{queries, keys, values}, {mask, scale}}, result, body);
}
