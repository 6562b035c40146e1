// The functions of tenweld/runtime.h that describe and measure the machine.

#include "runtime/cpu/Ceilings.h"
#include "runtime/cpu/Cpu.h"
#include "runtime/cpu/Processors.h"
#include "runtime/gpu/Devices.h"
#include "runtime/support/Arguments.h"
#include "runtime/support/LargeStack.h"

#include <fmt/format.h>

#include <unistd.h>

#include <array>
#include <deque>

using namespace tw::rt;

struct tw_machine {
  /// Opens the GPUs' drivers. `cores` is how many threads the process may run at once.
  explicit tw_machine(size_t cores);
  tw_machine(const tw_machine &) = delete;
  tw_machine &operator=(const tw_machine &) = delete;

  tw_cpu_info cpu;
  std::vector<tw_gpu_info> gpus;
  std::vector<tw_missing_api> missing;

private:
  const char *keep(std::string text) { return texts.emplace_back(std::move(text)).c_str(); }

  /// A deque never moves its elements.
  std::deque<std::string> texts;
};

static int64_t cacheBytes(int which) { return std::max<int64_t>(::sysconf(which), 0); }

tw_machine::tw_machine(size_t cores) {
  cpu = {Cpu::host().level(),
         keep(Cpu::host().extensions()),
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

tw_error *tw_describe_machine(tw_machine **machine) {
  return atBoundary([&] {
    TW_RT_TRY(clearResult(machine, "machine"));
    size_t cores = 0;
    TW_RT_TRY(resolveThreads(cores));
    return withLargeStack([&] {
      *machine = new tw_machine(cores);
      return nullptr;
    });
  });
}

const tw_cpu_info *tw_machine_cpu(const tw_machine *machine) { return &machine->cpu; }
size_t tw_machine_gpu_count(const tw_machine *machine) { return machine->gpus.size(); }
const tw_gpu_info *tw_machine_gpu(const tw_machine *machine, size_t index) {
  return elementOrNull(machine->gpus, index);
}
size_t tw_machine_missing_count(const tw_machine *machine) { return machine->missing.size(); }
const tw_missing_api *tw_machine_missing(const tw_machine *machine, size_t index) {
  return elementOrNull(machine->missing, index);
}
void tw_machine_free(tw_machine *machine) { delete machine; }

tw_error *tw_measure_ceilings(size_t threads, tw_ceilings *ceilings) {
  return atBoundary([&] {
    if (!ceilings || ceilings->struct_size < sizeof(tw_ceilings))
      return fail(TW_ERROR_USAGE, "pass a tw_ceilings whose struct_size is its sizeof");
    TW_RT_TRY(resolveThreads(threads));
    return measureCeilings(threads, *ceilings);
  });
}
