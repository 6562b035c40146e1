#include "codegen/driver/Device.h"

#include "codegen/driver/Bridge.h"
#include "codegen/driver/Compiler.h"
#include "ir/support/Try.h"
#include "passes/target/CpuFeatures.h"
#include "runtime/cpu/Cpu.h"
#include "runtime/cpu/CpuProgram.h"
#include "runtime/gpu/GpuProgram.h"

namespace tw::jit {

/// The system may deny a process the registers of AMX, although the processor has them.
static Expected<Target> targetOnThisCpu(StringRef arch) {
  Target target = TW_TRY(Target::named(arch));
  TW_TRY(target.checkRunsHere());
  if (rt::Cpu::host().scoreOf(target.name))
    return target;
  if (!arch.empty() && arch != "native")
    return makeError(ErrorKind::Usage, "the system does not let this process run {} code", arch);
  return withFeatures(target, [&](const CpuFeature &feature) {
    return target.*feature.flag && feature.flag != &Target::hasMatrixTiles;
  });
}

Expected<Device> Device::open(StringRef name, StringRef arch, StringRef precision) {
  rt::DeviceName parsed = TW_TRY(deviceNamed(name));
  if (isArchList(arch))
    return makeError(ErrorKind::Usage,
                     "a list of architectures is for compiling ahead of time; choose one of {}",
                     fmt::join(listedArchs(arch), ","));
  Device device{};
  device.gpu = TW_TRY(toExpected(rt::findGpu(parsed)));

  bool usesCpu = !parsed.isGpu();
  device.canonicalName = parsed.str();
  if (usesCpu)
    device.cpuTarget = TW_TRY(targetOnThisCpu(arch));
  if (device.gpu) {
    device.gpuTarget = TW_TRY(targetOf(device.gpu->info, usesCpu ? "" : arch));
    if (usesCpu)
      device.router = std::make_unique<rt::Router>(*device.gpu);
  }
  device.cpuTarget.precision = TW_TRY(precisionNamed(precision));
  device.gpuTarget.precision = device.cpuTarget.precision;
  return device;
}

Expected<rt::ProgramRef> Device::compileForCpu(ModuleOp module) const {
  return toExpected(rt::loadOnCpu(TW_TRY(compileToExecutable(module, cpuTarget))));
}

Expected<rt::ProgramRef> Device::compileForGpu(ModuleOp module) const {
  rt::Executable executable = TW_TRY(compileToExecutable(module, gpuTarget));
  rt::ProgramRef program = TW_TRY(toExpected(rt::loadOnGpu(*gpu, executable)));
  if (!router)
    return program;
  // An upload is shared for as long as its original lives, and packing it for the CPU would end
  // that. A later compilation would then upload the weight again.
  auto both = std::make_shared<std::pair<rt::ProgramRef, std::vector<rt::Weight>>>(
      program, executable.weights);
  return rt::ProgramRef(both, program.get());
}

Expected<rt::ProgramRef> Device::compile(ModuleOp module) const {
  if (!router)
    return gpu ? compileForGpu(module) : compileForCpu(module);

  // The GPU goes first, since packing a weight for the CPU may drop its plain bytes.
  rt::FailureOr<rt::ProgramRef> onGpu = router->checkNotRetired();
  if (!onGpu.failure) {
    mlir::OwningOpRef<ModuleOp> copy = module.clone();
    onGpu.failure = toFailure(compileForGpu(*copy).moveInto(onGpu.value));
  }
  rt::ProgramRef onCpu = TW_TRY(compileForCpu(module));
  return router->join(std::move(onCpu), std::move(onGpu));
}

} // namespace tw::jit
