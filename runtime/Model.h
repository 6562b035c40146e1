// What a `tw_model` is.

#pragma once

#include "runtime/Program.h"
#include "runtime/Signature.h"

struct tw_model {};

namespace tw::rt {

/// A signature, and a way to find a program for inputs that fit it. Thread-safe.
class Model : public tw_model {
public:
  /// `threads` is at least 1.
  Model(Signature signature, size_t threads, std::string deviceName)
      : signature(std::move(signature)), threads(threads), deviceName(std::move(deviceName)) {}
  virtual ~Model() = default;

  Failure run(std::span<const tw_tensor> inputs, tw_output_allocator allocate, void *user,
              Profile *profile);

  const Signature signature;
  const size_t threads;
  const std::string deviceName;

private:
  /// The workspace's inputs fit the signature, and are in its order.
  virtual Failure dispatch(const Call &call) = 0;

  WorkspacePool workspaces;
};

/// Of the calling thread's last successful run.
const Route &lastRoute();

/// A model that is one program, so a failed guard is an error.
class PlainModel final : public Model {
public:
  PlainModel(ProgramRef program, size_t threads, std::string deviceName);

private:
  Failure dispatch(const Call &call) override { return program->run(call); }

  ProgramRef program;
};

} // namespace tw::rt
