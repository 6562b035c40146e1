// The device "auto": each call runs where it should end sooner, and on the CPU if the GPU fails.

#pragma once

#include "runtime/core/Program.h"

namespace tw::rt {

/// One for each model, whose programs it must outlive. Thread-safe.
class Router {
public:
  /// After this many failures in a row, the model leaves the GPU alone.
  static constexpr int maxFailures = 3;

  /// The peaks of one thread of this CPU, measured once in a process, in about 20 ms.
  static tw_ceilings cpuThread();

  explicit Router(Gpu &gpu, tw_ceilings cpu = cpuThread()) : gpu(gpu), cpu(cpu) {}

  /// A program that chooses between two forms of one graph. If `onGpu` is a failure, the calls that
  /// are meant for the GPU report it and run on the CPU.
  ProgramRef join(ProgramRef onCpu, FailureOr<ProgramRef> onGpu);

  /// Null while the GPU is still tried.
  Failure checkNotRetired() const;

private:
  class RoutedProgram;

  /// The workspace has the sizes of `executable`, whose launches stand for those of both devices.
  bool isWorthGpu(const Executable &executable, const Call &call) const;
  Failure attempt(const Program &onGpu, const Call &call);

  Gpu &gpu;
  const tw_ceilings cpu;
  std::atomic<int> failuresInARow = 0;
  /// `lastFailure` is written once, before `isRetired` is set.
  std::once_flag retiring;
  std::string lastFailure;
  std::atomic<bool> isRetired = false;
};

} // namespace tw::rt
