#include "codegen/driver/Targets.h"

#include "codegen/driver/Bridge.h"
#include "ir/support/Suggestion.h"
#include "ir/support/Try.h"

namespace tw::jit {

using rt::DeviceName;

/// Code for sm_80 runs on every GPU. Later architectures are named only for what they add.
static StringRef bestArchFor(const rt::GpuInfo &gpu) {
  constexpr int64_t hopper = 90;
  if (gpu.computeCapability < hopper)
    return "";
  return gpu.computeCapability == hopper ? "sm_90a" : "sm_90";
}

Expected<DeviceName> deviceNamed(StringRef name) {
  auto [failure, parsed] = DeviceName::parse(name);
  if (!failure)
    return parsed;
  SmallVector<StringRef> kinds;
  for (auto kind : {DeviceName::Cpu, DeviceName::Cuda, DeviceName::OpenCl, DeviceName::Auto})
    kinds.push_back(rt::nameOf(kind));
  StringRef kind = name.split(':').first;
  return makeError(ErrorKind::Usage, "{}{}", failure->message,
                   llvm::is_contained(kinds, kind) ? "" : suggestionFor(kind, kinds));
}

SmallVector<StringRef> listedArchs(StringRef archs) {
  SmallVector<StringRef> typed;
  archs.split(typed, ',', /*MaxSplit=*/-1, /*KeepEmpty=*/false);
  SmallVector<StringRef> names;
  for (StringRef name : typed) {
    if (name.trim() == "x86-64-all")
      names.append({"x86-64-v2", "x86-64-v3", "x86-64-v3+vnni", "x86-64-v4", "x86-64-v4+vnni",
                    "x86-64-v4+vnni+bf16", "x86-64-v4+vnni+bf16+amx"});
    else
      names.push_back(name.trim());
  }
  return names;
}

bool isArchList(StringRef archs) { return archs.contains(',') || listedArchs(archs).size() > 1; }

Expected<Target> targetOf(const rt::GpuInfo &gpu, StringRef arch) {
  GpuTarget limits{.language = static_cast<GpuTarget::Language>(gpu.format),
                   .maxGroupSize = gpu.maxGroupSize,
                   .sharedBytes = gpu.sharedBytes,
                   .parameterBytes = gpu.parameterBytes,
                   .hasF64 = gpu.hasF64,
                   .multiprocessors = gpu.computeUnits};
  Expected<Target> target =
      Target::forGpu(limits, arch.empty() || arch == "native" ? bestArchFor(gpu) : arch);
  if (target && !gpu.scoreOf(target->name))
    return makeError(ErrorKind::Usage, "{} is sm_{}, so it cannot run {} code", gpu.device,
                     gpu.computeCapability, target->name);
  return target;
}

Expected<Target> offlineTarget(std::optional<GpuTarget::Language> language, StringRef arch) {
  if (!language)
    return Target::named(arch);
  GpuTarget gpu{.language = *language};
  if (gpu.language != GpuTarget::Ptx) {
    // What any desktop GPU has.
    gpu.maxGroupSize = 256;
    gpu.sharedBytes = int64_t{32} * 1024;
    gpu.parameterBytes = 1024;
  }
  return Target::forGpu(gpu, arch);
}

} // namespace tw::jit
