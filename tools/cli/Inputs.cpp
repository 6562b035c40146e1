// Reads the NAME=VALUE options, and makes up the inputs that they leave out.

#include "tools/cli/Inputs.h"

#include "tools/cli/Literal.h"
#include "tools/cli/Npy.h"
#include "tools/cli/Output.h"

#include <random>

namespace tw::cli {
namespace {

/// Small, so that the interpreter is quick, and odd, so that every tile has a remainder.
constexpr int64_t defaultSize = 7;

Error givenTwice(StringRef option, StringRef name) {
  return makeError(ErrorKind::Usage, "{} names \"{}\" twice", option, name);
}

Expected<DimValues> parseSizes(StringRef option, ArrayRef<std::string> entries) {
  DimValues sizes;
  for (StringRef entry : entries) {
    auto [name, text] = entry.rsplit('=');
    int64_t size = 0;
    if (text.getAsInteger(10, size) || size < 0)
      return makeError(ErrorKind::Usage, "{} {}: expected NAME=N, where N is 0 or more", option,
                       entry);
    if (!sizes.try_emplace(name, size).second)
      return givenTwice(option, name);
  }
  return sizes;
}

/// A name may itself hold '=', so the longest that fits is meant.
const tw_tensor_info *inputNamedBy(StringRef entry, ArrayRef<tw_tensor_info> infos) {
  const tw_tensor_info *found = nullptr;
  for (const tw_tensor_info &info : infos)
    if (entry.starts_with(std::string(info.name) + "=") &&
        (!found || std::strlen(info.name) > std::strlen(found->name)))
      found = &info;
  return found;
}

Expected<NamedTensors> readInputs(ArrayRef<std::string> entries, ArrayRef<tw_tensor_info> infos) {
  NamedTensors inputs;
  for (StringRef entry : entries) {
    const tw_tensor_info *info = inputNamedBy(entry, infos);
    if (!info) {
      auto names = llvm::map_to_vector(infos, [](auto &input) { return StringRef(input.name); });
      return makeError(ErrorKind::Input, "unknown input \"{}\"; the model takes {}",
                       entry.split('=').first,
                       names.empty() ? "none" : '"' + llvm::join(names, "\", \"") + '"');
    }
    StringRef value = entry.drop_front(std::strlen(info->name) + 1);
    Expected<Tensor> tensor =
        isLiteral(value) ? parseLiteral(value, static_cast<DType>(info->dtype)) : readNpy(value);
    if (!tensor)
      return makeError(ErrorKind::Input, "input \"{}\": {}", info->name,
                       toString(tensor.takeError()));
    if (!inputs.try_emplace(info->name, std::move(*tensor)).second)
      return givenTwice("--input", info->name);
  }
  return inputs;
}

ArrayRef<tw_dim> dimsOf(const tw_tensor_info &info) {
  return {info.dims, static_cast<size_t>(std::max<int64_t>(info.rank, 0))};
}

/// The sizes of named dimensions that --size and the given inputs settle.
Expected<DimValues> settledSizes(const Options &options, ArrayRef<tw_tensor_info> infos,
                                 const NamedTensors &given) {
  Expected<DimValues> sizes = parseSizes("--size", options.sizes);
  if (!sizes)
    return sizes;
  llvm::SmallSetVector<StringRef, 4> names;
  DimValues seen;
  for (const tw_tensor_info &info : infos) {
    Tensor tensor = given.lookup(info.name);
    for (auto [axis, dim] : llvm::enumerate(dimsOf(info))) {
      if (!dim.name)
        continue;
      names.insert(dim.name);
      if (std::ssize(tensor.shape) == info.rank)
        seen.try_emplace(dim.name, tensor.shape[axis]);
    }
  }
  for (const auto &[name, size] : *sizes) {
    if (!names.contains(name))
      return makeError(
          ErrorKind::Usage, "--size: the inputs have no free dimension \"{}\"; {}", name,
          names.empty() ? "all are fixed" : "they have \"" + llvm::join(names, "\", \"") + '"');
    if (int64_t actual = seen.try_emplace(name, size).first->second; actual != size)
      return makeError(ErrorKind::Usage, "--size {}={} contradicts an input, where it is {}", name,
                       size, actual);
  }
  return seen;
}

/// Integers are 0 or 1, so that they are valid as token ids and as masks.
void fillRandomly(Tensor &tensor, std::mt19937_64 &engine) {
  withCppType(tensor.dtype, [&]<typename T>(T) {
    std::normal_distribution<double> normal;
    for (T &element : tensor.elements<T>()) {
      if constexpr (FloatElement<T>)
        element = static_cast<T>(normal(engine));
      else
        element = static_cast<T>(engine() % 2);
    }
  });
}

Error addRandomInputs(uint64_t seed, DimValues sizes, ArrayRef<tw_tensor_info> infos,
                      llvm::raw_ostream &notes, NamedTensors &inputs) {
  std::mt19937_64 engine(seed);
  SmallVector<std::string> made;
  SmallVector<std::string> defaults;
  for (const tw_tensor_info &info : infos) {
    if (inputs.contains(info.name))
      continue;
    if (info.rank < 0)
      return makeError(ErrorKind::Input, "input \"{}\" declares no shape; give it with --input",
                       info.name);
    SmallVector<int64_t> shape;
    for (const tw_dim &dim : dimsOf(info)) {
      if (dim.name && sizes.try_emplace(dim.name, defaultSize).second)
        defaults.push_back(fmt::format("{}={}", dim.name, defaultSize));
      if (dim.name)
        shape.push_back(sizes.lookup(dim.name));
      else
        shape.push_back(dim.size < 0 ? defaultSize : dim.size);
    }
    Tensor &tensor = inputs[info.name];
    if (Error error = Tensor::zeros(static_cast<DType>(info.dtype), shape).moveInto(tensor))
      return error;
    fillRandomly(tensor, engine);
    made.push_back(fmt::format("{} {}", info.name, formatType(tensor)));
  }
  if (!made.empty())
    notes << fmt::format("random inputs (seed {}): {}\n", seed, fmt::join(made, ", "));
  if (!defaults.empty())
    notes << fmt::format("default sizes (set them with --size): {}\n", fmt::join(defaults, ", "));
  return Error::success();
}

} // namespace

Expected<Specialization> readSpecialization(const Options &options) {
  Specialization fixed;
  if (Error error = parseSizes("--dim", options.dims).moveInto(fixed.dims))
    return error;
  for (StringRef entry : options.bindings) {
    auto [name, path] = entry.split('=');
    if (fixed.bindings.contains(name))
      return givenTwice("--bind", name);
    if (Error error = readNpy(path).moveInto(fixed.bindings[name]))
      return error;
  }
  return fixed;
}

Expected<NamedTensors> gatherInputs(const Options &options, const Model &model) {
  SmallVector<tw_tensor_info> infos = model.inputs();
  Expected<NamedTensors> inputs = readInputs(options.inputs, infos);
  if (!inputs || !options.seed)
    return inputs;
  Expected<DimValues> sizes = settledSizes(options, infos, *inputs);
  if (!sizes)
    return sizes.takeError();
  llvm::raw_ostream &notes = options.json ? llvm::errs() : llvm::outs();
  if (Error error = addRandomInputs(*options.seed, std::move(*sizes), infos, notes, *inputs))
    return error;
  return inputs;
}

} // namespace tw::cli
