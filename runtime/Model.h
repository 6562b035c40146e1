// What a `tw_model` is.

#pragma once

#include "runtime/Execute.h"
#include "runtime/Signature.h"

struct tw_model {};

namespace tw::rt {

/// A signature, and a way to find an executable for inputs that fit it. Thread-safe.
class Model : public tw_model {
public:
  /// `threads` is at least 1.
  Model(Signature signature, size_t threads) : signature(std::move(signature)), threads(threads) {}
  virtual ~Model() = default;

  Failure run(std::span<const tw_tensor> inputs, tw_output_allocator allocate, void *user,
              Profile *profile);

  const Signature signature;
  const size_t threads;

private:
  /// The workspace's inputs fit the signature, and are in its order.
  virtual Failure dispatch(const Call &call) = 0;

  WorkspacePool workspaces;
};

/// A model that is one executable, so a failed guard is an error.
class PlainModel final : public Model {
public:
  PlainModel(std::shared_ptr<const Executable> executable, size_t threads);

private:
  Failure dispatch(const Call &call) override { return execute(*executable, call); }

  std::shared_ptr<const Executable> executable;
};

} // namespace tw::rt
