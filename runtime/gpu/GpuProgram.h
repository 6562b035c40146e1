// Running an executable's image on a GPU.

#pragma once

#include "runtime/core/GuardBytes.h"
#include "runtime/core/Program.h"

namespace tw::rt {

// NOLINTNEXTLINE(misc-multiple-inheritance): the second base only keeps it alive for a pending run.
struct GpuProgram final : Program, std::enable_shared_from_this<GpuProgram> {
  GpuProgram(Executable executable, Gpu &owner)
      : Program(std::make_shared<const Executable>(std::move(executable))), owner(owner) {}

  Gpu *gpu() const override { return &owner; }
  Failure execute(const Call &call) const override;
  Failure recover(std::vector<Executable> &executables) const override;

  Gpu &owner;
  /// Null if there are no launches.
  std::shared_ptr<GpuModule> module;
  GpuWeights weights;
  const bool hasGuardBytes = wantsGuardBytes();
};

/// Loads the image and uploads the weights. The program keeps no copy of them on the host. All the
/// programs that share a workspace must be on one GPU.
FailureOr<ProgramRef> loadOnGpu(Gpu &gpu, const Executable &executable);

} // namespace tw::rt
