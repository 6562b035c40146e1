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

Failure CudaGpu::refused(int status, const std::string &action) {
  auto result = static_cast<Result>(status);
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
    TW_RT_TRY(check(driver.cuDevicePrimaryCtxRetain(&retained, device), "make a context"));
  context = retained;
  return nullptr;
}

FailureOr<CurrentContext> CudaGpu::enter() {
  TW_RT_TRY(retainContext());
  TW_RT_TRY(check(driver.cuCtxPushCurrent_v2(context), "enter the context"));
  return CurrentContext(&driver);
}

FailureOr<std::shared_ptr<GpuModule>> CudaGpu::loadImage(const GpuImage &image,
                                                         std::span<const Launch> launches) {
  CurrentContext current = TW_RT_TRY(enter());
  auto loaded = std::make_shared<CudaModule>(*this);
  std::array<char, 8192> log{};
  int version = 0;
  driver.cuDriverGetVersion(&version);
  // The last option lets the driver compile the kernels on all cores.
  std::array options{ErrorLogBuffer, ErrorLogBufferSizeBytes, SplitCompile};
  std::array<uintptr_t, 3> values{reinterpret_cast<uintptr_t>(log.data()), log.size() - 1, 0};
  unsigned optionCount = options.size() - (version < splitCompileVersion ? 1 : 0);
  if (Failure failure = check(driver.cuModuleLoadDataEx(&loaded->handle, image.bytes.c_str(),
                                                        optionCount, options.data(), values.data()),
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
    TW_RT_TRY(check(result, "load kernel \"{}\"", launch.kernel));
    if (launch.groupSize > maxGroupSize)
      return failed(
          fmt::format("kernel \"{}\" needs groups of {} threads, but has registers for {}",
                      launch.kernel, launch.groupSize, maxGroupSize));
    loaded->kernels.push_back(
        {function, static_cast<unsigned>(launch.groupSize), launch.kernel, launch.cuda});
  }
  return loaded;
}

FailureOr<std::unique_ptr<GpuMemory>> CudaGpu::allocateExactly(int64_t bytes) {
  CurrentContext current = TW_RT_TRY(enter());
  Address address = 0;
  TW_RT_TRY(check(driver.cuMemAlloc_v2(&address, bytes), "allocate {} bytes", bytes));
  return std::make_unique<CudaMemory>(*this, address, bytes);
}

} // namespace tw::rt::cuda
