// Convolutions.

#include "ir/frontend/builder/Checks.h"
#include "ir/frontend/builder/Quantization.h"
#include "ir/frontend/onnx/WindowAttributes.h"

namespace tw::onnx {
namespace {

/// A scalar, or a value for each channel, in a shape that `trailingAxes` axes follow.
Formula quantizationParameter(const Call &call, size_t number, int64_t trailingAxes) {
  Expr count = typeOf(call.input(number)).getNumElements();
  return call.operand(number).reshape(alongAxis(count, trailingAxes));
}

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
  auto zeroPoint = [&](size_t number, int64_t trailingAxes) {
    return call.input(number) ? std::optional(quantizationParameter(call, number, trailingAxes))
                              : std::nullopt;
  };
  TW_TRY(checkRankAtLeast(call.input(0), 3, "the input"));
  return convolveAs(
      call, TW_TRY(centered(call.operand(0), zeroPoint(inputZero, call.rank() - 2))),
      TW_TRY(centered(call.operand(weights), zeroPoint(weightZero, call.rank() - 1))));
}

Expected<Value> importConvInteger(const Call &call) { return convolveIntegers(call, 2, 1, 3); }

Expected<Value> importQLinearConv(const Call &call) {
  Formula sums = withBias(call, TW_TRY(convolveIntegers(call, 2, 3, 5)), 8);
  return requantized(sums, call.operand(1), quantizationParameter(call, 4, call.rank() - 2),
                     call.operand(6), call.operand(7));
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
  };
}

} // namespace tw::onnx
