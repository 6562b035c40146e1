// The times of a model and of its kernels, for `tenweld bench` and the page of `tenweld explain`.

#pragma once

#include "tools/cli/CompiledModel.h"
#include "tools/cli/Json.h"

namespace tw::cli {

/// One launch, or all launches of one kernel.
struct Work {
  std::string kernel;
  std::vector<std::string> nodes;
  int64_t launches = 0;
  double flops = 0, bytes = 0;
  /// The median over the profiled runs.
  double seconds = 0;
};

struct Measurement {
  std::string device;
  /// False if the model was compiled.
  bool wasLoaded = false;
  double openSeconds = 0, firstSeconds = 0, bestSeconds = 0, medianSeconds = 0, slowSeconds = 0;
  size_t runs = 0, threads = 0;
  int64_t arenaBytes = 0;
  /// Only the CPU's can be measured.
  std::optional<tw_ceilings> ceilings;
  /// In the order that they ran.
  std::vector<Work> launches;
  /// The slowest first.
  std::vector<Work> kernels;
};

/// Takes a little longer than `seconds`. It leaves what opening the model took to the caller.
Expected<Measurement> measure(Model &model, const NamedTensors &inputs, double seconds);

void printTable(const Measurement &measurement);
json::Object toJson(const Measurement &measurement);
/// The launches end to end, in the Trace Event Format that Perfetto opens.
std::string toTrace(const Measurement &measurement);

} // namespace tw::cli
