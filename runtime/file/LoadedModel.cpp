#include "runtime/file/LoadedModel.h"

#include "runtime/core/Profile.h"
#include "runtime/cpu/Cpu.h"
#include "runtime/cpu/MachineCode.h"
#include "runtime/gpu/GpuProgram.h"
#include "runtime/support/LargeStack.h"

#include <algorithm>

namespace tw::rt {
namespace {

/// Nothing if this processor cannot run the executable, and otherwise more for a better one.
std::optional<int64_t> merit(const Executable &executable) {
  std::span<const char *const> archs = hostArchs();
  auto found = std::ranges::find(archs, executable.arch);
  if (!executable.code || found == archs.end())
    return std::nullopt;
  return archs.end() - found;
}

/// The same for a GPU.
std::optional<int64_t> merit(const Executable &executable, const GpuInfo &gpu) {
  if (!executable.image || executable.image->format != gpu.format)
    return std::nullopt;
  return gpu.meritOf(executable.arch);
}

/// Null if none can run. `device` is nothing for the CPU.
const Executable *choose(const Package &package, const auto &...device) {
  auto meritOf = [&](const Executable &executable) { return merit(executable, device...); };
  auto best = std::ranges::max_element(package.executables, {}, meritOf);
  return meritOf(*best) ? &*best : nullptr;
}

Failure loadBestOnCpu(const Package &package, std::string_view name, ProgramRef &program) {
  if (const Executable *executable = choose(package))
    return loadOnCpu(*executable, program);
  return fail(TW_ERROR_SYSTEM,
              "{}: this processor is {}, and cannot run the model's code, which is for {}; compile "
              "it again with another --arch or --device",
              name, hostArchs().front(), package.listTargets());
}

Failure loadBestOnGpu(const Package &package, std::string_view name, Gpu &gpu,
                      ProgramRef &program) {
  if (const Executable *executable = choose(package, gpu.info))
    return loadOnGpu(gpu, *executable, program);
  return fail(TW_ERROR_SYSTEM,
              "{}: {} ({}) cannot run the model's code, which is for {}; compile it again with "
              "another --arch or --device",
              name, gpu.info.device, gpu.info.name, package.listTargets());
}

} // namespace

Failure LoadedModel::load(const Mapping &file, std::unique_ptr<MappedFile> mapped,
                          std::string_view name, const tw_load_options &options,
                          std::unique_ptr<LoadedModel> &model) {
  Failure failure = loadBytes(file, name, options, model);
  if (mapped && !mapped->isUnchanged()) {
    Mapping copy;
    failure = mapped->file->read(copy);
    return failure ? std::move(failure) : loadBytes(copy, name, options, model);
  }
  if (!failure)
    model->mapped = std::move(mapped);
  return failure;
}

Failure LoadedModel::loadBytes(const Mapping &file, std::string_view name,
                               const tw_load_options &options,
                               std::unique_ptr<LoadedModel> &model) {
  Package package;
  Verify verify = options.verify_weights ? Verify::WeightsToo : Verify::IndexAndCode;
  if (Failure failure = readPackage(file, name, verify, package))
    return failure;
  DeviceName device;
  bool isChosen = options.device && *options.device;
  if (Failure failure = DeviceName::parse(isChosen ? options.device : package.device, device))
    return failure;
  auto load = [&] { return loadPackage(file, package, name, device, options.threads, model); };
  // A GPU's driver compiles the kernels.
  return device.kind == DeviceName::Cpu ? load() : withLargeStack(load);
}

Failure LoadedModel::loadPackage(const Mapping &file, const Package &package, std::string_view name,
                                 DeviceName device, size_t threads,
                                 std::unique_ptr<LoadedModel> &model) {
  Gpu *gpu = nullptr;
  if (Failure failure = findGpu(device, gpu))
    return failure;

  bool usesCpu = !gpu || device.kind == DeviceName::Auto;
  model = std::make_unique<LoadedModel>(file, package, threads,
                                        usesCpu ? nameOf(device.kind) : gpu->info.device);
  model->usesCpu = usesCpu;
  model->checksum = reinterpret_cast<const FileHeader *>(file.start.get())->indexChecksum;
  if (!usesCpu)
    return loadBestOnGpu(package, name, *gpu, model->program);
  if (Failure failure = loadBestOnCpu(package, name, model->program); failure || !gpu)
    return failure;

  ProgramRef onGpu;
  Failure obstacle = loadBestOnGpu(package, name, *gpu, onGpu);
  model->router = std::make_unique<Router>(*gpu);
  model->program =
      model->router->join(std::move(model->program), std::move(onGpu), std::move(obstacle));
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
  const LoadedModel *same = nullptr;
  if (Failure failure = findCopy(same))
    return failure;
  return same->program->run(call);
}

Failure LoadedModel::contents(Mapping &bytes) const {
  bytes = file;
  if (!mapped)
    return nullptr;
  if (Failure failure = Mapping::copyOf(file.bytes(), bytes); failure || mapped->isUnchanged())
    return failure;
  const LoadedModel *same = nullptr;
  if (Failure failure = findCopy(same))
    return failure;
  bytes = same->file;
  return nullptr;
}

Failure LoadedModel::findCopy(const LoadedModel *&found) const {
  std::scoped_lock lock(copying);
  const OpenFile &source = *mapped->file;
  FileStamp stamp = copy ? FileStamp() : source.stamp();
  if (!copy && stamp.size == mapped->original.size && stamp != rejected) {
    Mapping bytes;
    if (Failure failure = source.read(bytes); failure && source.stamp() == stamp)
      return failure;
    tw_load_options options{
        .device = deviceName.c_str(), .threads = threads, .verify_weights = true};
    std::unique_ptr<LoadedModel> loaded;
    Failure failure = loadBytes(bytes, source.path, options, loaded);
    if (failure || loaded->checksum != checksum)
      rejected = stamp;
    else
      copy = std::move(loaded);
  }
  found = copy.get();
  if (found)
    return nullptr;
  return fail(TW_ERROR_SYSTEM,
              "{} was {} after the model was loaded from it; load it again, and replace a file "
              "that is in use by renaming a new one over it",
              source.path, stamp.size < mapped->original.size ? "truncated" : "overwritten");
}

} // namespace tw::rt
