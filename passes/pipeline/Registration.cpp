// The names by which `tenweld-opt` knows the passes and the pipelines.

#include "ir/support/Error.h"
#include "ir/support/Try.h"
#include "passes/pipeline/Passes.h"

#include "mlir/Transforms/Passes.h"

namespace tw {
namespace {

#define GEN_PASS_REGISTRATION
#include "passes/pipeline/Passes.h.inc"

Expected<Target> targetNamed(StringRef arch) {
  if (arch == "opencl")
    return Target::forGpu({.language = GpuTarget::OpenClC}, "");
  return arch.starts_with("sm_") ? Target::forGpu({}, arch) : Target::named(arch);
}

struct CompileOptions : mlir::PassPipelineOptions<CompileOptions> {
  Error addPasses(mlir::OpPassManager &passes) const {
    Target target = TW_TRY(targetNamed(arch));
    target.precision = TW_TRY(precisionNamed(precision));
    Optimizations enabled = TW_TRY(Optimizations::without(disable));
    addSimplifyPasses(passes, target, enabled);
    addKernelPasses(passes, target, enabled);
    return Error::success();
  }

  Option<std::string> arch{*this, "arch", llvm::cl::desc("As for tenweld --arch, or opencl")};
  Option<std::string> precision{*this, "precision", llvm::cl::desc("As for tenweld --precision")};
  Option<std::string> disable{*this, "disable", llvm::cl::desc("As for tenweld --disable")};
};

LogicalResult addAllPasses(mlir::OpPassManager &passes, StringRef text,
                           llvm::function_ref<LogicalResult(const llvm::Twine &)> report) {
  CompileOptions options;
  if (failed(options.parseFromString(text)))
    return mlir::failure();
  Error error = options.addPasses(passes);
  return error ? report(toString(std::move(error))) : mlir::success();
}

} // namespace

void registerPasses() {
  registerTwPasses();
  mlir::registerCSEPass();
  mlir::PassPipelineRegistration<>(
      "tw-simplify", "Run all passes that come before fusion", [](mlir::OpPassManager &passes) {
        addSimplifyPasses(passes, llvm::cantFail(Target::named("x86-64-v3")));
      });
  mlir::registerPassPipeline("tw-compile", "Run all passes, as the compiler does", addAllPasses,
                             [](auto describe) { describe(CompileOptions()); });
}

} // namespace tw
