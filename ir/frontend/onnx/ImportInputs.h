// The inputs of one import: what the file declares, narrowed by the options.

#pragma once

#include "ir/frontend/onnx/Importer.h"

namespace tw::onnx {

struct Input {
  StringRef name;
  DType dtype;
  /// Absent if neither the file nor the options give a rank.
  std::optional<Shape> shape;
  /// The constant that it stands for, or null.
  const Tensor *value = nullptr;
  bool isInSignature = true;
};

/// An entry for each input, and for each optional one that is replaced or bound. It points into
/// both arguments.
Expected<SmallVector<Input>> applyOptions(const Model &model, const ImportOptions &options);

/// A symbol that is called after a tensor and its axis, and is unlike those `taken`, which it
/// joins.
Expr nameDimension(StringRef tensor, size_t axis, llvm::StringSet<> &taken);

} // namespace tw::onnx
