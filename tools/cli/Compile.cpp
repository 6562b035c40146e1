// `tenweld compile`: a stage of the compilation, as text or as a SPIR-V module.

#include "codegen/Compiler.h"
#include "codegen/jit/Targets.h"
#include "tools/cli/Commands.h"
#include "tools/cli/Output.h"

#include "llvm/ADT/StringSet.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/FileSystem.h"

namespace tw::cli {
namespace {

Stage stageNamed(StringRef name) {
  return llvm::StringSwitch<Stage>(name)
      .Case("graph", Stage::Graph)
      .Case("kernels", Stage::Kernels)
      .Case("llvm", Stage::Llvm)
      .Default(Stage::Assembly);
}

std::optional<GpuTarget::Language> languageNamed(StringRef name) {
  return llvm::StringSwitch<std::optional<GpuTarget::Language>>(name)
      .Case("ptx", GpuTarget::Ptx)
      .Case("spirv", GpuTarget::SpirV)
      .Case("opencl-c", GpuTarget::OpenClC)
      .Default(std::nullopt);
}

/// The text refers to weights by file and offset, so it can stand in for neither kind of file.
Error checkSparesModel(const Options &options, ModuleOp module) {
  llvm::StringSet<> files{StringRef(options.model)};
  module.walk([&](WeightOp weight) { files.insert(weight.getBlob()->path()); });
  for (StringRef file : files.keys())
    if (llvm::sys::fs::equivalent(file, options.output))
      return makeError(ErrorKind::Usage, "-o {} would overwrite {}; choose another file",
                       options.output, file == options.model ? "the model" : "the model's weights");
  return Error::success();
}

} // namespace

Error compileCommand(const Options &options, const Specialization &fixed) {
  Expected<Target> target =
      jit::offlineTarget(options.device, options.arch, languageNamed(options.emit));
  if (!target)
    return target.takeError();
  if (Error error = precisionNamed(options.precision).moveInto(target->precision))
    return error;
  Expected<std::unique_ptr<Source>> source = Source::open(options.model);
  if (!source)
    return source.takeError();
  Context context;
  Expected<mlir::OwningOpRef<ModuleOp>> module = (*source)->load(context, fixed);
  if (!module)
    return module.takeError();

  bool isPrinted = options.output == "-";
  if (!isPrinted)
    if (Error error = checkSparesModel(options, **module))
      return error;
  Expected<std::string> text = compileToText(**module, *target, stageNamed(options.emit));
  if (!text)
    return text.takeError();
  if (!isPrinted)
    return writeFile(options.output, {*text});
  llvm::outs() << *text;
  return Error::success();
}

} // namespace tw::cli
