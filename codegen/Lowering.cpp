#include "codegen/Lowering.h"

#include "ir/Context.h"

#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/LLVMCommon/ConversionTarget.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/IR/Module.h"

namespace tw {

static LogicalResult convertToLlvmDialect(ModuleOp module) {
  mlir::MLIRContext *context = module.getContext();
  mlir::LLVMTypeConverter types(context);
  mlir::RewritePatternSet patterns(context);
  mlir::populateSCFToControlFlowConversionPatterns(patterns);
  mlir::cf::populateControlFlowToLLVMConversionPatterns(types, patterns);
  mlir::arith::populateArithToLLVMConversionPatterns(types, patterns);
  mlir::LLVMConversionTarget target(*context);
  target.addLegalOp<ModuleOp>();
  // LLVM folds for itself, and nothing here can fail halfway.
  mlir::ConversionConfig config;
  config.foldingMode = mlir::DialectConversionFoldingMode::Never;
  config.allowPatternRollback = false;
  return mlir::applyFullConversion(module, target, std::move(patterns), config);
}

Expected<std::unique_ptr<llvm::Module>> lowerToLlvm(ModuleOp module, llvm::LLVMContext &context) {
  module.getContext()->loadDialect<mlir::cf::ControlFlowDialect>();
  mlir::registerBuiltinDialectTranslation(*module.getContext());
  mlir::registerLLVMDialectTranslation(*module.getContext());
  std::unique_ptr<llvm::Module> result;
  if (Error error = catchDiagnostics(module.getContext(), ErrorKind::Internal, [&] {
        if (succeeded(mlir::verify(module)) && succeeded(convertToLlvmDialect(module)))
          result = mlir::translateModuleToLLVMIR(module, context, "tenweld");
        return mlir::success(result != nullptr);
      }))
    return error;
  return result;
}

} // namespace tw
