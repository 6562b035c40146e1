// `tenweld run`: one call of a model, with its outputs printed or saved.

#include "tools/cli/Commands.h"
#include "tools/cli/Inputs.h"
#include "tools/cli/Literal.h"
#include "tools/cli/Npy.h"
#include "tools/cli/Output.h"

#include "llvm/ADT/SmallString.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

namespace tw::cli {

static Error saveOutputs(StringRef folder, ArrayRef<std::string> names, ArrayRef<Tensor> outputs) {
  if (std::error_code code = llvm::sys::fs::create_directories(folder, /*IgnoreExisting=*/true,
                                                               llvm::sys::fs::all_all))
    return makeError(ErrorKind::System, "cannot create the folder {}: {}", folder, code.message());
  SmallVector<std::string> files = fileNamesFor(names);
  for (auto [name, file, output] : llvm::zip_equal(names, files, outputs)) {
    llvm::SmallString<256> path = folder;
    llvm::sys::path::append(path, file + ".npy");
    if (Error error = writeNpy(path, output))
      return error;
    printLine("{}: {} -> {}", name, formatType(output), path.str());
  }
  return Error::success();
}

Error runCommand(const Options &options, const Specialization &fixed) {
  Expected<Model> model = Model::open(options, fixed);
  if (!model)
    return model.takeError();
  Expected<NamedTensors> inputs = gatherInputs(options, *model);
  if (!inputs)
    return inputs.takeError();
  SmallVector<Tensor> outputs;
  if (Error error = model->run(*inputs, outputs))
    return error;

  SmallVector<std::string> names = model->outputNames();
  if (options.outputFolder)
    return saveOutputs(*options.outputFolder, names, outputs);
  for (auto [name, output] : llvm::zip_equal(names, outputs))
    printLine("{}: {} = {}", name, formatType(output), formatValues(output));
  return Error::success();
}

} // namespace tw::cli
