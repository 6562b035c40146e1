// The attributes that convolutions and pools share.

#pragma once

#include "ir/frontend/builder/Windows.h"
#include "ir/frontend/onnx/Operator.h"

namespace tw::onnx {

/// The rules for them, followed by `others`.
std::vector<AttributeRule> slideRules(bool needsKernelShape, std::vector<AttributeRule> others);

/// The attribute `name`, with `count` numbers of at least `lowest`, which is also the default.
Expected<SmallVector<int64_t>> numbersOf(const Call &call, StringRef name, size_t count,
                                         int64_t lowest);

/// A slide for each of `taps`, from the node's attributes and without what `auto_pad` adds.
Expected<SmallVector<Slide>> slidesWithTaps(const Call &call, ArrayRef<Expr> taps);
/// The same for each spatial axis of the first input. The taps are those of `weights`, or if that
/// is null those of `kernel_shape`.
Expected<SmallVector<Slide>> statedSlides(const Call &call, Value weights);
/// The same with all of the padding.
Expected<SmallVector<Slide>> slidesOf(const Call &call, Value weights = {});

/// What `import` gives for the node. If the channels `areLast` in the first input and in the
/// result, `import` sees both with the channels in front of the spatial axes.
Formula withChannelsFirst(const Call &call, bool areLast,
                          llvm::function_ref<Formula(const Call &)> import);

} // namespace tw::onnx
