// An executable that is ready to run, and what a call does on every device.

#pragma once

#include "runtime/Executable.h"
#include "runtime/Workspace.h"

namespace tw::rt {

class Profile;

/// Where a call ran.
struct Route {
  /// Static text.
  const char *device = nullptr;
  /// The error of a GPU that the call was meant for, if the CPU finished it.
  Failure fallback;
};

struct Call {
  Workspace &workspace;
  size_t threads;
  tw_output_allocator allocate;
  void *user;
  /// Null unless the launches are to be timed.
  Profile *profile;
  Route &route;
};

/// Thread-safe.
class Program {
public:
  explicit Program(std::shared_ptr<const Executable> executable)
      : executable(std::move(executable)) {}
  virtual ~Program() = default;

  /// Runs on the workspace's inputs, which must fit the executable's. A guard fails before the call
  /// has any effect, so the same call can be tried on another program.
  virtual Failure run(const Call &call) const = 0;

  const std::shared_ptr<const Executable> executable;
};

using ProgramRef = std::shared_ptr<const Program>;

/// Sets the workspace's `outputBytes`, from its sizes.
Failure sizeOutputs(const Executable &executable, Workspace &workspace);

/// After `sizeOutputs`, asks the caller for the outputs that this call does not have yet.
Failure obtainOutputs(const Executable &executable, const Call &call);

/// The error for a fault that was met in `launch`.
Failure failureOf(const Fault &fault, const Launch &launch);

} // namespace tw::rt
