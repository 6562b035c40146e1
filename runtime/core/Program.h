// An executable that is ready to run, and what a call does on every device.

#pragma once

#include "runtime/core/Draws.h"
#include "runtime/core/Executable.h"
#include "runtime/core/Workspace.h"

namespace tw::rt {

class Profile;
class Shapes;
class State;

/// Where a call ran.
struct Route {
  /// The device's name, which lasts as long as the process.
  const char *device = nullptr;
  /// The GPU's error, if the call was meant for a GPU and the CPU ran it instead.
  Failure fallback;
};

/// A call that goes into the caller's stream, with memory that may lie on the GPU.
struct Enqueueing {
  GpuStreams &streams;
  StreamHandle stream;
  /// Set on success.
  tw_pending *&pending;
};

/// What the caller wants, besides the inputs.
struct Request {
  tw_output_allocator allocate = nullptr;
  void *user = nullptr;
  /// Null unless the launches are to be timed.
  Profile *profile = nullptr;
  /// Null unless the outputs are only to be described.
  Shapes *shapes = nullptr;
  /// Null if the call returns when the outputs are written.
  const Enqueueing *enqueueing = nullptr;
  /// Null unless a state holds some of the inputs and outputs.
  State *state = nullptr;
};

struct Call : Request {
  /// The workspace's inputs, with null for the data that the host cannot read.
  std::span<const tw_tensor *const> hostInputs() const {
    return enqueueing ? workspace.hostInputs : workspace.inputs;
  }

  Workspace &workspace;
  size_t threads;
  Route &route;
  Draws &draws;
};

/// Thread-safe.
class Program {
public:
  explicit Program(std::shared_ptr<const Executable> executable)
      : executable(std::move(executable)) {}
  virtual ~Program() = default;

  /// Runs on the workspace's inputs, which must fit the executable's. A guard fails before the call
  /// has its outputs, so the same call can be tried on another program.
  Failure run(const Call &call) const;

  /// The GPU that it can run on, if any.
  virtual Gpu *gpu() const { return nullptr; }

  /// Appends the executables that it was made from, with their weights on the host.
  virtual Failure recover(std::vector<Executable> &executables) const {
    executables.push_back(*executable);
    return nullptr;
  }

  const std::shared_ptr<const Executable> executable;

private:
  /// The program that runs the calls of a state, which stays on one device.
  virtual const Program &forStates() const { return *this; }
  /// The workspace has the sizes of the first span, whose guards hold. Without stretches, the
  /// outputs are sized too. With them, a call for the shapes ends once it has sized the outputs.
  virtual Failure execute(const Call &call) const = 0;
};

using ProgramRef = std::shared_ptr<const Program>;

/// Sets the workspace's `outputSpecs` and `outputBytes`.
Failure sizeOutputs(const Executable &executable, std::span<const TensorSpec> specs,
                    Workspace &workspace);
/// Asks the caller for the outputs that this call does not have yet.
Failure obtainOutputs(const Executable &executable, const Call &call);

/// The error for a fault that was met in `launch`.
Failure failureOf(const Fault &fault, const Launch &launch);
/// The same for a fault whose `site` counts through all of the executable's launches.
Failure failureOnGpu(Fault fault, const Executable &executable);

} // namespace tw::rt
