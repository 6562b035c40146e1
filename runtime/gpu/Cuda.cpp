// Finding CUDA's devices, and their modules and memory.

#include "runtime/gpu/Cuda.h"

#include <array>

namespace tw::rt {
namespace cuda {
namespace {

/// sm_80, the oldest that the compiler has a target for.
constexpr int64_t oldestCapability = 80;

std::string describe(const Driver &driver, Result result) {
  const char *text = nullptr;
  driver.cuGetErrorString(result, &text);
  return fmt::format("{} (CUDA error {})", text ? text : "unknown error", static_cast<int>(result));
}

std::string versionText(int version) {
  return fmt::format("CUDA {}.{}", version / 1000, version % 1000 / 10);
}

class CudaMemory final : public GpuMemory {
public:
  CudaMemory(CudaGpu &gpu, Address address, int64_t bytes) : GpuMemory(address, bytes), gpu(gpu) {}
  ~CudaMemory() override { gpu.destroy(gpu.driver.cuMemFree_v2, handle); }

private:
  CudaGpu &gpu;
};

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
  if (info.problem.empty() && info.computeCapability < oldestCapability)
    info.problem = fmt::format("it is sm_{}, and CUDA needs sm_{} or later; try it through OpenCL",
                               info.computeCapability, oldestCapability);
  return std::make_unique<CudaGpu>(std::move(info), driver, device, ordinal);
}

} // namespace

Failure CudaGpu::refused(Result result, const std::string &action) {
  return failed(fmt::format("cannot {}: {}", action, describe(driver, result)), isSticky(result));
}

Failure CudaGpu::retainContext() {
  if (context)
    return nullptr;
  std::scoped_lock lock(retaining);
  Context retained = context;
  if (!retained)
    if (Failure failure =
            check(driver.cuDevicePrimaryCtxRetain(&retained, device), "make a context"))
      return failure;
  context = retained;
  return nullptr;
}

Failure CudaGpu::loadImage(const GpuImage &image, std::span<const Launch> launches,
                           std::shared_ptr<GpuModule> &module) {
  return inContext([&]() -> Failure {
    auto loaded = std::make_shared<CudaModule>(*this);
    std::array<char, 8192> log{};
    int version = 0;
    driver.cuDriverGetVersion(&version);
    // The last lets the driver compile the kernels on all cores.
    std::array options{ErrorLogBuffer, ErrorLogBufferSizeBytes, SplitCompile};
    std::array<uintptr_t, 3> values{reinterpret_cast<uintptr_t>(log.data()), log.size() - 1, 0};
    unsigned optionCount = options.size() - (version < splitCompileVersion ? 1 : 0);
    if (Failure failure =
            check(driver.cuModuleLoadDataEx(&loaded->handle, image.bytes.c_str(), optionCount,
                                            options.data(), values.data()),
                  "load the model's kernels")) {
      if (log.front() != '\0')
        failure->message += fmt::format("\n{}", log.data());
      return failure;
    }

    for (const Launch &launch : launches) {
      Function function = nullptr;
      int maxGroupSize = 0;
      Result result = driver.cuModuleGetFunction(&function, loaded->handle, launch.entry.c_str());
      if (result == Success)
        result = driver.cuFuncGetAttribute(&maxGroupSize, FunctionMaxThreadsPerBlock, function);
      if (result == Success && launch.cuda.sharedBytes > 0)
        result = driver.cuFuncSetAttribute(function, MaxDynamicSharedBytes,
                                           static_cast<int>(launch.cuda.sharedBytes));
      if (Failure failure = check(result, "load kernel \"{}\"", launch.kernel))
        return failure;
      if (launch.groupSize > maxGroupSize)
        return failed(
            fmt::format("kernel \"{}\" needs groups of {} threads, but has registers for {}",
                        launch.kernel, launch.groupSize, maxGroupSize));
      loaded->kernels.push_back(
          {function, static_cast<unsigned>(launch.groupSize), launch.kernel, launch.cuda});
    }
    module = std::move(loaded);
    return nullptr;
  });
}

Failure CudaGpu::allocateExactly(int64_t bytes, std::unique_ptr<GpuMemory> &memory) {
  return inContext([&]() -> Failure {
    Address address = 0;
    if (Failure failure = check(driver.cuMemAlloc_v2(&address, bytes), "allocate {} bytes", bytes))
      return failure;
    memory = std::make_unique<CudaMemory>(*this, address, bytes);
    return nullptr;
  });
}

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
