#include "ir/dialect/Context.h"

#include "ir/support/TextEncoding.h"

#include "mlir/IR/Diagnostics.h"
#include "mlir/Parser/Parser.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/SourceMgr.h"

namespace tw {

Context::Context() : context(mlir::MLIRContext::Threading::DISABLED) {
  context.loadDialect<TwDialect>();
  context.printOpOnDiagnostic(false);
}

Expected<mlir::OwningOpRef<ModuleOp>> Context::parse(StringRef text, StringRef path) {
  context.getLoadedDialect<TwDialect>()->weightFolder = llvm::sys::path::parent_path(path).str();
  llvm::SourceMgr sources;
  sources.AddNewSourceBuffer(decodeText(text, path), llvm::SMLoc());
  mlir::OwningOpRef<ModuleOp> module;
  if (Error error = catchDiagnostics(&context, ErrorKind::Model, [&] {
        module = mlir::parseSourceFile<ModuleOp>(sources, &context);
        return mlir::success(static_cast<bool>(module));
      }))
    return error;
  if (!graphOf(*module))
    return makeError(ErrorKind::Model, "{}: the file holds no tw.graph", path);
  return module;
}

static std::string describe(Location location) {
  if (SmallVector<std::string> nodes = sourceNodes(location); !nodes.empty())
    return fmt::format("node \"{}\": ", nodes.front());
  if (auto place = location->findInstanceOf<mlir::FileLineColLoc>())
    return fmt::format("{}:{}:{}: ", place.getFilename().getValue(), place.getLine(),
                       place.getColumn());
  return "";
}

Error catchDiagnostics(mlir::MLIRContext *context, ErrorKind kind,
                       llvm::function_ref<LogicalResult()> action) {
  SmallVector<std::string> messages;
  mlir::ScopedDiagnosticHandler handler(context, [&](mlir::Diagnostic &diagnostic) {
    messages.push_back(describe(diagnostic.getLocation()) + diagnostic.str());
    if (!diagnostic.getMetadata().empty())
      kind = static_cast<ErrorKind>(diagnostic.getMetadata().front().getAsUnsigned());
    return mlir::success();
  });
  if (succeeded(action()))
    return Error::success();
  return makeError(kind, "{}", fmt::join(messages, "\n"));
}

void reportError(Location location, Error error) {
  CompileError failure = takeError(std::move(error));
  mlir::Diagnostic diagnostic(location, mlir::DiagnosticSeverity::Error);
  diagnostic << llvm::Twine(failure.text);
  diagnostic.getMetadata().emplace_back(static_cast<unsigned>(failure.kind));
  location.getContext()->getDiagEngine().emit(std::move(diagnostic));
}

std::string printModule(ModuleOp module, Weights weights) {
  if (weights == Weights::Elided)
    module->setAttr(elidesWeights, mlir::UnitAttr::get(module.getContext()));
  std::string text;
  llvm::raw_string_ostream os(text);
  // Printed op by op, the text needs no `module` around it, and a kernel no locations.
  for (Operation &op : *module.getBody()) {
    op.print(os, mlir::OpPrintingFlags().useLocalScope().assumeVerified().enableDebugInfo(
                     isa<GraphOp>(op)));
    os << (&op == &module.getBody()->back() ? "\n" : "\n\n");
  }
  module->removeAttr(elidesWeights);
  return text;
}

} // namespace tw
