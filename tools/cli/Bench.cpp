// `tenweld bench`: a model's latency, and how near each kernel comes to the machine's limits.

#include "tools/cli/Commands.h"
#include "tools/cli/Inputs.h"
#include "tools/cli/Measurement.h"
#include "tools/cli/Output.h"
#include "tools/cli/Stopwatch.h"

namespace tw::cli {

Error benchCommand(const Options &options, const Specialization &fixed, json::Object &report) {
  Stopwatch opening;
  Expected<Model> model = Model::open(options, fixed);
  if (!model)
    return model.takeError();
  double openSeconds = opening.seconds();
  Expected<NamedTensors> inputs = gatherInputs(options, *model);
  if (!inputs)
    return inputs.takeError();

  Expected<Measurement> measurement = measure(*model, *inputs, options.seconds);
  if (!measurement)
    return measurement.takeError();
  measurement->wasLoaded = isCompiledModel(options.model);
  measurement->openSeconds = openSeconds;
  if (options.json)
    report = toJson(*measurement);
  else
    printTable(*measurement);
  return options.trace ? writeFile(*options.trace, {toTrace(*measurement)}) : Error::success();
}

} // namespace tw::cli
