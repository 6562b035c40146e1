// An explanation's three forms: text, JSON, and a page that draws the JSON.

#include "tools/cli/Explanation.h"

#include "tools/cli/Output.h"

#include "llvm/ADT/StringExtras.h"

namespace tw::cli {
namespace {

/// page/Page.html, with its style and its script.
constexpr llvm::StringLiteral pageTemplate =
#include "tools/cli/Page.inc"
    ;

std::string formatBytes(int64_t bytes) {
  if (bytes < 1000)
    return fmt::format("{} bytes", bytes);
  auto amount = static_cast<double>(bytes) / 1e3;
  for (const char *unit : {"kB", "MB"}) {
    if (amount < 1000)
      return fmt::format("{:.1f} {}", amount, unit);
    amount /= 1000;
  }
  return fmt::format("{:.1f} GB", amount);
}

std::string countLaunches(size_t count) {
  return fmt::format("{} launch{}", count, count == 1 ? "" : "es");
}

void printKernel(const Explanation::Kernel &kernel, const Explanation::Step &first) {
  printLine("");
  printLine("{}, {}", kernel.name, countLaunches(kernel.launches.size()));
  if (!first.names.empty())
    printLine("  nodes     {}", listNames(first.names));
  printLine("  schedule  {}", kernel.schedule);
  printLine("  saves     {}", formatBytes(kernel.savedBytes));
  for (const auto &[node, readers, reason] : kernel.boundaries) {
    printLine("  not fused with {}{}:", fmt::join(readers, ", "),
              node.empty() ? "" : ", after " + listNames(node));
    printLine("            {}", reason);
  }
}

json::Value describeStep(const Explanation::Step &step) {
  constexpr std::array kinds{"input", "work", "output"};
  return json::Object{{"kind", kinds[step.kind]},     {"label", json::fixUTF8(step.label)},
                      {"names", textsOf(step.names)}, {"type", json::fixUTF8(step.type)},
                      {"operands", step.operands},    {"launches", step.launches}};
}

json::Value describeKernel(const Explanation::Kernel &kernel) {
  json::Array boundaries;
  for (const auto &[node, readers, reason] : kernel.boundaries)
    boundaries.push_back(json::Object{
        {"node", json::fixUTF8(node)}, {"readers", textsOf(readers)}, {"reason", reason}});
  json::Object object{{"name", json::fixUTF8(kernel.name)}, {"schedule", kernel.schedule},
                      {"ir", json::fixUTF8(kernel.ir)},     {"launches", kernel.launches},
                      {"saved_bytes", kernel.savedBytes},   {"not_fused", std::move(boundaries)}};
  if (!kernel.assembly.empty())
    object["assembly"] = json::fixUTF8(kernel.assembly);
  return object;
}

json::Value describeLifetime(const Explanation::Lifetime &tensor) {
  return json::Object{{"slot", tensor.slot},
                      {"bytes", tensor.bytes},
                      {"first", tensor.first},
                      {"last", tensor.last}};
}

} // namespace

void printExplanation(const Explanation &explanation) {
  size_t launches = 0;
  int64_t saved = 0;
  for (const Explanation::Kernel &kernel : explanation.kernels) {
    launches += kernel.launches.size();
    saved += kernel.savedBytes;
  }
  printLine("target    {}", explanation.target);
  printLine("kernels   {}, in {}", explanation.kernels.size(), countLaunches(launches));
  printLine("saved     {} of reading and writing", formatBytes(saved));
  printLine("arena     {}", formatBytes(llvm::sum_of(explanation.slots)));
  if (!explanation.deciders.empty())
    printLine("data      decides sizes or steps at {}; such sizes count as 0 above",
              fmt::join(explanation.deciders, ", "));
  if (!explanation.dependence.empty())
    printLine("again     new inputs may compile again: {}", explanation.dependence);
  std::vector<std::string> groups;
  for (const std::vector<size_t> &group : explanation.groups) {
    auto labels =
        llvm::map_range(group, [&](size_t step) { return explanation.after[step].label; });
    if (std::string names = llvm::join(labels, ", "); !llvm::is_contained(groups, names))
      printLine("group     {} run as one, where the sizes suit", groups.emplace_back(names));
  }
  for (const Explanation::Kernel &kernel : explanation.kernels)
    printKernel(kernel, explanation.after[kernel.launches.front()]);
}

json::Object toJson(const Explanation &explanation) {
  return json::Object{
      {"model", json::fixUTF8(explanation.model)},
      {"target", explanation.target},
      {"sizes", textsOf(explanation.sizes)},
      {"dependence", json::fixUTF8(explanation.dependence)},
      {"deciders", textsOf(explanation.deciders)},
      {"before", json::Array(llvm::map_range(explanation.before, describeStep))},
      {"after", json::Array(llvm::map_range(explanation.after, describeStep))},
      {"kernels", json::Array(llvm::map_range(explanation.kernels, describeKernel))},
      {"groups", explanation.groups},
      {"slots", explanation.slots},
      {"lifetimes", json::Array(llvm::map_range(explanation.lifetimes, describeLifetime))}};
}

std::string toPage(const Explanation &explanation, const Measurement &measurement) {
  std::string data =
      toLine(json::Object{{"model", toJson(explanation)}, {"times", toJson(measurement)}});
  // A name could otherwise end the script element. In JSON, only a string can hold a "<".
  std::string escaped = llvm::join(llvm::split(data, '<'), "\\u003c");
  auto [head, tail] = pageTemplate.split("{{data}}");
  return (head + escaped + tail).str();
}

} // namespace tw::cli
