// Importing an ONNX model whose graph depends on one call's inputs.

#pragma once

#include "ir/frontend/onnx/Importer.h"

namespace tw {

/// Adds to `options` what `questions`, which has no module, asks for.
using Answer =
    llvm::function_ref<Error(const onnx::Imported &questions, onnx::ImportOptions &options)>;

/// Imports until that gives a module. Each answer lets the importer get further, where it may have
/// another question.
Expected<mlir::OwningOpRef<ModuleOp>> importWithAnswers(Context &context, const onnx::Model &model,
                                                        onnx::ImportOptions options, Answer answer);

} // namespace tw
