// `tenweld bench`: a model's latency, and how near each kernel comes to the machine's limits.

#include "tools/cli/Commands.h"
#include "tools/cli/Inputs.h"
#include "tools/cli/Output.h"

#include <chrono>

namespace tw::cli {
namespace {

/// Of the time that the latency is measured for.
constexpr double warmUpShare = 0.1;
constexpr double profileShare = 0.5;
/// Enough for a median, however slow the model.
constexpr size_t fewestRuns = 3;
/// Bounds the memory that the samples of a very quick model take.
constexpr size_t mostRuns = 1'000'000;
/// A row of the table then fits in about 120 columns.
constexpr size_t nodeNameWidth = 50;

class Stopwatch {
public:
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start).count(); }

private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start = Clock::now();
};

/// Calls `action` again and again for about `seconds`, and returns the time that each call took.
Expected<std::vector<double>> repeatFor(double seconds, llvm::function_ref<Error()> action) {
  std::vector<double> times;
  Stopwatch total;
  while (times.size() < fewestRuns || (times.size() < mostRuns && total.seconds() < seconds)) {
    Stopwatch call;
    if (Error error = action())
      return error;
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

std::string formatTime(double seconds) {
  if (seconds < 1e-3)
    return fmt::format("{:.1f} us", seconds * 1e6);
  return seconds < 1 ? fmt::format("{:.2f} ms", seconds * 1e3) : fmt::format("{:.2f} s", seconds);
}

/// All launches of one kernel.
struct KernelRow {
  std::string nodes;
  int64_t launches = 0;
  double flops = 0, bytes = 0;
  /// Their time together in each run, and the median of that.
  std::vector<double> samples;
  double seconds = 0;
};

struct Breakdown {
  SmallVector<std::pair<std::string, KernelRow>, 0> kernels;
  size_t launches = 0;
  int64_t arenaBytes = 0;
};

/// Exporters put the module's path first, so the end of a name says the most.
std::string abbreviateNodes(const tw_launch_info &launch) {
  if (launch.node_count == 0)
    return "";
  StringRef first = launch.nodes[0];
  std::string text = first.str();
  if (first.size() > nodeNameWidth) {
    auto continuesCharacter = [](char byte) { return (byte & 0xC0) == 0x80; };
    text = "..." + first.take_back(nodeNameWidth - 3).drop_while(continuesCharacter).str();
  }
  return launch.node_count == 1 ? text : fmt::format("{} +{}", text, launch.node_count - 1);
}

Expected<Breakdown> profileKernels(Model &model, const NamedTensors &inputs,
                                   SmallVector<Tensor> &outputs, double seconds) {
  Breakdown breakdown;
  llvm::MapVector<std::string, KernelRow, llvm::StringMap<unsigned>> rows;
  size_t runs = 0;
  auto profileOnce = [&]() -> Error {
    Expected<Profile> profile = model.profile(inputs, outputs);
    if (!profile)
      return profile.takeError();
    ++runs;
    breakdown.launches = tw_profile_launch_count(profile->get());
    breakdown.arenaBytes = tw_profile_arena_bytes(profile->get());
    for (size_t index : llvm::seq(breakdown.launches)) {
      const tw_launch_info &launch = *tw_profile_launch(profile->get(), index);
      KernelRow &row = rows[launch.kernel];
      row.samples.resize(runs);
      row.samples.back() += launch.seconds;
      if (runs > 1)
        continue;
      if (++row.launches == 1)
        row.nodes = abbreviateNodes(launch);
      row.flops += static_cast<double>(launch.flops);
      row.bytes += static_cast<double>(launch.bytes);
    }
    return Error::success();
  };
  if (Error error = repeatFor(seconds, profileOnce).takeError())
    return error;

  breakdown.kernels = rows.takeVector();
  for (KernelRow &row : llvm::make_second_range(breakdown.kernels))
    row.seconds = quantile(row.samples, 0.5);
  llvm::sort(breakdown.kernels, [](const auto &lhs, const auto &rhs) {
    return lhs.second.seconds > rhs.second.seconds;
  });
  return breakdown;
}

/// Two cells: a rate and its share of the ceiling, or without ceilings both rates.
std::string formatRates(const KernelRow &row, const std::optional<tw_ceilings> &ceilings) {
  double flopRate = row.flops / row.seconds;
  double byteRate = row.bytes / row.seconds;
  if (!ceilings)
    return fmt::format("{:>14.1f}  {:>7.1f}", flopRate / 1e9, byteRate / 1e9);
  // A kernel is held against whichever ceiling it is nearer to.
  double ofFlops = flopRate / ceilings->flops_per_second;
  double ofBytes = byteRate / ceilings->bytes_per_second;
  return fmt::format("{:>14}  {:>6.0f}%",
                     ofFlops > ofBytes ? fmt::format("{:.1f} GFLOP/s", flopRate / 1e9)
                                       : fmt::format("{:.1f} GB/s", byteRate / 1e9),
                     100 * std::max(ofFlops, ofBytes));
}

void printKernels(const Breakdown &breakdown, const std::optional<tw_ceilings> &ceilings) {
  double total = 0;
  size_t width = StringRef("kernel").size();
  for (const auto &[name, row] : breakdown.kernels) {
    total += row.seconds;
    width = std::max(width, name.size());
  }
  auto printRow = [&](const auto &name, const auto &...cells) {
    printLine("{:{}}  {:>8}  {:>9}  {:>6}  {}  {}", name, width, cells...);
  };
  printLine("");
  printRow(
      "kernel", "launches", "time", "share",
      fmt::format("{:>14}  {:>7}", ceilings ? "rate" : "GFLOP/s", ceilings ? "ceiling" : "GB/s"),
      "source nodes");
  for (const auto &[name, row] : breakdown.kernels)
    printRow(name, row.launches, formatTime(row.seconds),
             fmt::format("{:.1f}%", 100 * row.seconds / total), formatRates(row, ceilings),
             row.nodes);
}

} // namespace

Error benchCommand(const Options &options, const Specialization &fixed) {
  Stopwatch opening;
  Expected<Model> model = Model::open(options, fixed);
  if (!model)
    return model.takeError();
  double openSeconds = opening.seconds();
  Expected<NamedTensors> inputs = gatherInputs(options, *model);
  if (!inputs)
    return inputs.takeError();

  SmallVector<Tensor> outputs;
  auto runOnce = [&] { return model->run(*inputs, outputs); };
  Expected<std::vector<double>> warmUp = repeatFor(warmUpShare * options.seconds, runOnce);
  if (!warmUp)
    return warmUp.takeError();
  Expected<std::vector<double>> times = repeatFor(options.seconds, runOnce);
  if (!times)
    return times.takeError();
  Expected<Breakdown> breakdown =
      profileKernels(*model, *inputs, outputs, profileShare * options.seconds);
  if (!breakdown)
    return breakdown.takeError();
  // Only the CPU's ceilings can be measured.
  StringRef device = tw_last_run_device();
  std::optional<tw_ceilings> ceilings;
  if (device == "cpu") {
    ceilings = {.struct_size = sizeof(tw_ceilings)};
    if (Error error = fromApi(tw_measure_ceilings(model->threads(), &*ceilings)))
      return error;
  }

  printLine("device     {}", device);
  printLine("{:10} {}", isCompiledModel(options.model) ? "load" : "compile",
            formatTime(openSeconds));
  printLine("first run  {}", formatTime(warmUp->front()));
  printLine("latency    {} median, {} best, {} at the 90th percentile, of {} runs",
            formatTime(quantile(*times, 0.5)), formatTime(quantile(*times, 0)),
            formatTime(quantile(*times, 0.9)), times->size());
  if (device == "cpu")
    printLine("threads    {}", model->threads());
  printLine("launches   {}", breakdown->launches);
  printLine("arena      {} bytes", breakdown->arenaBytes);
  if (ceilings)
    printLine("ceilings   {:.1f} GFLOP/s in f32, {:.1f} GB/s copying",
              ceilings->flops_per_second / 1e9, ceilings->bytes_per_second / 1e9);
  printKernels(*breakdown, ceilings);
  return Error::success();
}

} // namespace tw::cli
