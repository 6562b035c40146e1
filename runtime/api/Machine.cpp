#include "runtime/api/Machine.h"

#include "runtime/cpu/Cpu.h"
#include "runtime/gpu/Devices.h"

#include <fmt/format.h>

#include <unistd.h>

#include <array>

namespace tw::rt {

static int64_t cacheBytes(int which) { return std::max<int64_t>(::sysconf(which), 0); }

Machine::Machine(size_t cores) {
  cpu = {hostArchs().front(),
         keep(hostFeatures()),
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
