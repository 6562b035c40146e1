// `tenweld run`: one call of a model, with its outputs printed or saved.

#include "ir/support/Try.h"
#include "tools/cli/Commands.h"
#include "tools/cli/Inputs.h"
#include "tools/cli/Literal.h"
#include "tools/cli/Npy.h"
#include "tools/cli/Output.h"
#include "tools/cli/Progress.h"

#include "llvm/ADT/SmallString.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

namespace tw::cli {

/// File systems allow 255 bytes, and a number and an extension may follow.
constexpr size_t longestName = 200;

static std::string portableName(StringRef name) {
  std::string result = name.take_front(longestName).str();
  for (char &character : result)
    if (!llvm::isAlnum(character) && character != '.' && character != '-')
      character = '_';
  // Such a file would be hidden, or taken for an option.
  if (result.empty() || result.front() == '.' || result.front() == '-')
    result.replace(0, 1, "_");
  return result;
}

/// A portable file name, less its extension, for each of `names`. No two are equal, even where
/// case is ignored. A name that is portable already is kept, unless an earlier one equals it.
static SmallVector<std::string> fileNamesFor(ArrayRef<std::string> names) {
  SmallVector<std::string> files(names.size());
  llvm::StringSet<> taken;
  auto claim = [&](StringRef file) { return taken.insert(file.lower()).second; };
  for (auto [name, file] : llvm::zip(names, files))
    if (portableName(name) == name && claim(name))
      file = name;
  for (auto [name, file] : llvm::zip(names, files)) {
    if (!file.empty())
      continue;
    file = portableName(name);
    for (int number = 2; !claim(file); ++number)
      file = fmt::format("{}-{}", portableName(name), number);
  }
  return files;
}

Error runCommand(const Options &options, const Specialization &fixed, json::Object &report) {
  Model model = TW_TRY(Model::open(options, fixed));
  NamedTensors inputs = TW_TRY(gatherInputs(options, model));
  SmallVector<Tensor> outputs;
  TW_TRY(withProgress("running", [&] { return model.run(inputs, outputs); }));

  const std::optional<std::string> &folder = options.outputFolder;
  if (folder)
    if (std::error_code code = llvm::sys::fs::create_directories(*folder, /*IgnoreExisting=*/true,
                                                                 llvm::sys::fs::all_all))
      return makeError(ErrorKind::System, "cannot create the folder {}: {}", *folder,
                       code.message());
  SmallVector<std::string> names = model.outputNames();
  SmallVector<std::string> files = fileNamesFor(names);
  json::Array entries;
  for (auto [name, file, output] : llvm::zip_equal(names, files, outputs)) {
    json::Object entry = describeTensor(name, output);
    if (folder) {
      llvm::SmallString<256> path(*folder);
      llvm::sys::path::append(path, file + ".npy");
      TW_TRY(writeNpy(path, output));
      printLine("{}: {} -> {}", name, formatType(output), path.str());
      entry["file"] = json::fixUTF8(path);
    } else if (options.json) {
      entry["values"] = valuesOf(output);
    } else {
      printLine("{}: {} = {}", name, formatType(output), formatValues(output));
    }
    entries.push_back(std::move(entry));
  }
  report = json::Object{{"device", tw_last_run_device()}, {"outputs", std::move(entries)}};
  return Error::success();
}

} // namespace tw::cli
