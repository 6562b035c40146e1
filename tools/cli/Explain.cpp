// `tenweld explain`: what fused, what did not, and why.

#include "codegen/driver/Device.h"
#include "ir/support/Try.h"
#include "tools/cli/Commands.h"
#include "tools/cli/Explanation.h"
#include "tools/cli/Inputs.h"
#include "tools/cli/Output.h"
#include "tools/cli/Progress.h"

#include "llvm/Support/Path.h"

namespace tw::cli {
namespace {

Expected<NamedTensors> inputsFor(const Options &options, const Specialization &fixed) {
  Model model = TW_TRY(Model::open(options, fixed));
  return gatherInputs(options, model);
}

Error writePage(const Options &options, const Explanation &explanation, const Instance &instance,
                const NamedTensors &inputs) {
  // This compiles the very graph that is explained, so that the kernels have the same names.
  Model model = TW_TRY(Model::compile(options, instance.module.get()));
  Measurement measurement = TW_TRY(measure(model, inputs, options.seconds));
  TW_TRY(writeFile(options.output, {toPage(explanation, measurement)}));
  printLine("wrote {}", options.output);
  return Error::success();
}

} // namespace

Error explainCommand(const Options &options, const Specialization &fixed, json::Object &report) {
  if (isCompiledModel(options.model))
    return makeError(ErrorKind::Usage, "{} holds no graph; explain its source", options.model);
  if (options.device == "auto")
    return makeError(ErrorKind::Usage, "explain takes one device; choose cpu, cuda or opencl");
  bool writesPage = !options.output.empty();
  // The extension also keeps the page from overwriting one of the model's own files.
  if (writesPage && !StringRef(options.output).ends_with_insensitive(".html"))
    return makeError(ErrorKind::Usage, "-o {}: the page's name must end in .html", options.output);

  NamedTensors inputs = TW_TRY(inputsFor(options, fixed));
  Instance instance = TW_TRY(Instance::load(options.model, fixed, inputs));
  jit::Device device = TW_TRY(jit::Device::open(options.device, options.arch, options.precision));
  Explanation explanation = TW_TRY(withProgress("explaining " + options.model, [&] {
    return Explanation::of(instance, device.target(), writesPage);
  }));
  explanation.model = llvm::sys::path::filename(options.model);

  if (writesPage)
    return writePage(options, explanation, instance, inputs);
  if (options.json)
    report = toJson(explanation);
  else
    printExplanation(explanation);
  return Error::success();
}

} // namespace tw::cli
