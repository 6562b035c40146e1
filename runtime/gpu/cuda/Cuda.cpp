// A CUDA device's context, modules and memory.

#include "runtime/gpu/cuda/Cuda.h"

#include <array>

namespace tw::rt::cuda {
namespace {

class CudaMemory final : public GpuMemory {
public:
  CudaMemory(CudaGpu &gpu, Address address, int64_t bytes) : GpuMemory(address, bytes), gpu(gpu) {}
  ~CudaMemory() override { gpu.destroy(gpu.driver.cuMemFree_v2, handle); }

private:
  CudaGpu &gpu;
};

} // namespace

std::string describe(const Driver &driver, Result result) {
  const char *text = nullptr;
  driver.cuGetErrorString(result, &text);
  return fmt::format("{} (CUDA error {})", text ? text : "unknown error", static_cast<int>(result));
}

Failure CudaGpu::refused(Result result, const std::string &action) {
  return failed(fmt::format("cannot {}: {}", action, describe(driver, result)), isSticky(result));
}

Failure CudaGpu::retainContext() {
  if (opener.isInherited())
    return checkUsable();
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

} // namespace tw::rt::cuda
