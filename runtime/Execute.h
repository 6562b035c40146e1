// One call of one executable.

#pragma once

#include "runtime/Executable.h"
#include "runtime/Workspace.h"

namespace tw::rt {

class Profile;

struct Call {
  Workspace &workspace;
  size_t threads;
  tw_output_allocator allocate;
  void *user;
  /// Null unless the launches are to be timed.
  Profile *profile;
};

/// Runs `executable` on the workspace's inputs, which must fit its own. A guard fails before the
/// call has any effect, so the same call can be tried on another executable.
Failure execute(const Executable &executable, const Call &call);

} // namespace tw::rt
