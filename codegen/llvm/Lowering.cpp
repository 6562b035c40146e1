#include "codegen/llvm/Lowering.h"

#include "ir/dialect/Context.h"
#include "ir/support/CancellationPoint.h"
#include "ir/support/Try.h"
#include "runtime/cpu/Processors.h"
#include "runtime/support/LargeStack.h"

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

#include <list>
#include <mutex>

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

void runOnThreads(size_t jobs, llvm::function_ref<void()> work) {
  size_t threads = 0;
  threads = rt::resolveThreads(threads) ? 1 : std::min(jobs, threads);
  // If the system refuses a thread, fewer will do.
  std::list<rt::HelperThread> helpers;
  while (helpers.size() + 1 < threads && helpers.emplace_back(work).isStarted()) {
  }
  work();
}

Expected<std::vector<std::string>>
compileEach(size_t jobs, llvm::function_ref<Expected<mlir::OwningOpRef<ModuleOp>>()> next,
            llvm::function_ref<Expected<std::string>(llvm::Module &, size_t)> compile) {
  auto lowerNext = [&](llvm::LLVMContext &context) -> Expected<std::unique_ptr<llvm::Module>> {
    TW_TRY(checkNotCancelled());
    mlir::OwningOpRef<ModuleOp> source = TW_TRY(next());
    return source ? lowerToLlvm(*source, context) : nullptr;
  };
  // The modules share an MLIR context, so one thread at a time lowers its next one.
  std::mutex lowering;
  Error failure = Error::success();
  std::vector<std::string> results;
  runOnThreads(jobs, [&] {
    while (true) {
      llvm::LLVMContext context;
      std::unique_ptr<llvm::Module> module;
      std::unique_lock lock(lowering);
      if (failure)
        return;
      failure = lowerNext(context).moveInto(module);
      if (failure || !module)
        return;
      size_t number = results.size();
      results.emplace_back();
      lock.unlock();
      Expected<std::string> result = compile(*module, number);
      lock.lock();
      failure = llvm::joinErrors(std::move(failure), std::move(result).moveInto(results[number]));
    }
  });
  if (failure)
    return failure;
  return results;
}

} // namespace tw
