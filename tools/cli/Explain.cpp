// `tenweld explain`: what fused, what did not, and why.

#include "codegen/jit/Device.h"
#include "tools/cli/Commands.h"
#include "tools/cli/Explanation.h"
#include "tools/cli/Inputs.h"
#include "tools/cli/Output.h"
#include "tools/cli/Progress.h"

#include "llvm/Support/Path.h"

namespace tw::cli {
namespace {

Expected<NamedTensors> inputsFor(const Options &options, const Specialization &fixed) {
  Expected<Model> model = Model::open(options, fixed);
  if (!model)
    return model.takeError();
  return gatherInputs(options, *model);
}

Error writePage(const Options &options, const Explanation &explanation, const Instance &instance,
                const NamedTensors &inputs) {
  // Of the very graph that is explained, so that the kernels have the same names.
  Expected<Model> model = Model::compile(options, instance.module.get());
  if (!model)
    return model.takeError();
  Expected<Measurement> measurement = measure(*model, inputs, options.seconds);
  if (!measurement)
    return measurement.takeError();
  if (Error error = writeFile(options.output, {toPage(explanation, *measurement)}))
    return error;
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
  // Which also keeps it off the model's own files.
  if (writesPage && !StringRef(options.output).ends_with_insensitive(".html"))
    return makeError(ErrorKind::Usage, "-o {}: the page's name must end in .html", options.output);

  Expected<NamedTensors> inputs = inputsFor(options, fixed);
  if (!inputs)
    return inputs.takeError();
  Expected<Instance> instance = Instance::load(options.model, fixed, *inputs);
  if (!instance)
    return instance.takeError();
  Expected<jit::Device> device = jit::Device::open(options.device, options.arch, options.precision);
  if (!device)
    return device.takeError();
  Expected<Explanation> explanation = withProgress("explaining " + options.model, [&] {
    return Explanation::of(*instance, device->target(), writesPage);
  });
  if (!explanation)
    return explanation.takeError();
  explanation->model = llvm::sys::path::filename(options.model);

  if (writesPage)
    return writePage(options, *explanation, *instance, *inputs);
  if (options.json)
    report = toJson(*explanation);
  else
    printExplanation(*explanation);
  return Error::success();
}

} // namespace tw::cli
