// Convolutions.

#include "ir/frontend/builder/Checks.h"
#include "ir/frontend/onnx/Scales.h"
#include "ir/frontend/onnx/WindowAttributes.h"

namespace tw::onnx {
namespace {

Formula withBias(const Call &call, Value sums, size_t number) {
  Formula result(call.graph, sums);
  return call.input(number) ? result + perChannel(call.graph, sums, call.input(number), "the bias")
                            : result;
}

Expected<Value> convolveAs(const Call &call, Value input, Value weights) {
  return convolve(call.graph, input, weights, TW_TRY(slidesOf(call, weights)),
                  call.integer("group", 1));
}

Expected<Value> importConv(const Call &call) {
  return withBias(call, TW_TRY(convolveAs(call, call.input(0), call.input(1))), 2);
}

Expected<Value> importConvTranspose(const Call &call) {
  SmallVector<Slide> slides = TW_TRY(statedSlides(call, call.input(1)));
  SmallVector<int64_t> extra = TW_TRY(numbersOf(call, "output_padding", slides.size(), 0));
  SmallVector<int64_t> stated = call.integers("output_shape");
  if (!stated.empty() && stated.size() != slides.size() && std::ssize(stated) != call.rank())
    return invalid("needs {} numbers as \"output_shape\", not [{}]", slides.size(),
                   fmt::join(stated, ", "));
  StringRef mode = call.text("auto_pad");
  for (auto [axis, slide] : llvm::enumerate(slides)) {
    Expr size = call.shape()[axis + 2];
    if (!stated.empty() || mode.starts_with("SAME")) {
      Expr wanted = stated.empty() ? size * slide.stride
                                   : saturate(ArrayRef(stated).take_back(slides.size())[axis]);
      Expr excess = (size - 1) * slide.stride + slide.reach() + extra[axis] - wanted;
      slide.spread(max(excess, 0), mode == "SAME_UPPER");
      slide.after = excess - slide.before; // A result that is too short grows at its end.
    }
    slide.after += -extra[axis];
  }
  Value sums = TW_TRY(convolveTransposed(call.graph, call.input(0), call.input(1), slides,
                                         call.integer("group", 1)));
  return withBias(call, sums, 2);
}

/// The i32 sums for the inputs with these numbers. Padding stands for the zero point.
Expected<Value> convolveIntegers(const Call &call, size_t inputZero, size_t weights,
                                 size_t weightZero) {
  TW_TRY(checkRankAtLeast(call.input(0), 3, "the input"));
  TW_TRY(checkRank(call.input(weights), call.rank(), "the weights"));
  auto center = [&](size_t tensor, size_t number, int64_t axis, StringRef role) {
    std::optional<Formula> zero = zeroIn(call, number, call.inputType(tensor), role);
    if (zero)
      zero =
          perTensorOrAxis(*zero, shapeOf(call.input(tensor))[axis], call.rank() - 1 - axis, role);
    return centered(call.operand(tensor), zero);
  };
  Value input = TW_TRY(center(0, inputZero, 1, "the zero point of the input"));
  return convolveAs(call, input,
                    TW_TRY(center(weights, weightZero, 0, "the zero point of the weights")));
}

Expected<Value> importConvInteger(const Call &call) { return convolveIntegers(call, 2, 1, 3); }

Formula qlinearConv(const Call &call) {
  enum : uint8_t { X, XScale, XZero, W, WScale, WZero, YScale, YZero, Bias };
  Formula sums = withBias(call, TW_TRY(convolveIntegers(call, XZero, W, WZero)), Bias);
  StringRef role = "the scale of the weights";
  Formula weightScale = perTensorOrAxis(scaleIn(call, WScale, role), shapeOf(call.input(W)).front(),
                                        call.rank() - 2, role);
  Scaling output = perTensor(call, YScale, YZero, call.inputType(YZero), "the result");
  return requantized(sums, perTensor(call, XScale, XZero, call.inputType(X), "the input").scale,
                     weightScale, output.scale, output.zero, dtypeOf(call.input(YZero)));
}

Formula importQLinearConv(const Call &call) {
  return withChannelsFirst(call, call.flag("channels_last"), qlinearConv);
}

} // namespace

std::vector<Operator> convolutionOperators() {
  AttributeRule group{"group", Attribute::Int};
  std::vector<AttributeRule> rules = slideRules(/*needsKernelShape=*/false, {group});
  return {
      {"Conv", firstOpset, {2, 3}, importConv, rules},
      {"ConvTranspose",
       firstOpset,
       {2, 3},
       importConvTranspose,
       slideRules(/*needsKernelShape=*/false,
                  {group, {"output_padding", Attribute::Ints}, {"output_shape", Attribute::Ints}})},
      {"ConvInteger", 10, {2, 4}, importConvInteger, rules},
      {"QLinearConv", 10, {8, 9}, importQLinearConv, rules},
      {"com.microsoft.QLinearConv",
       1,
       {8, 9},
       importQLinearConv,
       slideRules(/*needsKernelShape=*/false, {group, {"channels_last", Attribute::Int}})},
  };
}

} // namespace tw::onnx
