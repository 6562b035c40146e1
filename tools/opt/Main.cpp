// tenweld-opt: runs passes on IR files, as mlir-opt does.

#include "ir/Dialect.h"
#include "passes/Passes.h"

#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "llvm/Support/Path.h"

int main(int argc, char **argv) {
  tw::registerPasses();
  mlir::DialectRegistry registry;
  registry.insert<tw::TwDialect>();
  auto [input, output] =
      mlir::registerAndParseCLIOptions(argc, argv, "Tenweld's pass driver", registry);

  static const std::string weightFolder = llvm::sys::path::parent_path(input).str();
  registry.addExtension(
      +[](mlir::MLIRContext *, tw::TwDialect *dialect) { dialect->weightFolder = weightFolder; });
  return mlir::asMainReturnCode(mlir::MlirOptMain(argc, argv, input, output, registry));
}
