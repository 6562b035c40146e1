#include "runtime/gpu/Router.h"

#include "runtime/Signature.h"
#include "runtime/Sizes.h"

#include <algorithm>

namespace tw::rt {
namespace {

/// Round figures for today's hardware. Near the point where the choice flips, either one is good.
struct Rates {
  double flopsPerSecond, bytesPerSecond, secondsPerLaunch;
};
/// A core with AVX2 at 3 GHz, and its share of the caches and memory.
constexpr Rates cpuThread{60e9, 15e9, 0};
/// A multiprocessor of an NVIDIA GPU in plain f32, and its share of the memory.
constexpr Rates gpuUnit{200e9, 15e9, 3e-6};
/// Pageable memory over PCIe 4.
constexpr double transferBytesPerSecond = 10e9;
/// Starting the copies in and out, and waiting for the device.
constexpr double gpuCallSeconds = 30e-6;

double estimateSeconds(const Executable &executable, std::span<const int64_t> sizes, Rates unit,
                       int64_t units) {
  double seconds = 0;
  for (const Launch &launch : executable.launches)
    seconds += unit.secondsPerLaunch +
               std::max(static_cast<double>(sizes[launch.flops]) / unit.flopsPerSecond,
                        static_cast<double>(sizes[launch.bytes]) / unit.bytesPerSecond) /
                   static_cast<double>(units);
  return seconds;
}

/// The workspace has the sizes of `executable`, whose launches stand for those of both devices.
bool isWorthGpu(const Executable &executable, const Call &call, const GpuInfo &gpu) {
  const Workspace &workspace = call.workspace;
  double transferred = 0;
  for (const tw_tensor *input : workspace.inputs)
    transferred += static_cast<double>(bytesOf(*input).value_or(0));
  for (int64_t bytes : workspace.outputBytes)
    transferred += static_cast<double>(bytes);
  return gpuCallSeconds + transferred / transferBytesPerSecond +
             estimateSeconds(executable, workspace.sizes, gpuUnit, gpu.computeUnits) <
         estimateSeconds(executable, workspace.sizes, cpuThread,
                         static_cast<int64_t>(call.threads));
}

} // namespace

class Router::RoutedProgram final : public Program {
public:
  RoutedProgram(Router &router, ProgramRef onCpu, ProgramRef onGpu, Failure obstacle)
      : Program(onCpu->executable), router(router), onCpu(std::move(onCpu)),
        onGpu(std::move(onGpu)), obstacle(std::move(obstacle)) {}

  Failure run(const Call &call) const override {
    if (Failure failure = evaluateSizes(*executable, call.workspace.inputs, call.workspace.sizes))
      return failure;
    if (Failure failure = sizeOutputs(*executable, call.workspace))
      return failure;
    if (isWorthGpu(*executable, call, router.gpu.info)) {
      Failure failure =
          onGpu ? router.attempt(*onGpu, call) : fail(TW_ERROR_SYSTEM, "{}", obstacle->message);
      // The CPU would refuse the caller's mistake too.
      if (!failure || failure->kind != TW_ERROR_SYSTEM)
        return failure;
      call.route.fallback = std::move(failure);
    }
    return onCpu->run(call);
  }

private:
  Router &router;
  ProgramRef onCpu, onGpu;
  Failure obstacle;
};

ProgramRef Router::join(ProgramRef onCpu, ProgramRef onGpu, Failure obstacle) {
  return std::make_shared<RoutedProgram>(*this, std::move(onCpu), std::move(onGpu),
                                         std::move(obstacle));
}

Failure Router::checkNotRetired() const {
  if (!isRetired)
    return gpu.checkUsable();
  return fail(TW_ERROR_SYSTEM, "the GPU is left alone after {} failures in a row; the last was {}",
              maxFailures, lastFailure);
}

Failure Router::attempt(const Program &onGpu, const Call &call) {
  if (Failure failure = checkNotRetired())
    return failure;
  Failure failure = onGpu.run(call);
  if (!failure)
    failuresInARow = 0;
  else if (failure->kind == TW_ERROR_SYSTEM && ++failuresInARow >= maxFailures)
    std::call_once(retiring, [&] {
      lastFailure = failure->message;
      isRetired = true;
    });
  return failure;
}

} // namespace tw::rt
