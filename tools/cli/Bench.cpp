// `tenweld bench`: a model's latency, and how near each kernel comes to the machine's limits.

#include "ir/support/Try.h"
#include "tools/cli/Commands.h"
#include "tools/cli/Inputs.h"
#include "tools/cli/Measurement.h"
#include "tools/cli/Output.h"
#include "tools/cli/Stopwatch.h"

namespace tw::cli {

Error benchCommand(const Options &options, const Specialization &fixed, json::Object &report) {
  // The extension also keeps the trace from overwriting one of the model's own files.
  if (options.trace && !StringRef(*options.trace).ends_with_insensitive(".json"))
    return makeError(ErrorKind::Usage, "--trace {}: the file's name must end in .json",
                     *options.trace);
  Stopwatch opening;
  Model model = TW_TRY(Model::open(options, fixed));
  double openSeconds = opening.seconds();
  NamedTensors inputs = TW_TRY(gatherInputs(options, model));

  Measurement measurement = TW_TRY(measure(model, inputs, options.seconds));
  measurement.wasLoaded = isCompiledModel(options.model);
  measurement.openSeconds = openSeconds;
  if (options.json)
    report = toJson(measurement);
  else
    printTable(measurement);
  return options.trace ? writeFile(*options.trace, {toTrace(measurement)}) : Error::success();
}

} // namespace tw::cli
