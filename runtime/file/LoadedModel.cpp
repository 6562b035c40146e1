#include "runtime/file/LoadedModel.h"

#include "runtime/cpu/CpuProgram.h"
#include "runtime/file/BestExecutable.h"
#include "runtime/gpu/GpuProgram.h"
#include "runtime/support/LargeStack.h"

#include <set>

namespace tw::rt {
namespace {

/// "x86-64-v3", or "x86-64-v4 without avxvnni" if that is why some code of `package` cannot run.
std::string describeHost(const Package &package) {
  std::set<std::string_view> missing;
  for (const Executable &executable : package.executables)
    for (std::string_view extension : Cpu::host().extensionsMissingFor(executable.arch))
      missing.insert(extension);
  return fmt::format("{}{}{}", Cpu::host().level(), missing.empty() ? "" : " without ",
                     fmt::join(missing, " or "));
}

FailureOr<ProgramRef> loadBestOnCpu(const Package &package, std::string_view name) {
  if (const Executable *executable = bestExecutable(package, Cpu::host()))
    return loadOnCpu(*executable);
  return fail(TW_ERROR_SYSTEM,
              "{}: this processor is {}, and cannot run the model's code, which is for {}; compile "
              "it again with another --arch or --device",
              name, describeHost(package), package.listTargets());
}

FailureOr<ProgramRef> loadBestOnGpu(const Package &package, std::string_view name, Gpu &gpu) {
  if (const Executable *executable = bestExecutable(package, gpu.info))
    return loadOnGpu(gpu, *executable);
  return fail(TW_ERROR_SYSTEM,
              "{}: {} ({}) cannot run the model's code, which is for {}; compile it again with "
              "another --arch or --device",
              name, gpu.info.device, gpu.info.name, package.listTargets());
}

} // namespace

FailureOr<LoadedModel::Owned> LoadedModel::load(const Mapping &file,
                                                std::unique_ptr<MappedFile> mapped,
                                                std::string_view name,
                                                const tw_load_options &options) {
  FailureOr<Owned> model = loadBytes(file, name, options);
  if (mapped && !mapped->isUnchanged()) {
    model.value.reset();
    Mapping copy;
    TW_RT_TRY(mapped->file->read(copy));
    return loadBytes(copy, name, options);
  }
  if (!model.failure)
    model.value->mapped = std::move(mapped);
  return model;
}

FailureOr<LoadedModel::Owned> LoadedModel::loadBytes(const Mapping &file, std::string_view name,
                                                     const tw_load_options &options) {
  Verify verify = options.verify_weights ? Verify::WeightsToo : Verify::IndexAndCode;
  Package package = TW_RT_TRY(readPackage(file, name, verify));
  bool isChosen = options.device && *options.device;
  DeviceName device = TW_RT_TRY(DeviceName::parse(isChosen ? options.device : package.device));
  auto model = std::make_unique<LoadedModel>(file, package, options.threads, device.str());
  model->checksum = reinterpret_cast<const FileHeader *>(file.start.get())->indexChecksum;
  auto load = [&] { return model->loadProgram(package, name, device); };
  // A GPU's driver compiles the kernels, which takes a large stack.
  TW_RT_TRY(device.kind == DeviceName::Cpu ? load() : withLargeStack(load));
  return model;
}

Failure LoadedModel::loadProgram(const Package &package, std::string_view name, DeviceName device) {
  Gpu *gpu = TW_RT_TRY(findGpu(device));
  usesCpu = !device.isGpu();
  program = TW_RT_TRY(usesCpu ? loadBestOnCpu(package, name) : loadBestOnGpu(package, name, *gpu));
  if (usesCpu && gpu) {
    FailureOr<ProgramRef> onGpu = loadBestOnGpu(package, name, *gpu);
    router = std::make_unique<Router>(*gpu);
    program = router->join(std::move(program), std::move(onGpu));
  }
  return nullptr;
}

Failure LoadedModel::dispatch(const Call &call) {
  if (!mapped || !usesCpu || call.enqueueing ||
      (call.shapes && program->executable->stretches.empty()))
    return program->run(call);
  if (mapped->isUnchanged()) {
    Failure failure = program->run(call);
    if (mapped->isUnchanged())
      return failure;
    if (!call.workspace.overwrites.empty())
      return fail(TW_ERROR_SYSTEM, "{} changed during a run that overwrote an input",
                  mapped->file->path);
  }
  const LoadedModel *same = TW_RT_TRY(findCopy());
  return same->program->run(call);
}

FailureOr<Mapping> LoadedModel::contents() const {
  if (!mapped)
    return file;
  Mapping bytes = TW_RT_TRY(Mapping::copyOf(file.bytes()));
  if (mapped->isUnchanged())
    return bytes;
  const LoadedModel *same = TW_RT_TRY(findCopy());
  return same->file;
}

FailureOr<const LoadedModel *> LoadedModel::findCopy() const {
  std::scoped_lock lock(copying);
  const OpenFile &source = *mapped->file;
  FileStamp stamp = copy ? FileStamp() : source.stamp();
  if (!copy && stamp.size == mapped->original.size && stamp != rejected) {
    // A file that changed while it was read may still hold this model. The checksums decide.
    Mapping bytes;
    if (Failure failure = source.read(bytes); failure && source.stamp() == stamp)
      return failure;
    tw_load_options options{
        .device = deviceName.c_str(), .threads = threads, .verify_weights = true};
    auto [failure, loaded] = loadBytes(bytes, source.path, options);
    if (failure || loaded->checksum != checksum)
      rejected = stamp;
    else
      copy = std::move(loaded);
  }
  if (copy)
    return copy.get();
  return fail(TW_ERROR_SYSTEM,
              "{} was {} after the model was loaded from it; load it again, and replace a file "
              "that is in use by renaming a new one over it",
              source.path, stamp.size < mapped->original.size ? "truncated" : "overwritten");
}

} // namespace tw::rt
