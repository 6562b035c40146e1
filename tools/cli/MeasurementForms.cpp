// A measurement's three forms: a table, JSON and a trace.

#include "tools/cli/Measurement.h"

#include "tools/cli/Output.h"

namespace tw::cli {
namespace {

using Ceilings = std::optional<tw_ceilings>;

/// A row of the table then fits in about 120 columns.
constexpr size_t nodeNameWidth = 50;

std::string formatTime(double seconds) {
  if (seconds < 1e-3)
    return fmt::format("{:.1f} us", seconds * 1e6);
  return seconds < 1 ? fmt::format("{:.2f} ms", seconds * 1e3) : fmt::format("{:.2f} s", seconds);
}

/// Exporters put the module's path first, so the end of a name says the most.
std::string abbreviateNodes(ArrayRef<std::string> nodes) {
  if (nodes.empty())
    return "";
  StringRef first = nodes.front();
  std::string text = first.str();
  if (first.size() > nodeNameWidth) {
    auto continuesCharacter = [](char byte) { return (byte & 0xC0) == 0x80; };
    text = "..." + first.take_back(nodeNameWidth - 3).drop_while(continuesCharacter).str();
  }
  return nodes.size() == 1 ? text : fmt::format("{} +{}", text, nodes.size() - 1);
}

/// What the work would take at the rate of arithmetic, and at that of copying. It is held against
/// whichever is longer.
std::pair<double, double> floorsOf(const Work &work, const tw_ceilings &ceilings) {
  return {work.flops / ceilings.flops_per_second, work.bytes / ceilings.bytes_per_second};
}

double perSecond(double amount, const Work &work) {
  return work.seconds > 0 ? amount / work.seconds : 0;
}

/// Two cells: a rate and its share of the ceiling, or without ceilings both rates.
std::string formatRates(const Work &work, const Ceilings &ceilings) {
  double gigaflops = perSecond(work.flops, work) / 1e9;
  double gigabytes = perSecond(work.bytes, work) / 1e9;
  if (!ceilings)
    return fmt::format("{:>14.1f}  {:>7.1f}", gigaflops, gigabytes);
  auto [arithmetic, memory] = floorsOf(work, *ceilings);
  return fmt::format("{:>14}  {:>6.0f}%",
                     arithmetic > memory ? fmt::format("{:.1f} GFLOP/s", gigaflops)
                                         : fmt::format("{:.1f} GB/s", gigabytes),
                     100 * perSecond(std::max(arithmetic, memory), work));
}

void printKernels(ArrayRef<Work> kernels, const Ceilings &ceilings) {
  double total = 0;
  size_t width = StringRef("kernel").size();
  for (const Work &work : kernels) {
    total += work.seconds;
    width = std::max(width, work.kernel.size());
  }
  auto printRow = [&](const auto &name, const auto &...cells) {
    printLine("{:{}}  {:>8}  {:>9}  {:>6}  {}  {}", name, width, cells...);
  };
  printLine("");
  printRow(
      "kernel", "launches", "time", "share",
      fmt::format("{:>14}  {:>7}", ceilings ? "rate" : "GFLOP/s", ceilings ? "ceiling" : "GB/s"),
      "source nodes");
  for (const Work &work : kernels)
    printRow(work.kernel, work.launches, formatTime(work.seconds),
             fmt::format("{:.1f}%", 100 * work.seconds / total), formatRates(work, ceilings),
             abbreviateNodes(work.nodes));
}

json::Object describe(const Work &work, const Ceilings &ceilings) {
  json::Object object{{"kernel", json::fixUTF8(work.kernel)},
                      {"nodes", textsOf(work.nodes)},
                      {"launches", work.launches},
                      {"seconds", work.seconds},
                      {"flops", work.flops},
                      {"bytes", work.bytes},
                      {"flops_per_second", perSecond(work.flops, work)},
                      {"bytes_per_second", perSecond(work.bytes, work)}};
  if (ceilings) {
    auto [arithmetic, memory] = floorsOf(work, *ceilings);
    object["limit"] = arithmetic > memory ? "arithmetic" : "memory";
    object["share_of_ceiling"] = perSecond(std::max(arithmetic, memory), work);
  }
  return object;
}

} // namespace

void printTable(const Measurement &measurement) {
  printLine("device     {}", measurement.device);
  printLine("{:10} {}", measurement.wasLoaded ? "load" : "compile",
            formatTime(measurement.openSeconds));
  printLine("first run  {}", formatTime(measurement.firstSeconds));
  printLine("latency    {} median, {} best, {} at the 90th percentile, of {} runs",
            formatTime(measurement.medianSeconds), formatTime(measurement.bestSeconds),
            formatTime(measurement.slowSeconds), measurement.runs);
  if (measurement.ceilings)
    printLine("threads    {}", measurement.threads);
  printLine("launches   {}", measurement.launches.size());
  printLine("arena      {} bytes", measurement.arenaBytes);
  if (const Ceilings &ceilings = measurement.ceilings)
    printLine("ceilings   {:.1f} GFLOP/s in f32, {:.1f} GB/s copying",
              ceilings->flops_per_second / 1e9, ceilings->bytes_per_second / 1e9);
  printKernels(measurement.kernels, measurement.ceilings);
}

json::Object toJson(const Measurement &measurement) {
  json::Array kernels;
  for (const Work &work : measurement.kernels)
    kernels.push_back(describe(work, measurement.ceilings));
  json::Object object{
      {"device", measurement.device},
      {measurement.wasLoaded ? "load_seconds" : "compile_seconds", measurement.openSeconds},
      {"first_run_seconds", measurement.firstSeconds},
      {"best_seconds", measurement.bestSeconds},
      {"median_seconds", measurement.medianSeconds},
      {"p90_seconds", measurement.slowSeconds},
      {"runs", measurement.runs},
      {"launches", measurement.launches.size()},
      {"arena_bytes", measurement.arenaBytes},
      {"kernels", std::move(kernels)}};
  if (const Ceilings &ceilings = measurement.ceilings) {
    object["threads"] = measurement.threads;
    object["ceilings"] = json::Object{{"flops_per_second", ceilings->flops_per_second},
                                      {"bytes_per_second", ceilings->bytes_per_second}};
  }
  return object;
}

std::string toTrace(const Measurement &measurement) {
  json::Array events;
  // Whole nanoseconds, or rounding would make neighbours overlap.
  int64_t start = 0;
  for (const Work &work : measurement.launches) {
    int64_t duration = std::llround(work.seconds * 1e9);
    events.push_back(json::Object{{"name", json::fixUTF8(work.kernel)},
                                  {"cat", measurement.device},
                                  {"ph", "X"},
                                  {"pid", 1},
                                  {"tid", 1},
                                  {"ts", static_cast<double>(start) / 1e3},
                                  {"dur", static_cast<double>(duration) / 1e3},
                                  {"args", describe(work, measurement.ceilings)}});
    start += duration;
  }
  return toLine(json::Object{{"traceEvents", std::move(events)}});
}

} // namespace tw::cli
