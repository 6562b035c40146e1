// A caller's own CUDA memory and streams.

#include "runtime/gpu/cuda/Cuda.h"

#include <array>
#include <bit>

namespace tw::rt::cuda {
namespace {

class CudaFence final : public GpuFence {
public:
  CudaFence(CudaGpu &gpu, Event event) : gpu(gpu), driver(gpu.driver), event(event) {}
  ~CudaFence() override {
    gpu.destroy(driver.cuEventDestroy_v2, event);
    gpu.destroy(driver.cuMemFreeHost, mailbox);
  }

  Failure record(StreamHandle stream, const GpuMemory *fault) override {
    hasMail = fault != nullptr;
    return gpu.inContext([&] {
      Result result = fault ? collect(*fault, streamOf(stream)) : Success;
      return gpu.check(result == Success ? driver.cuEventRecord(event, streamOf(stream)) : result,
                       "mark the end of a run");
    });
  }

  bool isPassed() const override {
    Result result = Success;
    gpu.inContext([&] {
      result = driver.cuEventQuery(event);
      return nullptr;
    });
    return result != NotReady;
  }

  Failure wait() const override {
    return gpu.inContext(
        [&] { return gpu.check(driver.cuEventSynchronize(event), "finish its work"); });
  }

  Failure precede(StreamHandle stream) const override {
    return gpu.inContext([&] {
      return gpu.check(driver.cuStreamWaitEvent(streamOf(stream), event, 0),
                       "make a stream wait for a run");
    });
  }

  Fault fault() const override { return hasMail ? *static_cast<Fault *>(mailbox) : Fault(); }

private:
  Result collect(const GpuMemory &fault, Stream stream) {
    if (!mailbox)
      if (Result result = driver.cuMemAllocHost_v2(&mailbox, sizeof(Fault)))
        return result;
    if (Result result = driver.cuMemcpyDtoHAsync_v2(mailbox, fault.handle, sizeof(Fault), stream))
      return result;
    return driver.cuMemsetD8Async(fault.handle, 0, sizeof(Fault), stream);
  }

  CudaGpu &gpu;
  const Driver &driver;
  Event event;
  /// Page-locked, since a copy into other memory would make the host wait.
  void *mailbox = nullptr;
  bool hasMail = false;
};

} // namespace

Failure CudaGpu::checkStream(StreamHandle stream) {
  return inContext([&]() -> Failure {
    // A captured run could be replayed at any time, in memory that later runs use or free.
    int captureStatus = 0;
    if (Failure failure =
            check(driver.cuStreamIsCapturing(streamOf(stream), &captureStatus), "use the stream"))
      return failure;
    if (captureStatus != 0)
      return fail(TW_ERROR_USAGE, "the stream is being captured into a CUDA graph, which cannot "
                                  "hold a run; a model replays graphs of its own");
    Context owner = nullptr;
    if (Failure failure = check(driver.cuStreamGetCtx(streamOf(stream), &owner), "use the stream"))
      return failure;
    if (owner != context)
      return fail(TW_ERROR_USAGE, "the stream is not of the primary context of {}", info.device);
    return nullptr;
  });
}

Failure CudaGpu::locate(const void *data, int64_t bytes, const char *role, const char *name,
                        bool &isOnGpu) {
  // All stay zero for memory that the driver has never seen, which is the host's.
  unsigned type = 0;
  unsigned isManaged = 0;
  int owner = 0;
  Address start = 0;
  size_t size = 0;
  std::array which{MemoryType, IsManaged, DeviceOrdinal, RangeStart, RangeSize};
  std::array<void *, which.size()> answers{&type, &isManaged, &owner, &start, &size};
  auto address = std::bit_cast<Address>(data);
  if (Failure failure =
          check(driver.cuPointerGetAttributes(which.size(), which.data(), answers.data(), address),
                "find out where {} \"{}\" lies", role, name))
    return failure;

  isOnGpu = type == deviceMemory;
  if (isOnGpu && !isManaged && owner != ordinal)
    return fail(TW_ERROR_INPUT, "{} \"{}\" is on cuda:{}, but the model is on {}", role, name,
                owner, info.device);
  if (isOnGpu && address + bytes > start + size)
    return fail(TW_ERROR_INPUT, "{} \"{}\" needs {} bytes, but its allocation ends after {}", role,
                name, bytes, start + size - address);
  return nullptr;
}

Failure CudaGpu::copy(Address to, Address from, int64_t bytes, StreamHandle stream) {
  return inContext([&] {
    return check(driver.cuMemcpyAsync(to, from, bytes, streamOf(stream)), "copy {} bytes", bytes);
  });
}

Failure CudaGpu::finish(StreamHandle stream) {
  return inContext(
      [&] { return check(driver.cuStreamSynchronize(streamOf(stream)), "finish its work"); });
}

Failure CudaGpu::makeFence(std::unique_ptr<GpuFence> &fence) {
  return inContext([&]() -> Failure {
    Event event = nullptr;
    if (Failure failure = check(driver.cuEventCreate(&event, eventWithoutTime), "make an event"))
      return failure;
    fence = std::make_unique<CudaFence>(*this, event);
    return nullptr;
  });
}

} // namespace tw::rt::cuda
