#include "codegen/jit/Targets.h"

#include "codegen/jit/Bridge.h"

namespace tw::jit {

using rt::DeviceName;

static GpuTarget::Language languageOf(rt::GpuImage::Format format) {
  if (format == rt::GpuImage::Ptx)
    return GpuTarget::Ptx;
  return format == rt::GpuImage::SpirV ? GpuTarget::SpirV : GpuTarget::OpenClC;
}

Expected<Target> targetOf(const rt::GpuInfo &gpu, StringRef arch) {
  GpuTarget limits{.language = languageOf(gpu.format),
                   .maxGroupSize = gpu.maxGroupSize,
                   .sharedBytes = gpu.sharedBytes,
                   .hasF64 = gpu.hasF64};
  Expected<Target> target = Target::forGpu(limits, arch);
  int64_t capability = 0;
  if (target && arch.consume_front("sm_") && !arch.getAsInteger(10, capability) &&
      capability > gpu.computeCapability)
    return makeError(ErrorKind::Usage, "{} is sm_{}, so it cannot run sm_{} code", gpu.device,
                     gpu.computeCapability, capability);
  return target;
}

Expected<Target> offlineTarget(StringRef device, StringRef arch,
                               std::optional<GpuTarget::Language> language) {
  DeviceName name;
  if (Error error = toError(DeviceName::parse(device, name)))
    return error;
  bool isCuda = name.kind == DeviceName::Cuda;
  bool isGpu = isCuda || name.kind == DeviceName::OpenCl;
  if (!language && !isGpu)
    return Target::named(arch);
  GpuTarget gpu{.language = language.value_or(isCuda ? GpuTarget::Ptx : GpuTarget::OpenClC)};
  if (isGpu && isCuda != (gpu.language == GpuTarget::Ptx))
    return makeError(ErrorKind::Usage, "device \"{}\" takes {}", device,
                     isCuda ? "only PTX" : "SPIR-V or OpenCL C, not PTX");
  if (gpu.language != GpuTarget::Ptx) {
    // What any desktop GPU has.
    gpu.maxGroupSize = 256;
    gpu.sharedBytes = int64_t{32} * 1024;
  }
  return Target::forGpu(gpu, arch);
}

} // namespace tw::jit
