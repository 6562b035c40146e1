// Times whole runs first, and then each launch in runs of its own, since profiling slows a run.

#include "tools/cli/Measurement.h"

#include "ir/support/Try.h"
#include "tools/cli/Progress.h"
#include "tools/cli/Stopwatch.h"

namespace tw::cli {
namespace {

/// Of the time that the latency is measured for.
constexpr double warmUpShare = 0.1;
constexpr double profileShare = 0.5;
/// Enough for a median, however slow the model.
constexpr size_t fewestRuns = 3;
/// Bounds the memory that the samples of a very quick model take.
constexpr size_t mostRuns = 1'000'000;

/// Calls `action` again and again for about `seconds`, and returns the time that each call took.
Expected<std::vector<double>> repeatFor(double seconds, llvm::function_ref<Error()> action) {
  std::vector<double> times;
  Stopwatch total;
  while (times.size() < fewestRuns || (times.size() < mostRuns && total.seconds() < seconds)) {
    Stopwatch call;
    TW_TRY(action());
    times.push_back(call.seconds());
  }
  return times;
}

/// Reorders `samples`.
double quantile(std::vector<double> &samples, double share) {
  auto chosen = samples.begin() + std::lround(share * static_cast<double>(samples.size() - 1));
  std::ranges::nth_element(samples, chosen);
  return *chosen;
}

/// Some launches' time together in each profiled run.
struct Samples {
  void add(const tw_launch_info &launch, size_t run) {
    seconds.resize(run + 1);
    seconds.back() += launch.seconds;
    if (run > 0)
      return;
    work.kernel = launch.kernel;
    work.nodes.insert(work.nodes.end(), launch.nodes, launch.nodes + launch.node_count);
    ++work.launches;
    work.flops += static_cast<double>(launch.flops);
    work.bytes += static_cast<double>(launch.bytes);
  }

  Work finish() {
    work.seconds = quantile(seconds, 0.5);
    return std::move(work);
  }

  Work work;
  std::vector<double> seconds;
};

Error profileKernels(Model &model, const NamedTensors &inputs, SmallVector<Tensor> &outputs,
                     double seconds, Measurement &measurement) {
  std::vector<Samples> launches;
  llvm::MapVector<std::string, Samples, llvm::StringMap<unsigned>> kernels;
  size_t run = 0;
  auto profileOnce = [&]() -> Error {
    tw_profile *profile = nullptr;
    TW_TRY(model.run(inputs, outputs, &profile));
    std::unique_ptr<tw_profile, decltype(&tw_profile_free)> owner(profile, tw_profile_free);
    launches.resize(tw_profile_launch_count(profile));
    measurement.arenaBytes = tw_profile_arena_bytes(profile);
    for (auto [index, samples] : llvm::enumerate(launches)) {
      const tw_launch_info &launch = *tw_profile_launch(profile, index);
      samples.add(launch, run);
      kernels[launch.kernel].add(launch, run);
    }
    ++run;
    return Error::success();
  };
  TW_TRY(repeatFor(seconds, profileOnce));

  for (Samples &samples : launches)
    measurement.launches.push_back(samples.finish());
  for (Samples &samples : llvm::make_second_range(kernels))
    measurement.kernels.push_back(samples.finish());
  std::ranges::sort(measurement.kernels, std::greater(), &Work::seconds);
  return Error::success();
}

} // namespace

Expected<Measurement> measure(Model &model, const NamedTensors &inputs, double seconds) {
  Progress progress("measuring");
  SmallVector<Tensor> outputs;
  auto runOnce = [&] { return model.run(inputs, outputs); };
  std::vector<double> warmUp = TW_TRY(repeatFor(warmUpShare * seconds, runOnce));
  std::vector<double> times = TW_TRY(repeatFor(seconds, runOnce));
  Measurement measurement{.device = tw_last_run_device(),
                          .firstSeconds = warmUp.front(),
                          .bestSeconds = quantile(times, 0),
                          .medianSeconds = quantile(times, 0.5),
                          .slowSeconds = quantile(times, 0.9),
                          .runs = times.size(),
                          .threads = model.threads()};
  TW_TRY(profileKernels(model, inputs, outputs, profileShare * seconds, measurement));
  if (measurement.device == "cpu") {
    measurement.ceilings = {.struct_size = sizeof(tw_ceilings)};
    TW_TRY(fromApi(tw_measure_ceilings(model.threads(), &*measurement.ceilings)));
  }
  return measurement;
}

} // namespace tw::cli
