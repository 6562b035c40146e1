// A caller's own CUDA memory and streams.

#include "runtime/gpu/cuda/Cuda.h"

#include <array>
#include <bit>

namespace tw::rt::cuda {

Failure CudaGpu::checkStream(StreamHandle stream) {
  CurrentContext current = TW_RT_TRY(enter());
  // A captured run could be replayed at any time, in memory that later runs use or free.
  int captureStatus = 0;
  TW_RT_TRY(check(driver.cuStreamIsCapturing(streamOf(stream), &captureStatus), "use the stream"));
  if (captureStatus != 0)
    return fail(TW_ERROR_USAGE, "the stream is being captured into a CUDA graph, which cannot "
                                "hold a run; a model replays graphs of its own");
  Context owner = nullptr;
  TW_RT_TRY(check(driver.cuStreamGetCtx(streamOf(stream), &owner), "use the stream"));
  if (owner != context)
    return fail(TW_ERROR_USAGE, "the stream is not of the primary context of {}", info.device);
  return nullptr;
}

FailureOr<bool> CudaGpu::isOnGpu(const void *data, int64_t bytes, const char *role,
                                 const char *name) {
  // All stay zero for memory that the driver has never seen, which is the host's.
  unsigned type = 0;
  unsigned isManaged = 0;
  int owner = 0;
  Address start = 0;
  size_t size = 0;
  std::array which{MemoryType, IsManaged, DeviceOrdinal, RangeStart, RangeSize};
  std::array<void *, which.size()> answers{&type, &isManaged, &owner, &start, &size};
  auto address = std::bit_cast<Address>(data);
  TW_RT_TRY(
      check(driver.cuPointerGetAttributes(which.size(), which.data(), answers.data(), address),
            "find out where {} \"{}\" lies", role, name));

  if (type != deviceMemory)
    return false;
  if (!isManaged && owner != ordinal)
    return fail(TW_ERROR_INPUT, "{} \"{}\" is on cuda:{}, but the model is on {}", role, name,
                owner, info.device);
  if (address + bytes > start + size)
    return fail(TW_ERROR_INPUT, "{} \"{}\" needs {} bytes, but its allocation ends after {}", role,
                name, bytes, start + size - address);
  return true;
}

Failure CudaGpu::copy(Address to, Address from, int64_t bytes, StreamHandle stream) {
  CurrentContext current = TW_RT_TRY(enter());
  return check(driver.cuMemcpyAsync(to, from, bytes, streamOf(stream)), "copy {} bytes", bytes);
}

Failure CudaGpu::finish(StreamHandle stream) {
  CurrentContext current = TW_RT_TRY(enter());
  return check(driver.cuStreamSynchronize(streamOf(stream)), "finish its work");
}

Failure CudaGpu::finishAll() {
  CurrentContext current = TW_RT_TRY(enter());
  return check(driver.cuCtxSynchronize(), "finish its work");
}

} // namespace tw::rt::cuda
