// Letting a long run on a GPU be cancelled. Work that is in a queue cannot be taken back, so such a
// run goes into the queue in parts, with a poll after each.

#include "runtime/gpu/GpuCall.h"
#include "runtime/gpu/Roofline.h"

#include <chrono>

namespace tw::rt {

/// A run is long if it takes this at the device's peak rates. A shorter one is launched whole,
/// since parts cannot be replayed as a CUDA graph.
constexpr double longRunSeconds = 0.1;
/// How long a part should really take. The wait after each part costs about a thousandth of this.
constexpr std::chrono::duration<double> partTime = Cancellation::interval / 2;
/// The peak rate of one core, in operations or bytes a second. It stands in for the rates of a
/// device whose driver does not report its clock.
constexpr double unknownPeak = 1e10;
/// About what a launch takes that does next to nothing.
constexpr double leastLaunchSeconds = 2e-6;

static Roofline rooflineOf(const GpuInfo &info) {
  return {info.flopsPerSecond > 0 ? info.flopsPerSecond : unknownPeak,
          info.bytesPerSecond > 0 ? info.bytesPerSecond : unknownPeak};
}

static bool isLong(const GpuProgram &program, const LaunchList &list) {
  double work = rooflineOf(program.owner.info).secondsFor(program.executable->launches, list.sizes);
  return work + leastLaunchSeconds * static_cast<double>(list.entries.size()) > longRunSeconds;
}

Failure launchCancellably(GpuQueue &queue, const GpuProgram &program, const LaunchList &list) {
  if (!Cancellation::current() || !isLong(program, list))
    return queue.launch(program.module, list);

  Roofline roofline = rooflineOf(program.owner.info);
  std::span<const Launch> launches = program.executable->launches;
  std::vector<double> steps(launches.size());
  for (const LaunchList::Entry &entry : list.entries)
    ++steps[entry.launch];
  LaunchList part = list;
  part.isPart = true;
  part.entries.clear();

  // These are times at the peak rates. Each part's real time corrects the budget of the next.
  double queued = 0;
  double budget = 0;
  for (const LaunchList::Entry &entry : list.entries) {
    part.entries.push_back(entry);
    double allSteps = roofline.secondsFor(launches.subspan(entry.launch, 1), list.sizes);
    queued += leastLaunchSeconds + allSteps / steps[entry.launch];
    if (queued < budget && &entry != &list.entries.back())
      continue;
    auto start = std::chrono::steady_clock::now();
    TW_RT_TRY(queue.launch(program.module, part));
    TW_RT_TRY(queue.finish());
    if (isCancelled())
      return cancelled();
    budget = queued * std::min(2.0, partTime / (std::chrono::steady_clock::now() - start));
    part.entries.clear();
    queued = 0;
  }
  return nullptr;
}

} // namespace tw::rt
