// `tenweld compile`: a .twm file, an object file with its header, or a stage of the compilation.

#include "codegen/Compiler.h"
#include "codegen/file/Embedding.h"
#include "codegen/file/Writer.h"
#include "codegen/jit/AheadOfTime.h"
#include "tools/cli/Commands.h"
#include "tools/cli/Output.h"
#include "tools/cli/Progress.h"

#include "llvm/ADT/StringSet.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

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

/// Calls `write` with the model's graph, unless one of `outputs` is a file that it comes from.
Error withGraph(const Options &options, const Specialization &fixed, ArrayRef<StringRef> outputs,
                llvm::function_ref<Error(ModuleOp)> write) {
  Expected<std::unique_ptr<Source>> source = Source::open(options.model);
  if (!source)
    return source.takeError();
  Context context;
  Expected<mlir::OwningOpRef<ModuleOp>> module = (*source)->load(context, fixed);
  if (!module)
    return module.takeError();

  llvm::StringSet<> files{StringRef(options.model)};
  (*module)->walk([&](WeightOp weight) { files.insert(weight.getBlob()->path()); });
  for (StringRef output : outputs)
    for (StringRef file : files.keys())
      if (output != "-" && llvm::sys::fs::equivalent(file, output))
        return makeError(ErrorKind::Usage, "-o {} would overwrite {}; choose another file",
                         options.output,
                         file == options.model ? "the model" : "the model's weights");
  return write(**module);
}

Error writeStage(const Options &options, const Specialization &fixed) {
  if (StringRef(options.arch).contains(','))
    return makeError(ErrorKind::Usage, "--emit {} takes one architecture, not a list",
                     options.emit);
  Expected<Target> target =
      jit::offlineTarget(options.device, options.arch, languageNamed(options.emit));
  if (!target)
    return target.takeError();
  if (Error error = precisionNamed(options.precision).moveInto(target->precision))
    return error;
  return withGraph(options, fixed, {options.output}, [&](ModuleOp module) -> Error {
    Expected<std::string> text = withProgress("compiling " + options.model, [&] {
      return compileToText(module, *target, stageNamed(options.emit));
    });
    if (!text)
      return text.takeError();
    if (options.output != "-")
      return writeFile(options.output, {*text});
    llvm::outs() << *text;
    return Error::success();
  });
}

Error withPackage(const Options &options, const Specialization &fixed, ArrayRef<StringRef> outputs,
                  llvm::function_ref<Error(const rt::Package &)> write) {
  Expected<jit::Destination> destination =
      jit::Destination::parse(options.device, options.arch, options.precision);
  if (!destination)
    return destination.takeError();
  return withGraph(options, fixed, outputs, [&](ModuleOp module) -> Error {
    Progress progress("compiling " + options.model);
    Expected<rt::Package> package = destination->compile(module);
    return package ? write(*package) : package.takeError();
  });
}

Error writeTwm(const Options &options, const Specialization &fixed) {
  if (options.output == "-")
    return makeError(ErrorKind::Usage, "a .twm file is not text; give -o a file, or choose --emit");
  return withPackage(options, fixed, {options.output}, [&](const rt::Package &package) {
    return savePackage(package, options.output);
  });
}

Error writeObject(const Options &options, const Specialization &fixed) {
  llvm::SmallString<256> header(options.output);
  llvm::sys::path::replace_extension(header, "h");
  if (options.output == "-" || options.output == header)
    return makeError(ErrorKind::Usage, "--emit object writes a header beside the object file, so "
                                       "-o needs a name such as model.o");
  Embedding embedding{options.prefix.value_or(Embedding::prefixFor(options.output)), options.output,
                      header.str().str()};
  if (Error error = Embedding::checkPrefix(embedding.prefix))
    return error;
  return withPackage(options, fixed, {options.output, header},
                     [&](const rt::Package &package) { return embedding.write(package); });
}

} // namespace

Error compileCommand(const Options &options, const Specialization &fixed) {
  if (options.emit == "object")
    return writeObject(options, fixed);
  if (options.prefix)
    return makeError(ErrorKind::Usage, "--prefix needs --emit object");
  return options.emit == "twm" ? writeTwm(options, fixed) : writeStage(options, fixed);
}

} // namespace tw::cli
