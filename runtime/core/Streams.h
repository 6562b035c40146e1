// What a device offers callers that have memory and streams of their own on it.

#pragma once

#include "runtime/core/Gpu.h"

namespace tw::rt {

/// The API's own handle. Null is a stream too.
using StreamHandle = void *;

/// A point in a stream. Threads may share it, except while one calls `record`.
class GpuFence {
public:
  virtual ~GpuFence() = default;

  /// Moves the fence to the end of `stream`. Just before that point, the `Fault` in `fault` is
  /// copied to the fence and cleared. `fault` may be null.
  virtual Failure record(StreamHandle stream, const GpuMemory *fault) = 0;
  /// Also true if the device has failed, and so will never get there.
  virtual bool isPassed() const = 0;
  virtual Failure wait() const = 0;
  /// Makes the later work in `stream` wait for the fence.
  virtual Failure precede(StreamHandle stream) const = 0;
  /// Valid after `wait`.
  virtual Fault fault() const = 0;
};

/// Thread-safe. A `GpuMemory`'s handle is an address, in one space with the host's.
class GpuStreams {
public:
  /// Refuses a stream that this device's work cannot be put into.
  virtual Failure checkStream(StreamHandle stream) = 0;
  /// True if a tensor, which must not be empty, lies on this device, and false if on the host.
  /// Fails if it lies elsewhere or overruns its allocation. `role` and `name` are for the message.
  virtual FailureOr<bool> isOnGpu(const void *data, int64_t bytes, const char *role,
                                  const char *name) = 0;

  /// Either address may be in the host's memory.
  virtual Failure copy(uint64_t to, uint64_t from, int64_t bytes, StreamHandle stream) = 0;
  /// `GpuQueue::launch`, with `stream` in the place of the queue's own.
  virtual Failure launch(GpuQueue &queue, const std::shared_ptr<GpuModule> &module,
                         const LaunchList &list, StreamHandle stream) = 0;
  virtual Failure finish(StreamHandle stream) = 0;
  /// Waits for every stream of the device.
  virtual Failure finishAll() = 0;
  virtual FailureOr<std::unique_ptr<GpuFence>> makeFence() = 0;

protected:
  ~GpuStreams() = default;
};

} // namespace tw::rt
