// `tenweld info`: what there is to run models on, and what to do about a GPU that is missing.
// Given a .twm file, it adds what code the file has and which device would take each.

#include "codegen/driver/Bridge.h"
#include "ir/support/Try.h"
#include "runtime/file/BestExecutable.h"
#include "runtime/file/MappedFile.h"
#include "runtime/file/Reader.h"
#include "runtime/gpu/Devices.h"
#include "tools/cli/Commands.h"
#include "tools/cli/CompiledModel.h"
#include "tools/cli/Output.h"

namespace tw::cli {
namespace {

std::string formatBytes(int64_t bytes, const char *ifZero = "unknown") {
  if (bytes == 0)
    return ifZero;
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
  printField("native arch", rt::Cpu::host().bestArch());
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

/// The devices of this machine that would run `executable` rather than another of `package`.
std::vector<std::string> devicesTaking(const rt::Executable &executable,
                                       const rt::Package &package) {
  std::vector<std::string> devices;
  if (rt::bestExecutable(package, rt::Cpu::host()) == &executable)
    devices.emplace_back("cpu");
  for (rt::DeviceName::Kind kind : {rt::DeviceName::Cuda, rt::DeviceName::OpenCl})
    for (const std::unique_ptr<rt::Gpu> &gpu : rt::apiOf(kind).gpus)
      if (gpu->info.problem.empty() && rt::bestExecutable(package, gpu->info) == &executable)
        devices.push_back(gpu->info.device);
  return devices;
}

/// A weight that several launches read counts once.
int64_t weightBytesOf(const rt::Executable &executable) {
  llvm::DenseSet<std::pair<const std::byte *, int64_t>> seen;
  int64_t total = 0;
  for (const auto &[data, bytes] : executable.weights)
    total += seen.insert({data.get(), bytes}).second ? bytes : 0;
  return total;
}

json::Object showFile(const rt::Package &package, const Options &options) {
  if (!options.json) {
    printLine("");
    printLine("{}: compiled for the device {}", options.model, package.device);
  }
  json::Array targets;
  for (const rt::Executable &executable : package.executables) {
    std::string target = rt::targetOf(executable);
    int64_t code = executable.code ? std::ssize(executable.code->bytes) : 0;
    if (executable.image)
      code = std::ssize(executable.image->bytes);
    int64_t weights = weightBytesOf(executable);
    std::vector<std::string> devices = devicesTaking(executable, package);
    if (!options.json)
      printLine("  {:20} {} of code, {} of weights{}{}", target, formatBytes(code, "0 KiB"),
                formatBytes(weights, "0 KiB"), devices.empty() ? "" : "; taken here by ",
                fmt::join(devices, ", "));
    targets.push_back(json::Object{{"target", copyOf(target)},
                                   {"code_bytes", code},
                                   {"weight_bytes", weights},
                                   {"taken_by", json::Array(devices)}});
  }
  return json::Object{{"device", copyOf(package.device)}, {"targets", std::move(targets)}};
}

Expected<rt::Package> readFile(const std::string &path) {
  std::unique_ptr<rt::MappedFile> mapped;
  rt::Mapping file = TW_TRY(jit::toExpected(rt::MappedFile::open(path.c_str(), mapped)));
  return jit::toExpected(rt::readPackage(file, path, rt::Verify::IndexAndCode));
}

} // namespace

Error infoCommand(const Options &options, json::Object &report) {
  std::optional<rt::Package> package;
  if (!options.model.empty())
    package = TW_TRY(readFile(options.model));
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
  if (package)
    report["file"] = showFile(*package, options);
  return Error::success();
}

} // namespace tw::cli
