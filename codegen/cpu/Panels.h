// Right operands in the layout of runtime/cpu/Packing.h.

#pragma once

#include "codegen/cpu/Generators.h"
#include "codegen/cpu/Iteration.h"

namespace tw::cpu {

/// Asks for the product's weights to be packed at compile time, and returns where they will be.
/// Each column has `stepDepth` rows side by side.
emit::Ptr prepack(const emit::Frame &frame, const Product &product, KernelNeeds &needs,
                  int64_t stepDepth = 1);

/// Packs one run of a right operand that is no weight. `target` gives the place of a step and a
/// column, both counted from the spans' starts. Bytes pass through `staging`, which has room for a
/// block of them with `stagingWidth` in each row.
void packRun(const Frame &frame, const Point &point, const Product &product, const Span &depth,
             const Span &columns, int64_t lanes, Ptr staging, int64_t stagingWidth,
             llvm::function_ref<Ptr(Val step, Val column)> target);

/// The number of taps, if the right operand is a convolution's weights that have their taps
/// innermost and then their channels, as PyTorch stores them. Otherwise 0.
int64_t countInnermostTaps(const Frame &frame, const Product &product);

/// Packs all taps of some channels of such weights. They are one run of memory in each column, so
/// this transposes where `packRun` would gather. `target` takes a step of the block, in which the
/// taps are outermost, and must have room for one more step.
void packInnermostTaps(const Frame &frame, const Point &point, const Product &product,
                       const Span &channels, const Span &columns, int64_t lanes,
                       llvm::function_ref<Ptr(Val step, Val column)> target);

/// Where a column starts among panels that are `depth` deep.
emit::Ptr inPanels(emit::Ptr panels, emit::Val column, const emit::Operand &depth);

} // namespace tw::cpu
