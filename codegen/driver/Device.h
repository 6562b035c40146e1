// The device that a JIT model runs on.

#pragma once

#include "codegen/driver/Targets.h"
#include "runtime/gpu/Router.h"

namespace tw::jit {

/// The CPU, a GPU, or both with a router between them.
class Device {
public:
  /// The names are those of `tw_compile_options`. Fails if the device cannot run code for `arch`.
  static Expected<Device> open(StringRef name, StringRef arch, StringRef precision);

  /// "cuda:0"
  const std::string &name() const { return canonicalName; }

  /// Null for the CPU alone.
  rt::Gpu *usedGpu() const { return gpu; }

  /// The GPU's, if it uses one.
  const Target &target() const { return gpu ? gpuTarget : cpuTarget; }

  /// Rewrites `module`. The device must outlive the program.
  Expected<rt::ProgramRef> compile(ModuleOp module) const;

private:
  Expected<rt::ProgramRef> compileForCpu(ModuleOp module) const;
  Expected<rt::ProgramRef> compileForGpu(ModuleOp module) const;

  std::string canonicalName;
  rt::Gpu *gpu = nullptr;
  /// Null unless both are used.
  std::unique_ptr<rt::Router> router;
  Target cpuTarget, gpuTarget;
};

} // namespace tw::jit
