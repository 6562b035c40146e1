#include "runtime/Machine.h"

#include "runtime/gpu/Devices.h"

#include <fmt/format.h>

#include <unistd.h>

#include <array>

namespace tw::rt {

static const char *highestLevel() {
  if (__builtin_cpu_supports("x86-64-v4"))
    return "x86-64-v4";
  if (__builtin_cpu_supports("x86-64-v3"))
    return "x86-64-v3";
  return __builtin_cpu_supports("x86-64-v2") ? "x86-64-v2" : "x86-64";
}

static std::string vectorFeatures() {
  std::vector<const char *> present;
  // The built-in function takes only a literal.
#define TW_NOTE(feature) __builtin_cpu_supports(feature) ? present.push_back(feature) : void()
  TW_NOTE("sse4.2");
  TW_NOTE("avx");
  TW_NOTE("avx2");
  TW_NOTE("fma");
  TW_NOTE("avx512f");
  TW_NOTE("avx512bw");
  TW_NOTE("avx512cd");
  TW_NOTE("avx512dq");
  TW_NOTE("avx512vl");
#undef TW_NOTE
  return fmt::to_string(fmt::join(present, " "));
}

static int64_t cacheBytes(int which) { return std::max<int64_t>(::sysconf(which), 0); }

Machine::Machine(size_t cores) {
  cpu = {highestLevel(),
         keep(vectorFeatures()),
         cacheBytes(_SC_LEVEL1_DCACHE_SIZE),
         cacheBytes(_SC_LEVEL2_CACHE_SIZE),
         cacheBytes(_SC_LEVEL3_CACHE_SIZE),
         cores};
  for (DeviceName::Kind kind : {DeviceName::Cuda, DeviceName::OpenCl}) {
    const GpuApi &api = apiOf(kind);
    if (api.gpus.empty())
      missing.push_back({nameOf(kind), api.reason.c_str(), api.fix.c_str()});
    for (const std::unique_ptr<Gpu> &gpu : api.gpus) {
      const GpuInfo &info = gpu->info;
      const char *problem = nullptr;
      if (Failure failure = gpu->checkUsable())
        problem = keep(info.problem.empty() ? failure->message : info.problem);
      gpus.push_back({.device = info.device.c_str(),
                      .name = info.name.c_str(),
                      .driver = info.driver.c_str(),
                      .language = std::array{"ptx", "spirv", "opencl-c"}[info.format],
                      .arch = kind == DeviceName::Cuda
                                  ? keep(fmt::format("sm_{}", info.computeCapability))
                                  : "",
                      .problem = problem,
                      .compute_units = info.computeUnits,
                      .memory_bytes = info.memoryBytes,
                      .max_allocation_bytes = info.maxAllocationBytes,
                      .max_group_size = info.maxGroupSize,
                      .shared_bytes = info.sharedBytes,
                      .has_f64 = info.hasF64});
    }
  }
}

} // namespace tw::rt
