// A model as the user gave it, from which a graph can be made any number of times.

#pragma once

#include "ir/dialect/Context.h"
#include "ir/frontend/onnx/Importer.h"

namespace tw {

/// What is fixed before compiling.
struct Specialization {
  /// Sizes for named dimensions of the inputs.
  DimValues dims;
  /// Values for inputs, which become constants and leave the graph's signature.
  llvm::StringMap<Tensor> bindings;
  /// The optional inputs of an ONNX model that calls will give.
  llvm::StringSet<> replaced;
  /// The tensors that replace an ONNX model's outputs, if any. They apply when the source is
  /// opened.
  std::vector<std::string> outputs;
  /// The model is a decoder, and is to pick its next token. See AddSampler.h.
  bool generates = false;

  onnx::ImportOptions importOptions() const {
    return {.dims = dims, .bound = bindings, .replaced = replaced};
  }
};

/// The error for `outputs` with a source that is not ONNX.
Error checkNoOutputs(ArrayRef<std::string> outputs);

/// True if `path` is named like a .twm file, or starts like one.
bool isCompiledModel(StringRef path);

/// Not thread-safe.
class Source {
public:
  /// IR text if `path` ends in ".mlir", and otherwise ONNX. `outputs` are as for
  /// `onnx::Model::read`.
  static Expected<Source> open(StringRef path, ArrayRef<std::string> outputs = {});
  /// `bytes` must stay valid until the ONNX model is detached.
  static Expected<Source> fromOnnx(StringRef bytes, ArrayRef<std::string> outputs = {});

  /// Gives a verified module, in the context that it is offered or in one that lives as long.
  using MakeModule = std::function<Expected<mlir::OwningOpRef<ModuleOp>>(Context &)>;
  static Source fromModules(MakeModule make);

  /// A verified module. A name that is no dimension or input of the model is an error, and so is
  /// an input that decides a shape and is not bound.
  Expected<mlir::OwningOpRef<ModuleOp>> load(Context &context, const Specialization &fixed) const;

  /// The graph that serves all inputs.
  struct General {
    /// Null if there is none, because an input of an ONNX model decides a shape.
    mlir::OwningOpRef<ModuleOp> module;
    /// In that case, the message that says which input the user would have to fix.
    std::string dependence;
  };
  Expected<General> loadGeneral(Context &context, const Specialization &fixed) const;

  /// Nothing unless it is ONNX, which alone can be imported again for one call's inputs.
  const std::optional<onnx::Model> &onnxModel() const { return model; }

private:
  /// For messages.
  std::string name;
  /// One of these two is set.
  MakeModule makeModule;
  std::optional<onnx::Model> model;
};

/// Adds to `options` what `questions`, which has no module, asks for.
using Answer =
    llvm::function_ref<Error(const onnx::Imported &questions, onnx::ImportOptions &options)>;

/// Imports a model whose graph depends on one call's inputs. Each answer lets the importer get
/// further, where it may have another question.
Expected<mlir::OwningOpRef<ModuleOp>> importWithAnswers(Context &context, const onnx::Model &model,
                                                        onnx::ImportOptions options, Answer answer);

} // namespace tw
