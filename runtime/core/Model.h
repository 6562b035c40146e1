// What a `tw_model` is.

#pragma once

#include "runtime/core/GpuMemoryPool.h"
#include "runtime/core/Program.h"
#include "runtime/core/Signature.h"

struct tw_model {};

namespace tw::rt {

/// A signature, and a way to find a program for inputs that fit it. Thread-safe.
class Model : public tw_model {
public:
  /// `threads` is at least 1.
  Model(Signature signature, size_t threads, std::string deviceName)
      : signature(std::move(signature)), threads(threads), deviceName(std::move(deviceName)) {}
  virtual ~Model() = default;

  Failure run(std::span<const tw_tensor> inputs, const Request &request);

  /// The GPU that it can run on, if any.
  virtual Gpu *gpu() const = 0;

  const Signature signature;
  const size_t threads;
  const std::string deviceName;
  /// Never null. A model that stands in for another shares that one's.
  std::shared_ptr<Seed> seed = std::make_shared<Seed>();
  /// For `tw_model_allocate`. Never null.
  const std::shared_ptr<GpuMemoryPool> gpuMemory = std::make_shared<GpuMemoryPool>();

private:
  /// The workspace's inputs fit the signature, and are in its order.
  virtual Failure dispatch(const Call &call) = 0;
  /// For a call that does not fit the signature. `mismatch` says how.
  virtual Failure runUnmatched(std::span<const tw_tensor> /*inputs*/, const Request & /*request*/,
                               Failure mismatch) {
    return mismatch;
  }

  WorkspacePool workspaces;
};

/// Where the calling thread's last successful call ran.
const Route &lastRoute();

} // namespace tw::rt
