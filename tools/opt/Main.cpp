// tenweld-opt: runs passes on IR files, as mlir-opt does.

#include "ir/dialect/Dialect.h"
#include "ir/support/TextEncoding.h"
#include "passes/pipeline/Passes.h"

#include "mlir/Support/FileUtilities.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/ToolOutputFile.h"

int main(int argc, char **argv) {
  tw::registerPasses();
  mlir::DialectRegistry registry;
  registry.insert<tw::TwDialect>();
  auto [input, output] =
      mlir::registerAndParseCLIOptions(argc, argv, "Tenweld's pass driver", registry);

  static const std::string weightFolder = llvm::sys::path::parent_path(input).str();
  registry.addExtension(
      +[](mlir::MLIRContext *, tw::TwDialect *dialect) { dialect->weightFolder = weightFolder; });
  auto config = mlir::MlirOptMainConfig::createFromCLOptions();
  if (config.shouldShowDialects() || config.shouldListPasses())
    return mlir::asMainReturnCode(mlir::MlirOptMain(argc, argv, input, output, registry));

  // MLIR would open the file itself, but it reads only plain UTF-8.
  llvm::InitLLVM init(argc, argv);
  std::string problem;
  std::unique_ptr<llvm::MemoryBuffer> text = mlir::openInputFile(input, &problem);
  std::unique_ptr<llvm::ToolOutputFile> result =
      text ? mlir::openOutputFile(output, &problem) : nullptr;
  if (!result) {
    llvm::errs() << problem << '\n';
    return EXIT_FAILURE;
  }
  if (failed(mlir::MlirOptMain(result->os(),
                               tw::decodeText(text->getBuffer(), text->getBufferIdentifier()),
                               registry, config)))
    return EXIT_FAILURE;
  result->keep();
  return EXIT_SUCCESS;
}
