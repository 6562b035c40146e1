#include "codegen/driver/Pipeline.h"

#include "ir/dialect/Context.h"
#include "ir/support/CancellationPoint.h"
#include "ir/support/Try.h"
#include "ir/support/WriteFile.h"
#include "passes/pipeline/Passes.h"

#include "mlir/Pass/PassInstrumentation.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

namespace tw {
namespace {

namespace fs = llvm::sys::fs;

class PassObserver final : public mlir::PassInstrumentation {
public:
  explicit PassObserver(std::function<void(StringRef)> afterPass)
      : afterPass(std::move(afterPass)) {}

  void runBeforePass(mlir::Pass *pass, Operation *op) override {
    if (Error error = checkNotCancelled()) {
      reportError(op->getLoc(), std::move(error));
      signalPassFailure(pass);
    }
  }

  void runAfterPass(mlir::Pass *pass, Operation *) override {
    // The adaptor around a nested pass has no name.
    if (!pass->getArgument().empty())
      afterPass(pass->getArgument());
  }

private:
  std::function<void(StringRef)> afterPass;
};

/// Writes one compilation's IR into a numbered folder of its own.
class Dump {
public:
  /// Does nothing if `parent` is empty.
  Dump(StringRef parent, ModuleOp module) : module(module) {
    if (parent.empty())
      return;
    std::error_code code = fs::create_directories(parent);
    for (int number = 1; number == 1 ? !code : code == std::errc::file_exists; ++number) {
      folder = fmt::format("{}/{}", parent, number);
      code = fs::create_directory(folder, /*IgnoreExisting=*/false);
    }
    if (code)
      failure = fmt::format("cannot dump the IR into {}: {}", parent, code.message());
    write("input");
  }

  void write(StringRef step) {
    if (!folder.empty() && failure.empty())
      failure = toString(writeFile(fmt::format("{}/{:02}-{}.mlir", folder, files++, step),
                                   {printModule(module, Weights::Elided)}));
  }

  Error outcome() const {
    return failure.empty() ? Error::success() : makeError(ErrorKind::System, "{}", failure);
  }

private:
  ModuleOp module;
  std::string folder, failure;
  int files = 0;
};

/// A comment with the commands that repeat a compilation.
std::string commandsFor(StringRef path, const Target &target, Optimizations enabled) {
  std::string arch = target.name;
  std::string flags = "--arch " + arch;
  if (target.gpu && target.gpu->language == GpuTarget::Ptx) {
    flags += " --device cuda";
  } else if (target.gpu) {
    arch = "opencl";
    flags = "--device opencl";
  }
  StringRef precision = nameOf(target.precision);
  std::string options = fmt::format("arch={} precision={}", arch, precision);
  if (std::string disabled = enabled.listDisabled(); !disabled.empty()) {
    options += " disable=" + disabled;
    flags += " --disable " + disabled;
  }
  return fmt::format("// The passes alone, and the whole compilation:\n"
                     "//   tenweld-opt {0} --tw-compile='{1}'\n"
                     "//   tenweld compile {0} {2} --precision {3} -o model.twm\n\n",
                     llvm::sys::path::filename(path), options, flags, precision);
}

/// Returns the file's path. Only its owner can read it, since it may hold weights.
Expected<std::string> writeReproducer(ModuleOp given, const Target &target, Optimizations enabled) {
  llvm::SmallString<128> path;
  int descriptor = -1;
  if (std::error_code code = fs::createTemporaryFile("tenweld", "mlir", descriptor, path))
    return llvm::errorCodeToError(code);
  llvm::raw_fd_ostream file(descriptor, /*shouldClose=*/true);
  file << commandsFor(path, target, enabled) << printModule(given);
  file.close();
  std::error_code code = file.error();
  file.clear_error();
  if (code)
    return llvm::errorCodeToError(code);
  return path.str().str();
}

Error withReproducer(Error error, ModuleOp given, const Target &target, Optimizations enabled) {
  CompileError failure = takeError(std::move(error));
  if (failure.kind == ErrorKind::Internal) {
    Expected<std::string> path = writeReproducer(given, target, enabled);
    failure.text += path ? "\nThis is a bug in Tenweld. A reproducer is in " + *path
                         : "\nNo reproducer could be written: " + toString(path.takeError());
  }
  return llvm::make_error<CompileError>(std::move(failure));
}

} // namespace

Error runPasses(ModuleOp module, const Target &target, const PassOptions &options,
                llvm::function_ref<Error()> finish) {
  Optimizations enabled = TW_TRY(Optimizations::without(::secure_getenv(disableVariable)));
  mlir::PassManager passes(module.getContext());
  if (!options.startsAtFusion)
    addSimplifyPasses(passes, target, enabled);
  if (!options.stopsBeforeFusion)
    addKernelPasses(passes, target, enabled, options.takesNotes);

  Dump dump(::secure_getenv(dumpVariable), module);
  passes.addInstrumentation(std::make_unique<PassObserver>([&](StringRef pass) {
    dump.write(pass);
    if (options.afterPass)
      options.afterPass(pass);
  }));
  mlir::OwningOpRef<ModuleOp> given = module.clone();
  auto run = [&]() -> Error {
    TW_TRY(catchDiagnostics(module.getContext(), ErrorKind::Internal,
                            [&] { return passes.run(module); }));
    TW_TRY(dump.outcome());
    return finish ? finish() : Error::success();
  };
  Error error = run();
  return error ? withReproducer(std::move(error), *given, target, enabled) : Error::success();
}

std::string describeSimplifying(const Target &target) {
  mlir::OpPassManager passes;
  addSimplifyPasses(passes, target);
  std::string text;
  llvm::raw_string_ostream os(text);
  passes.printAsTextualPipeline(os);
  return text;
}

} // namespace tw
