// A CUDA device, for the files that implement it.

#pragma once

#include "runtime/core/Streams.h"
#include "runtime/gpu/cuda/CudaDriver.h"

namespace tw::rt::cuda {

inline Stream streamOf(StreamHandle handle) { return static_cast<Stream>(handle); }

/// What went wrong, in words and as a number.
std::string describe(const Driver &driver, Result result);

struct PopContext {
  void operator()(const Driver *driver) const {
    Context popped = nullptr;
    driver->cuCtxPopCurrent_v2(&popped);
  }
};
/// A scope guard, which makes the thread's own context current again.
using CurrentContext = std::unique_ptr<const Driver, PopContext>;

struct CudaModule;

/// It works in the device's primary context, which it shares with the rest of the process.
class CudaGpu final : public Gpu, GpuStreams {
public:
  CudaGpu(GpuInfo info, Driver driver, Device device, int ordinal)
      : Gpu(std::move(info)), driver(std::move(driver)), device(device), ordinal(ordinal) {}

  FailureOr<std::unique_ptr<GpuQueue>> makeQueue() override;
  GpuStreams *streams() override { return this; }
  Failure finish(StreamHandle stream) override;

  /// The module with the kernel that ends a run which can fault. Its users share one.
  FailureOr<std::shared_ptr<CudaModule>> faultReporter();

  /// Makes the device's context current for as long as the result lives.
  FailureOr<CurrentContext> enter();

  /// For destructors, which have nobody to report to. `handle` may be null.
  template <typename Handle>
  void destroy(Result (*function)(Handle), Handle handle) {
    if (!handle || opener.isInherited() || driver.cuCtxPushCurrent_v2(context) != Success)
      return;
    CurrentContext current(&driver);
    function(handle);
  }

  const Driver driver;

private:
  FailureOr<std::shared_ptr<GpuModule>> loadImage(const GpuImage &image,
                                                  std::span<const Launch> launches) override;
  FailureOr<std::unique_ptr<GpuMemory>> allocateExactly(int64_t bytes) override;
  Failure refused(int status, const std::string &action) override;

  Failure checkStream(StreamHandle stream) override;
  FailureOr<bool> isOnGpu(const void *data, int64_t bytes, const char *role,
                          const char *name) override;
  Failure copy(Address to, Address from, int64_t bytes, StreamHandle stream) override;
  Failure launch(GpuQueue &queue, const std::shared_ptr<GpuModule> &module, const LaunchList &list,
                 StreamHandle stream) override;
  Failure finishAll() override;
  FailureOr<std::unique_ptr<GpuFence>> makeFence() override;

  Failure retainContext();

  const Device device;
  const int ordinal;
  std::mutex retaining, loadingReporter;
  std::weak_ptr<CudaModule> reporter;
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
