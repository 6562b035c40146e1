// Running an executable whose sizes, or whose path, depend on what it computes.

#pragma once

#include "runtime/core/Program.h"

namespace tw::rt {

/// Follows an executable's stretches for one call. A device supplies the memory and the launches.
/// The workspace must have the sizes of the first stretch.
class StretchRunner {
public:
  virtual ~StretchRunner() = default;

  /// No one tensor may have more than `memoryBytes`.
  Failure follow(const Executable &executable, const Call &call, int64_t memoryBytes);

private:
  /// The first `bytes` of a buffer, once all launches so far have ended. They are on the host, and
  /// valid until the next call.
  virtual FailureOr<const void *> fetch(BufferRef buffer, int64_t bytes) = 0;
  /// Runs the launches of `span`, or lists them to run later. Each has claims to see to first.
  virtual Failure launch(const Span &span) = 0;
  virtual void exchange(Swap swap) = 0;
  /// Called when the workspace has the outputs' memory.
  virtual Failure takeOutputs() { return nullptr; }
  /// Called before a jump back, after which sizes get new values.
  virtual Failure prepareToRepeat() { return nullptr; }

  Failure read(const Stretch &stretch, const Call &call);
};

/// Evaluates the sizes that the inputs on the host decide, up to the first loop or failure. It
/// launches nothing.
void foresee(const Executable &executable, const Call &call);

} // namespace tw::rt
