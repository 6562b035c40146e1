// A CUDA device, for the files that implement it.

#pragma once

#include "runtime/core/Streams.h"
#include "runtime/gpu/cuda/CudaDriver.h"

namespace tw::rt::cuda {

inline Stream streamOf(StreamHandle handle) { return static_cast<Stream>(handle); }

/// What went wrong, in words and as a number.
std::string describe(const Driver &driver, Result result);

/// It works in the device's primary context, which it shares with the rest of the process.
class CudaGpu final : public Gpu, GpuStreams {
public:
  CudaGpu(GpuInfo info, Driver driver, Device device, int ordinal)
      : Gpu(std::move(info)), driver(std::move(driver)), device(device), ordinal(ordinal) {}

  Failure makeQueue(std::unique_ptr<GpuQueue> &queue) override;
  GpuStreams *streams() override { return this; }

  /// Null for success. `action` completes "cannot ...".
  template <typename... Args>
  Failure check(Result result, fmt::format_string<const Args &...> action, const Args &...args) {
    return result == Success
               ? nullptr
               : refused(result, fmt::vformat(action, fmt::make_format_args(args...)));
  }

  /// Runs `body`, which gives a `Failure`, in the context. Then the thread's own is current again.
  template <typename Body>
  Failure inContext(const Body &body) {
    if (Failure failure = retainContext())
      return failure;
    Current current(*this);
    if (Failure failure = check(current.result, "enter the context"))
      return failure;
    return body();
  }

  /// For destructors, which have nobody to report to. `handle` may be null.
  template <typename Handle>
  void destroy(Result (*function)(Handle), Handle handle) {
    if (!handle || opener.isInherited())
      return;
    if (Current current(*this); current.result == Success)
      function(handle);
  }

  const Driver driver;

private:
  struct Current {
    explicit Current(const CudaGpu &gpu)
        : driver(gpu.driver), result(driver.cuCtxPushCurrent_v2(gpu.context)) {}
    Current(const Current &) = delete;
    Current &operator=(const Current &) = delete;
    ~Current() {
      Context popped = nullptr;
      if (result == Success)
        driver.cuCtxPopCurrent_v2(&popped);
    }

    const Driver &driver;
    const Result result;
  };

  Failure loadImage(const GpuImage &image, std::span<const Launch> launches,
                    std::shared_ptr<GpuModule> &module) override;
  Failure allocateExactly(int64_t bytes, std::unique_ptr<GpuMemory> &memory) override;

  Failure checkStream(StreamHandle stream) override;
  Failure locate(const void *data, int64_t bytes, const char *role, const char *name,
                 bool &isOnGpu) override;
  Failure copy(Address to, Address from, int64_t bytes, StreamHandle stream) override;
  Failure launch(GpuQueue &queue, const std::shared_ptr<GpuModule> &module, const LaunchList &list,
                 StreamHandle stream) override;
  Failure finish(StreamHandle stream) override;
  Failure makeFence(std::unique_ptr<GpuFence> &fence) override;

  Failure retainContext();
  Failure refused(Result result, const std::string &action);

  const Device device;
  const int ordinal;
  std::mutex retaining;
  /// Made on first use, since that takes a fraction of a second, and never released.
  std::atomic<Context> context = nullptr;
};

struct CudaModule final : GpuModule {
  struct Kernel {
    Function function;
    unsigned groupSize;
    std::string name;
    CudaLaunch needs;
  };

  explicit CudaModule(CudaGpu &gpu) : gpu(gpu) {}
  ~CudaModule() override { gpu.destroy(gpu.driver.cuModuleUnload, handle); }

  CudaGpu &gpu;
  Module handle = nullptr;
  /// For each launch.
  std::vector<Kernel> kernels;
};

/// `buffer` is where the map's buffer starts, and `sizes` are the call's.
Result encodeTensorMap(const Driver &driver, const TensorMap &map, Address buffer,
                       std::span<const int64_t> sizes, EncodedMap &encoded);

} // namespace tw::rt::cuda
