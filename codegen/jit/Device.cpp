#include "codegen/jit/Device.h"

#include "codegen/Compiler.h"
#include "codegen/jit/Bridge.h"
#include "runtime/MachineCode.h"
#include "runtime/gpu/GpuProgram.h"

namespace tw::jit {

using rt::DeviceName;

Expected<Device> Device::open(StringRef name, StringRef arch, StringRef precision) {
  DeviceName parsed;
  if (Error error = deviceNamed(name).moveInto(parsed))
    return error;
  if (arch.contains(','))
    return makeError(ErrorKind::Usage,
                     "a list of architectures is for compiling ahead of time; choose one of {}",
                     arch);
  Device device{};
  if (Error error = toError(rt::findGpu(parsed, device.gpu)))
    return error;

  bool usesCpu = !device.gpu || parsed.kind == DeviceName::Auto;
  device.canonicalName = usesCpu ? rt::nameOf(parsed.kind) : device.gpu->info.device;
  if (usesCpu) {
    if (Error error = Target::named(arch).moveInto(device.cpuTarget))
      return error;
    if (Error error = device.cpuTarget.checkRunsHere())
      return error;
  }
  if (device.gpu) {
    if (Error error = targetOf(device.gpu->info, usesCpu ? "" : arch).moveInto(device.gpuTarget))
      return error;
    if (usesCpu)
      device.router = std::make_unique<rt::Router>(*device.gpu);
  }
  if (Error error = precisionNamed(precision).moveInto(device.cpuTarget.precision))
    return error;
  device.gpuTarget.precision = device.cpuTarget.precision;
  return device;
}

Expected<rt::ProgramRef> Device::compileForCpu(ModuleOp module) const {
  auto executable = compileToExecutable(module, cpuTarget);
  if (!executable)
    return executable.takeError();
  rt::ProgramRef program;
  if (Error error = toError(rt::loadOnCpu(std::move(*executable), program)))
    return error;
  return program;
}

Expected<rt::ProgramRef> Device::compileForGpu(ModuleOp module) const {
  auto executable = compileToExecutable(module, gpuTarget);
  if (!executable)
    return executable.takeError();
  rt::ProgramRef program;
  if (Error error = toError(rt::loadOnGpu(*gpu, *executable, program)))
    return error;
  if (!router)
    return program;
  // An upload is shared for as long as its original lives, and packing it for the CPU would end
  // that. A later compilation would then upload the weight again.
  auto both = std::make_shared<std::pair<rt::ProgramRef, std::vector<rt::Weight>>>(
      program, executable->weights);
  return rt::ProgramRef(both, program.get());
}

Expected<rt::ProgramRef> Device::compile(ModuleOp module) const {
  if (!router)
    return gpu ? compileForGpu(module) : compileForCpu(module);

  // The GPU goes first, since packing a weight for the CPU may drop its plain bytes.
  rt::ProgramRef onGpu;
  rt::Failure obstacle = router->checkNotRetired();
  if (!obstacle) {
    mlir::OwningOpRef<ModuleOp> copy = module.clone();
    obstacle = toFailure(compileForGpu(*copy).moveInto(onGpu));
  }
  Expected<rt::ProgramRef> onCpu = compileForCpu(module);
  if (!onCpu)
    return onCpu;
  return router->join(std::move(*onCpu), std::move(onGpu), std::move(obstacle));
}

} // namespace tw::jit
