#include "runtime/file/LoadedModel.h"

#include "runtime/core/Profile.h"
#include "runtime/cpu/Cpu.h"
#include "runtime/cpu/CpuProgram.h"
#include "runtime/gpu/GpuProgram.h"
#include "runtime/support/LargeStack.h"

#include <algorithm>

namespace tw::rt {
namespace {

/// Higher for code that suits this processor better. Nothing for code that it cannot run.
std::optional<int64_t> scoreOf(const Executable &executable) {
  std::span<const char *const> archs = hostArchs();
  auto found = std::ranges::find(archs, executable.arch);
  if (!executable.code || found == archs.end())
    return std::nullopt;
  return archs.end() - found;
}

/// The same for a GPU.
std::optional<int64_t> scoreOf(const Executable &executable, const GpuInfo &gpu) {
  if (!executable.image || executable.image->format != gpu.format)
    return std::nullopt;
  return gpu.scoreOf(executable.arch);
}

/// The executable that suits the device best, or null if it can run none. `device` is a `GpuInfo`,
/// and is left out for the CPU.
const Executable *choose(const Package &package, const auto &...device) {
  auto score = [&](const Executable &executable) { return scoreOf(executable, device...); };
  auto best = std::ranges::max_element(package.executables, {}, score);
  return score(*best) ? &*best : nullptr;
}

FailureOr<ProgramRef> loadBestOnCpu(const Package &package, std::string_view name) {
  if (const Executable *executable = choose(package))
    return loadOnCpu(*executable);
  return fail(TW_ERROR_SYSTEM,
              "{}: this processor is {}, and cannot run the model's code, which is for {}; compile "
              "it again with another --arch or --device",
              name, hostArchs().front(), package.listTargets());
}

FailureOr<ProgramRef> loadBestOnGpu(const Package &package, std::string_view name, Gpu &gpu) {
  if (const Executable *executable = choose(package, gpu.info))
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
  if (!mapped || !usesCpu || call.enqueueing || call.shapes)
    return program->run(call);
  if (mapped->isUnchanged()) {
    Failure failure = program->run(call);
    if (mapped->isUnchanged())
      return failure;
    if (call.profile)
      call.profile->launches.clear();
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
