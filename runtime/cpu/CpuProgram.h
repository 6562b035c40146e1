// Running an executable's machine code on the pool of threads.

#pragma once

#include "runtime/core/GuardBytes.h"
#include "runtime/core/Program.h"

namespace tw::rt {

class CpuProgram final : public Program {
public:
  using Program::Program;

private:
  Failure execute(const Call &call) const override;

  const bool hasGuardBytes = wantsGuardBytes();
};

/// Copies the code into executable memory. The caller has checked that this processor runs it.
FailureOr<ProgramRef> loadOnCpu(Executable executable);

} // namespace tw::rt
