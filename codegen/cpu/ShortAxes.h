// Copies of kernels for the calls in which a named innermost axis is too short to fill a vector, as
// a picture's colours are. With its size known, the lanes can run along the next axis.

#pragma once

#include "codegen/executable/KernelPlan.h"
#include "ir/dialect/Dialect.h"
#include "passes/target/Target.h"

namespace tw::cpu {

/// The sizes that have copies.
constexpr std::array<int64_t, 3> shortSizes{2, 3, 4};

/// The dimensions that must all have a copy's size: one axis, or the sides of a small matrix.
using ShortAxes = SmallVector<StringRef, 2>;

/// For each kernel that should have copies.
std::map<StringRef, ShortAxes> findShortAxes(ModuleOp module);

/// `kernel` with `size` for each of `names`, and a schedule of its own.
mlir::OwningOpRef<KernelOp> copyForSize(KernelOp kernel, const ShortAxes &names, int64_t size,
                                        const Target &target);

/// Has the calls in which all `names` are `size` run the stages of `copy`, and no others of `plan`.
void addVariant(KernelPlan &plan, KernelPlan copy, const ShortAxes &names, int64_t size);

} // namespace tw::cpu
