// `tenweld info`: what there is to run models on, and what to do about a GPU that is missing.

#include "ir/support/Try.h"
#include "tools/cli/Commands.h"
#include "tools/cli/CompiledModel.h"
#include "tools/cli/Output.h"

namespace tw::cli {
namespace {

std::string formatBytes(int64_t bytes) {
  if (bytes == 0)
    return "unknown";
  constexpr double step = 1024;
  double amount = static_cast<double>(bytes) / step;
  for (const char *unit : {"KiB", "MiB"}) {
    if (amount < step)
      return fmt::format("{:.4g} {}", amount, unit);
    amount /= step;
  }
  return fmt::format("{:.4g} GiB", amount);
}

template <typename Value>
void printField(StringRef label, const Value &value) {
  printLine("  {:14} {}", label, value);
}

void print(const tw_cpu_info &cpu) {
  printLine("cpu: {}", cpu.arch);
  printField("features", cpu.features);
  printField("caches", fmt::format("L1 {}, L2 {}, L3 {}", formatBytes(cpu.l1_bytes),
                                   formatBytes(cpu.l2_bytes), formatBytes(cpu.l3_bytes)));
  printField("usable cores", cpu.cores);
}

void print(const tw_gpu_info &gpu) {
  printLine("");
  printLine("{}: {}", gpu.device, gpu.name);
  if (gpu.problem)
    printField("unusable", gpu.problem);
  printField("driver", gpu.driver);
  printField("kernels", *gpu.arch ? fmt::format("{}, {}", gpu.language, gpu.arch) : gpu.language);
  printField("compute units", gpu.compute_units);
  printField("memory", fmt::format("{}, at most {} in one buffer", formatBytes(gpu.memory_bytes),
                                   formatBytes(gpu.max_allocation_bytes)));
  printField("one group", fmt::format("{} threads, {} of shared memory", gpu.max_group_size,
                                      formatBytes(gpu.shared_bytes)));
  printField("f64", gpu.has_f64 ? "yes" : "no");
}

void print(const tw_missing_api &missing) {
  printLine("");
  printLine("{}: not available", missing.api);
  printField("reason", missing.reason);
  printField("fix", missing.fix);
}

/// The report outlives the machine's strings, to which a `json::Value` would only point.
json::Value copyOf(StringRef text) { return json::fixUTF8(text); }

json::Value textOrNull(StringRef text) {
  return text.empty() ? json::Value(nullptr) : copyOf(text);
}

json::Object describe(const tw_cpu_info &cpu) {
  SmallVector<StringRef> features;
  llvm::SplitString(cpu.features, features);
  return json::Object{
      {"arch", copyOf(cpu.arch)}, {"features", json::Array(llvm::map_range(features, copyOf))},
      {"l1_bytes", cpu.l1_bytes}, {"l2_bytes", cpu.l2_bytes},
      {"l3_bytes", cpu.l3_bytes}, {"cores", cpu.cores}};
}

json::Object describe(const tw_gpu_info &gpu) {
  return json::Object{{"device", copyOf(gpu.device)},
                      {"name", copyOf(gpu.name)},
                      {"driver", copyOf(gpu.driver)},
                      {"language", copyOf(gpu.language)},
                      {"arch", textOrNull(gpu.arch)},
                      {"problem", textOrNull(gpu.problem)},
                      {"compute_units", gpu.compute_units},
                      {"memory_bytes", gpu.memory_bytes},
                      {"max_allocation_bytes", gpu.max_allocation_bytes},
                      {"max_group_size", gpu.max_group_size},
                      {"shared_bytes", gpu.shared_bytes},
                      {"has_f64", gpu.has_f64}};
}

json::Object describe(const tw_missing_api &missing) {
  return json::Object{{"api", copyOf(missing.api)},
                      {"reason", copyOf(missing.reason)},
                      {"fix", copyOf(missing.fix)}};
}

} // namespace

Error infoCommand(const Options &options, json::Object &report) {
  tw_machine *machine = nullptr;
  TW_TRY(fromApi(tw_describe_machine(&machine)));
  std::unique_ptr<tw_machine, decltype(&tw_machine_free)> owner(machine, tw_machine_free);
  auto show = [&](const auto &part) {
    if (!options.json)
      print(part);
    return describe(part);
  };
  // The keys are the fields of Python's `tenweld.info()`.
  report["cpu"] = show(*tw_machine_cpu(machine));
  json::Array gpus;
  while (const tw_gpu_info *gpu = tw_machine_gpu(machine, gpus.size()))
    gpus.push_back(show(*gpu));
  report["gpus"] = std::move(gpus);
  json::Array missing;
  while (const tw_missing_api *api = tw_machine_missing(machine, missing.size()))
    missing.push_back(show(*api));
  report["missing"] = std::move(missing);
  return Error::success();
}

} // namespace tw::cli
