// The generator that a kernel's schedule names.

#pragma once

#include "codegen/cpu/Generators.h"

namespace tw::cpu {

/// A second stage refers to this, so it must outlive the `KernelNeeds` that it gives.
struct KernelBody {
  explicit KernelBody(KernelOp kernel);
  KernelBody(const KernelBody &) = delete;

  /// The verifier has checked that the schedule suits the body.
  KernelNeeds emit(emit::Frame &frame) const;

  KernelStructure structure;
  std::optional<Attention> attention = Attention::match(structure);
  std::optional<SmallVector<Product, 1>> products =
      Product::match(structure, /*takesSiblings=*/true);
  std::optional<Window> window = Window::match(structure);
  std::optional<RowProgram> rows = RowProgram::match(structure);
  std::optional<Stencil> stencil = Stencil::match(structure);
};

/// By their positions among a call's dimensions.
using Symbols = std::map<int64_t, StringRef>;

/// Those of `positions` that `kernel` uses.
Symbols symbolsIn(KernelOp kernel, const llvm::StringMap<int64_t> &positions);

/// The parameters of an `rt::KernelFunction`.
SmallVector<emit::Emitter::Parameter> kernelParameters();
emit::Frame::Arguments readArguments(emit::Emitter &e, const Symbols &symbols);

} // namespace tw::cpu
