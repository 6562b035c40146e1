// Finding CUDA's devices, and what they can do.

#include "runtime/gpu/cuda/Cuda.h"

#include <array>

namespace tw::rt {
namespace cuda {
namespace {

/// sm_80, the oldest that the compiler has a target for.
constexpr int64_t oldestCapability = 80;
/// What every driver lets a kernel's parameters take.
constexpr int64_t parameterBytes = 4096;

std::string versionText(int version) {
  return fmt::format("CUDA {}.{}", version / 1000, version % 1000 / 10);
}

std::unique_ptr<Gpu> describeGpu(const Driver &driver, int version, int ordinal) {
  GpuInfo info{.device = fmt::format("cuda:{}", ordinal), .driver = versionText(version)};
  auto note = [&](Result result) {
    if (result != Success && info.problem.empty())
      info.problem = describe(driver, result);
  };
  Device device = 0;
  note(driver.cuDeviceGet(&device, ordinal));
  auto attribute = [&](DeviceAttribute which) -> int64_t {
    int value = 0;
    note(driver.cuDeviceGetAttribute(&value, which, device));
    return value;
  };

  std::array<char, 256> name{};
  note(driver.cuDeviceGetName(name.data(), name.size() - 1, device));
  info.name = name.data();
  size_t bytes = 0;
  note(driver.cuDeviceTotalMem_v2(&bytes, device));
  info.memoryBytes = info.maxAllocationBytes = static_cast<int64_t>(bytes);
  info.computeCapability =
      10 * attribute(ComputeCapabilityMajor) + attribute(ComputeCapabilityMinor);
  info.computeUnits = attribute(MultiprocessorCount);
  // From NVIDIA's table of arithmetic throughput: f32 results in each cycle of a multiprocessor.
  int64_t lanes = info.computeCapability <= 80 ? 64 : 128;
  info.flopsPerSecond =
      2e3 * static_cast<double>(attribute(ClockKilohertz) * info.computeUnits * lanes);
  // The bus moves data on both edges of its clock.
  info.bytesPerSecond =
      2e3 * static_cast<double>(attribute(MemoryClockKilohertz) * attribute(MemoryBusBits)) / 8;
  info.maxGroups = attribute(MaxGridDimX);
  info.maxGroupSize = attribute(MaxThreadsPerBlock);
  info.sharedBytes = attribute(MaxSharedMemoryPerBlock);
  info.parameterBytes = parameterBytes;
  if (info.problem.empty() && info.computeCapability < oldestCapability)
    info.problem = fmt::format("it is sm_{}, and CUDA needs sm_{} or later; try it through OpenCL",
                               info.computeCapability, oldestCapability);
  return std::make_unique<CudaGpu>(std::move(info), driver, device, ordinal);
}

} // namespace
} // namespace cuda

GpuApi discoverCuda(const char *library) {
  using namespace cuda;
  const char *install = "install NVIDIA's driver, version 525 or later; in a container, also pass "
                        "the GPU in (docker run --gpus all)";
  const char *update = "update NVIDIA's driver to version 525 or later";
  Library opened(library);
  if (!opened.error.empty())
    return {.reason = "no driver: " + opened.error, .fix = install};

  const Driver driver{opened};
  int version = 0;
  if (driver.cuDriverGetVersion && driver.cuDriverGetVersion(&version) == StubLibrary)
    return {.reason = fmt::format("no driver: {} is the CUDA toolkit's stub", library),
            .fix = "take the toolkit's stubs folder out of LD_LIBRARY_PATH"};
  if (version < oldestVersion)
    return {.reason = fmt::format("driver too old: it has {}, and Tenweld needs {}",
                                  versionText(version), versionText(oldestVersion)),
            .fix = update};
  if (!driver.library.error.empty())
    return {.reason = "driver too old: " + driver.library.error, .fix = update};

  int count = 0;
  Result result = driver.cuInit(0);
  if (result == Success)
    result = driver.cuDeviceGetCount(&count);
  if (result != Success && result != NoDevice)
    return {.reason = "driver failed: " + describe(driver, result),
            .fix = result == SystemDriverMismatch
                       ? "reboot, so that the kernel's module and the library have one version"
                       : "check that nvidia-smi works"};
  if (count == 0)
    return {.reason = "no device: the driver sees no GPU",
            .fix = "check that nvidia-smi lists one, and that CUDA_VISIBLE_DEVICES allows it"};

  GpuApi api;
  for (int ordinal = 0; ordinal < count; ++ordinal)
    api.gpus.push_back(describeGpu(driver, version, ordinal));
  return api;
}

} // namespace tw::rt
