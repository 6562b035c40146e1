// `tenweld compile`: a .twm file, an object file with its header, or a stage of the compilation.

#include "codegen/driver/AheadOfTime.h"
#include "codegen/driver/Compiler.h"
#include "codegen/executable/Embedding.h"
#include "codegen/executable/Writer.h"
#include "ir/support/Try.h"
#include "tools/cli/Commands.h"
#include "tools/cli/Output.h"
#include "tools/cli/Progress.h"
#include "tools/cli/Stopwatch.h"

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

/// Nothing for the CPU. A language that --emit names takes the place of "cpu" and "auto".
Expected<std::optional<GpuTarget::Language>> languageFor(const Options &options) {
  auto language = llvm::StringSwitch<std::optional<GpuTarget::Language>>(options.emit)
                      .Case("ptx", GpuTarget::Ptx)
                      .Case("spirv", GpuTarget::SpirV)
                      .Case("opencl-c", GpuTarget::OpenClC)
                      .Default(std::nullopt);
  rt::DeviceName device = TW_TRY(jit::deviceNamed(options.device));
  bool isCuda = device.kind == rt::DeviceName::Cuda;
  if (device.isGpu() && !language)
    return isCuda ? GpuTarget::Ptx : GpuTarget::OpenClC;
  if (device.isGpu() && isCuda != (language == GpuTarget::Ptx))
    return makeError(ErrorKind::Usage, "device \"{}\" takes {}", options.device,
                     isCuda ? "only PTX" : "SPIR-V or OpenCL C, not PTX");
  return language;
}

json::Array describeFiles(ArrayRef<StringRef> paths) {
  json::Array files;
  for (StringRef path : paths) {
    json::Object file{{"path", json::fixUTF8(path)}};
    if (uint64_t bytes = 0; !llvm::sys::fs::file_size(path, bytes))
      file["bytes"] = bytes;
    files.push_back(std::move(file));
  }
  return files;
}

/// Calls `write` with the model's graph, unless one of `outputs` is a file that it comes from.
Error withGraph(const Options &options, const Specialization &fixed, ArrayRef<StringRef> outputs,
                json::Object &report, llvm::function_ref<Error(ModuleOp)> write) {
  Stopwatch elapsed;
  Progress progress("compiling " + options.model);
  Source source = TW_TRY(Source::open(options.model, fixed.outputs));
  Context context;
  mlir::OwningOpRef<ModuleOp> module = TW_TRY(source.load(context, fixed));

  llvm::StringSet<> files{StringRef(options.model)};
  module->walk([&](WeightOp weight) { files.insert(weight.getBlob()->path()); });
  for (StringRef output : outputs)
    for (StringRef file : files.keys())
      if (output != "-" && llvm::sys::fs::equivalent(file, output))
        return makeError(ErrorKind::Usage, "-o {} would overwrite {}; choose another file",
                         options.output,
                         file == options.model ? "the model" : "the model's weights");
  TW_TRY(write(*module));
  report["files"] = describeFiles(outputs);
  report["compile_seconds"] = elapsed.seconds();
  return Error::success();
}

Error writeStage(const Options &options, const Specialization &fixed, json::Object &report) {
  if (jit::isArchList(options.arch))
    return makeError(ErrorKind::Usage, "--emit {} takes one architecture, not a list",
                     options.emit);
  Target target = TW_TRY(jit::offlineTarget(TW_TRY(languageFor(options)), options.arch));
  target.precision = TW_TRY(precisionNamed(options.precision));
  std::string text;
  auto write = [&](ModuleOp module) -> Error {
    text = TW_TRY(compileToText(module, target, stageNamed(options.emit)));
    return options.output == "-" ? Error::success() : writeFile(options.output, {text});
  };
  TW_TRY(withGraph(options, fixed, {options.output}, report, write));
  // The text is printed only now, when the progress line has been erased.
  if (options.output == "-")
    llvm::outs() << text;
  return Error::success();
}

Error withPackage(const Options &options, const Specialization &fixed, ArrayRef<StringRef> outputs,
                  json::Object &report, llvm::function_ref<Error(const rt::Package &)> write) {
  jit::Destination destination =
      TW_TRY(jit::Destination::parse(options.device, options.arch, options.precision));
  return withGraph(options, fixed, outputs, report, [&](ModuleOp module) -> Error {
    rt::Package package = TW_TRY(destination.compile(module));
    report["targets"] = package.listTargets();
    return write(package);
  });
}

Error writeTwm(const Options &options, const Specialization &fixed, json::Object &report) {
  if (options.output == "-")
    return makeError(ErrorKind::Usage, "a .twm file is not text; give -o a file, or choose --emit");
  return withPackage(options, fixed, {options.output}, report, [&](const rt::Package &package) {
    return savePackage(package, options.output);
  });
}

Error writeObject(const Options &options, const Specialization &fixed, json::Object &report) {
  llvm::SmallString<256> header(options.output);
  llvm::sys::path::replace_extension(header, "h");
  if (options.output == "-" || options.output == header)
    return makeError(ErrorKind::Usage, "--emit object writes a header beside the object file, so "
                                       "-o needs a name such as model.o");
  Embedding embedding{options.prefix.value_or(Embedding::prefixFor(options.output)), options.output,
                      header.str().str()};
  TW_TRY(Embedding::checkPrefix(embedding.prefix));
  return withPackage(options, fixed, {options.output, header}, report,
                     [&](const rt::Package &package) { return embedding.write(package); });
}

} // namespace

Error compileCommand(const Options &options, const Specialization &fixed, json::Object &report) {
  if (options.json && options.output == "-")
    return makeError(ErrorKind::Usage, "--json takes standard output; give -o a file");
  if (options.emit == "object")
    return writeObject(options, fixed, report);
  if (options.prefix)
    return makeError(ErrorKind::Usage, "--prefix needs --emit object");
  return options.emit == "twm" ? writeTwm(options, fixed, report)
                               : writeStage(options, fixed, report);
}

} // namespace tw::cli
