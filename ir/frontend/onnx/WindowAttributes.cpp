#include "ir/frontend/onnx/WindowAttributes.h"

#include "ir/frontend/builder/Checks.h"

namespace tw::onnx {

std::vector<AttributeRule> slideRules(bool needsKernelShape, std::vector<AttributeRule> others) {
  others.insert(others.end(),
                {choice("auto_pad", {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID", ""}),
                 {"kernel_shape", Attribute::Ints, needsKernelShape},
                 {"strides", Attribute::Ints},
                 {"dilations", Attribute::Ints},
                 {"pads", Attribute::Ints}});
  return others;
}

Expected<SmallVector<int64_t>> numbersOf(const Call &call, StringRef name, size_t count,
                                         int64_t lowest) {
  constexpr int64_t highest = Slide::highestNumber;
  SmallVector<int64_t> numbers = call.integers(name);
  if (numbers.empty())
    numbers.assign(count, lowest);
  if (numbers.size() != count ||
      llvm::any_of(numbers, [&](int64_t number) { return number < lowest || number > highest; }))
    return invalid("needs {} numbers between {} and {} as \"{}\", not [{}]", count, lowest, highest,
                   name, fmt::join(numbers, ", "));
  return numbers;
}

Expected<SmallVector<Slide>> slidesWithTaps(const Call &call, ArrayRef<Expr> taps) {
  size_t rank = taps.size();
  SmallVector<int64_t> strides = TW_TRY(numbersOf(call, "strides", rank, 1));
  SmallVector<int64_t> dilations = TW_TRY(numbersOf(call, "dilations", rank, 1));
  SmallVector<int64_t> pads = TW_TRY(numbersOf(call, "pads", 2 * rank, 0));
  bool isAutomatic = !llvm::is_contained({"NOTSET", ""}, call.text("auto_pad"));
  if (isAutomatic)
    pads.assign(2 * rank, 0);
  SmallVector<Slide> slides;
  for (size_t axis = 0; axis < rank; ++axis)
    slides.push_back({taps[axis], strides[axis], dilations[axis], pads[axis], pads[rank + axis],
                      !isAutomatic && call.flag("ceil_mode")});
  return slides;
}

Expected<SmallVector<Slide>> statedSlides(const Call &call, Value weights) {
  TW_TRY(checkRankAtLeast(call.input(0), 3, "the input"));
  if (weights && typeOf(weights).getRank() != call.rank())
    return invalid("needs weights of {} axes, not {}", call.rank(), typeOf(weights).str());
  auto stated =
      llvm::to_vector_of<Expr>(TW_TRY(numbersOf(call, "kernel_shape", call.rank() - 2, 1)));
  ArrayRef<Expr> taps = weights ? shapeOf(weights).drop_front(2) : ArrayRef(stated);
  SmallVector<Slide> slides = TW_TRY(slidesWithTaps(call, taps));
  if (!call.integers("kernel_shape").empty() && !call.graph.assume().sameShape(taps, stated))
    return invalid("has the kernel_shape {}, but the weights {}", toString(stated),
                   typeOf(weights).str());
  return slides;
}

Expected<SmallVector<Slide>> slidesOf(const Call &call, Value weights) {
  SmallVector<Slide> slides = TW_TRY(statedSlides(call, weights));
  StringRef mode = call.text("auto_pad");
  if (mode.starts_with("SAME"))
    for (auto [slide, size] : llvm::zip_equal(slides, call.shape().drop_front(2))) {
      Expr needed = (ceilDiv(size, slide.stride) - 1) * slide.stride + slide.reach();
      slide.spread(max(needed - size, 0), mode == "SAME_UPPER");
    }
  return slides;
}

Formula withChannelsFirst(const Call &call, bool areLast,
                          llvm::function_ref<Formula(const Call &)> import) {
  if (!areLast)
    return import(call);
  TW_TRY(checkRankAtLeast(call.input(0), 3, "the input"));
  size_t spatial = call.rank() - 2;
  Call inner = call;
  inner.inputs[0] =
      TW_TRY(call.operand(0).transpose(axisOrder({0, call.rank() - 1}, 1, spatial, {})));
  return import(inner).transpose(axisOrder({0}, 2, spatial, {1}));
}

} // namespace tw::onnx
