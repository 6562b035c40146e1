// The MLIR context that one compilation works in.

#pragma once

#include "ir/dialect/Dialect.h"
#include "ir/support/Error.h"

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
/// Emits `error` as a diagnostic, from which `catchDiagnostics` takes the kind too.
void reportError(Location location, Error error);

/// What becomes of the weights that lie in no file. With `Elided` the text is only for reading.
enum class Weights : uint8_t { Written, Elided };

/// Marks a module while it is printed with `Weights::Elided`.
constexpr llvm::StringLiteral elidesWeights = "tw.elides_weights";

/// IR text with the source nodes as locations.
std::string printModule(ModuleOp module, Weights weights = Weights::Written);

} // namespace tw
