#include "runtime/file/LoadedModel.h"

#include "runtime/Cpu.h"
#include "runtime/MachineCode.h"
#include "runtime/gpu/Devices.h"
#include "runtime/gpu/GpuProgram.h"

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

Failure LoadedModel::load(const Mapping &file, std::string_view name,
                          const tw_load_options &options, std::unique_ptr<LoadedModel> &model) {
  Package package;
  Verify verify = options.verify_weights ? Verify::WeightsToo : Verify::IndexAndCode;
  if (Failure failure = readPackage(file, name, verify, package))
    return failure;
  DeviceName device;
  bool isChosen = options.device && *options.device;
  if (Failure failure = DeviceName::parse(isChosen ? options.device : package.device, device))
    return failure;
  Gpu *gpu = nullptr;
  if (Failure failure = findGpu(device, gpu))
    return failure;

  bool usesCpu = !gpu || device.kind == DeviceName::Auto;
  model = std::make_unique<LoadedModel>(file, package, options.threads,
                                        usesCpu ? nameOf(device.kind) : gpu->info.device);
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

} // namespace tw::rt
