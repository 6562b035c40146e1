// A model as the user gave it, from which a graph can be made any number of times.

#pragma once

#include "ir/Context.h"

namespace tw {

/// What is fixed before compiling.
struct Specialization {
  /// Sizes for named dimensions of the inputs.
  DimValues dims;
  /// Values for inputs, which become constants and leave the graph's signature.
  llvm::StringMap<Tensor> bindings;
};

/// Not thread-safe. The graphs made from one source share its weights' blobs.
class Source {
public:
  /// IR text if `path` ends in ".mlir", and otherwise ONNX.
  static Expected<std::unique_ptr<Source>> open(StringRef path);
  /// `bytes` must stay valid until `detach`.
  static Expected<std::unique_ptr<Source>> fromOnnx(StringRef bytes);

  virtual ~Source() = default;

  /// A verified module. A name that is no dimension or input of the model is an error, and so is
  /// an input that decides a shape and is not bound.
  virtual Expected<mlir::OwningOpRef<ModuleOp>> load(Context &context,
                                                     const Specialization &fixed) = 0;

  /// Ends the dependence on files and on the caller's memory. It costs least after a compilation,
  /// when most weights have a packed form that can stand in for them.
  virtual Error detach() = 0;
};

} // namespace tw
