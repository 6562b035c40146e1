// The MLIR context that one compilation works in.

#pragma once

#include "ir/Dialect.h"
#include "ir/Error.h"

namespace tw {

/// A single-threaded context with the dialect loaded.
class Context {
public:
  Context();

  mlir::MLIRContext *get() { return &context; }

  /// Parses and verifies IR text. `path` names it in messages, and locates its weights.
  Expected<mlir::OwningOpRef<ModuleOp>> parse(StringRef text, StringRef path);

private:
  mlir::MLIRContext context;
};

/// Runs `action`, and turns its failure and the diagnostics that it emits into an error of `kind`.
Error catchDiagnostics(mlir::MLIRContext *context, ErrorKind kind,
                       llvm::function_ref<LogicalResult()> action);

/// IR text with the source nodes as locations.
std::string printModule(ModuleOp module);

} // namespace tw
