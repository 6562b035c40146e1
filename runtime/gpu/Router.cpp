#include "runtime/gpu/Router.h"

#include "runtime/core/Signature.h"
#include "runtime/core/Stretches.h"
#include "runtime/cpu/Ceilings.h"
#include "runtime/gpu/Roofline.h"

#include <algorithm>

namespace tw::rt {
namespace {

// No driver reports these three. `./dev bench calls` measured them through CUDA on an H100.
/// Copies between pageable memory and the device.
constexpr double transferBytesPerSecond = 11e9;
/// Starting the copies in and out, and waiting for the device.
constexpr double gpuCallSeconds = 22e-6;
/// One more kernel that does next to nothing.
constexpr double gpuLaunchSeconds = 1.6e-6;

double countLaunches(const Executable &executable, std::span<const int64_t> sizes) {
  auto countIn = [&](size_t begin, size_t end) {
    return static_cast<double>(
        std::ranges::count_if(std::span(executable.launches).subspan(begin, end - begin),
                              [&](const Launch &launch) { return sizes[launch.tasks] > 0; }));
  };
  double count = countIn(0, executable.launches.size());
  for (const Loop &loop : executable.loops)
    count += countIn(loop.begin, loop.end) * (static_cast<double>(sizes[loop.steps]) - 1);
  return count;
}

bool readsFromDevice(const Stretch &stretch) {
  return std::ranges::any_of(stretch.reads,
                             [](const Read &read) { return read.buffer.kind == BufferRef::Slot; });
}

} // namespace

tw_ceilings Router::cpuThread() {
  static const tw_ceilings measured = [] {
    tw_ceilings ceilings{};
    if (measureCeilings(1, ceilings, std::chrono::milliseconds(5)))
      throw std::bad_alloc();
    return ceilings;
  }();
  return measured;
}

bool Router::isWorthGpu(const Executable &executable, const Call &call) const {
  Workspace &workspace = call.workspace;
  // Only the work whose sizes are known by now counts.
  double waits = 1;
  if (!executable.stretches.empty()) {
    workspace.outputBytes.clear();
    foresee(executable, call);
    waits += static_cast<double>(std::ranges::count_if(executable.stretches, readsFromDevice));
  }
  double transferred = 0;
  for (const tw_tensor *input : workspace.inputs)
    transferred += static_cast<double>(bytesOf(*input).value_or(0));
  for (int64_t bytes : workspace.outputBytes)
    transferred += static_cast<double>(bytes);
  // Kernels fall short of the peak rates by a similar share on both devices, and near the point
  // where the choice flips, either device is good.
  double onGpu = waits * gpuCallSeconds + transferred / transferBytesPerSecond +
                 gpuLaunchSeconds * countLaunches(executable, workspace.sizes) +
                 Roofline{gpu.info.flopsPerSecond, gpu.info.bytesPerSecond}.secondsFor(
                     executable.launches, workspace.sizes);
  double onOneThread = Roofline{cpu.flops_per_second, cpu.bytes_per_second}.secondsFor(
      executable.launches, workspace.sizes);
  return onGpu < onOneThread / static_cast<double>(call.threads);
}

class Router::RoutedProgram final : public Program {
public:
  RoutedProgram(Router &router, ProgramRef onCpu, FailureOr<ProgramRef> onGpu)
      : Program(onCpu->executable), router(router), onCpu(std::move(onCpu)),
        onGpu(std::move(onGpu.value)), obstacle(std::move(onGpu.failure)) {}

  Gpu *gpu() const override { return &router.gpu; }

  Failure recover(std::vector<Executable> &executables) const override {
    if (onGpu)
      TW_RT_TRY(onGpu->recover(executables));
    return onCpu->recover(executables);
  }

private:
  const Program &forStates() const override { return onGpu ? *onGpu : *onCpu; }

  Failure execute(const Call &call) const override {
    // The CPU can neither read the GPU's memory nor wait its turn in a stream.
    if (call.enqueueing)
      return tryGpu(call);
    if (!call.shapes && router.isWorthGpu(*executable, call)) {
      Failure failure = tryGpu(call);
      // The CPU would refuse the caller's mistake too, and an overwritten input may be gone.
      if (!failure || failure->kind != TW_ERROR_SYSTEM || !call.workspace.overwrites.empty())
        return failure;
      call.route.fallback = std::move(failure);
    }
    return onCpu->run(call);
  }

  Failure tryGpu(const Call &call) const {
    return onGpu ? router.attempt(*onGpu, call) : fail(TW_ERROR_SYSTEM, "{}", obstacle->message);
  }

  Router &router;
  ProgramRef onCpu, onGpu;
  Failure obstacle;
};

ProgramRef Router::join(ProgramRef onCpu, FailureOr<ProgramRef> onGpu) {
  return std::make_shared<RoutedProgram>(*this, std::move(onCpu), std::move(onGpu));
}

Failure Router::checkNotRetired() const {
  if (!isRetired)
    return gpu.checkUsable();
  return fail(TW_ERROR_SYSTEM, "the GPU is left alone after {} failures in a row; the last was {}",
              maxFailures, lastFailure);
}

Failure Router::attempt(const Program &onGpu, const Call &call) {
  TW_RT_TRY(checkNotRetired());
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
