// Reads the NAME=VALUE options, and makes up the inputs that they leave out.

#include "tools/cli/Inputs.h"

#include "ir/support/Suggestion.h"
#include "ir/support/Try.h"
#include "tools/cli/Literal.h"
#include "tools/cli/Npy.h"
#include "tools/cli/Npz.h"
#include "tools/cli/Output.h"

#include "llvm/Support/FileSystem.h"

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

/// A .npy file, or from a .npz file the array called `name`, or else its only one.
Expected<Tensor> readArray(StringRef path, StringRef name) {
  if (!isNpz(path))
    return readNpy(path);
  NamedArrays arrays = TW_TRY(readNpz(path));
  for (const auto &[key, array] : arrays)
    if (key == name || arrays.size() == 1)
      return array;
  auto keys = llvm::to_vector_of<StringRef>(llvm::make_first_range(arrays));
  return makeError(ErrorKind::Input, "{} has no array \"{}\"; it has {}", path, name,
                   listKnownNames(name, keys));
}

Error checkIsInput(StringRef name, ArrayRef<tw_tensor_info> infos) {
  auto names = llvm::map_to_vector(infos, [](auto &input) { return StringRef(input.name); });
  if (llvm::is_contained(names, name))
    return Error::success();
  return makeError(ErrorKind::Input, "unknown input \"{}\"; the model takes {}", name,
                   listKnownNames(name, names));
}

/// The tensors that one --input gives.
Expected<NamedArrays> readEntry(StringRef entry, ArrayRef<tw_tensor_info> infos) {
  const tw_tensor_info *info = inputNamedBy(entry, infos);
  // A folder's name may hold '=' too.
  if (!info && isNpz(entry) && (!entry.contains('=') || llvm::sys::fs::exists(entry)))
    return readNpz(entry);
  if (!info)
    return checkIsInput(entry.split('=').first, infos);
  StringRef value = entry.drop_front(std::strlen(info->name) + 1);
  Expected<Tensor> tensor = isLiteral(value) && !isNpz(value)
                                ? parseLiteral(value, static_cast<DType>(info->dtype))
                                : readArray(value, info->name);
  if (!tensor)
    return makeError(ErrorKind::Input, "input \"{}\": {}", info->name,
                     toString(tensor.takeError()));
  return NamedArrays{{info->name, std::move(*tensor)}};
}

Expected<NamedTensors> readInputs(ArrayRef<std::string> entries, ArrayRef<tw_tensor_info> infos) {
  NamedTensors inputs;
  for (StringRef entry : entries) {
    NamedArrays arrays = TW_TRY(readEntry(entry, infos));
    for (const auto &[name, array] : arrays) {
      TW_TRY(checkIsInput(name, infos));
      if (!inputs.try_emplace(name, array).second)
        return givenTwice("--input", name);
    }
  }
  return inputs;
}

ArrayRef<tw_dim> dimsOf(const tw_tensor_info &info) {
  return {info.dims, static_cast<size_t>(std::max<int64_t>(info.rank, 0))};
}

/// What --size says. As with --dim, a placeholder stands for each free dimension that had it.
Expected<DimValues> readSizes(const Options &options, ArrayRef<StringRef> free) {
  DimValues sizes = TW_TRY(parseSizes("--size", options.sizes));
  auto isFree = [&](StringRef name) { return llvm::is_contained(free, name); };
  if (llvm::all_of(sizes.keys(), isFree) || isCompiledModel(options.model))
    return sizes;
  Source source = TW_TRY(Source::open(options.model, options.outputs));
  DimValues expanded = sizes;
  if (const std::optional<onnx::Model> &model = source.onnxModel()) {
    for (const auto &[name, placeholder] : model->placeholders()) {
      if (!isFree(name) || !sizes.contains(placeholder))
        continue;
      expanded.try_emplace(name, sizes.lookup(placeholder));
      expanded.erase(placeholder);
    }
  }
  return expanded;
}

/// The sizes of named dimensions that --size and the given inputs settle.
Expected<DimValues> settledSizes(const Options &options, ArrayRef<tw_tensor_info> infos,
                                 const NamedTensors &given) {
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
  DimValues sizes = TW_TRY(readSizes(options, names.getArrayRef()));
  for (const auto &[name, size] : sizes) {
    if (!names.contains(name))
      return makeError(ErrorKind::Usage,
                       "--size: the inputs have no free dimension \"{}\"; they have {}", name,
                       listKnownNames(name, names.getArrayRef()));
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

/// Optimum names the length of a decoder's mask "past_sequence_length + sequence_length".
int64_t defaultSizeOf(StringRef name, const DimValues &sizes) {
  int64_t sum = 0;
  for (StringRef term : llvm::split(name, " + ")) {
    auto found = sizes.find(term);
    sum += std::min(found == sizes.end() ? defaultSize : found->second, INT64_MAX - sum);
  }
  return sum;
}

Error addRandomInputs(uint64_t seed, DimValues sizes, ArrayRef<tw_tensor_info> infos,
                      NamedTensors &inputs) {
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
      if (dim.name && sizes.try_emplace(dim.name, defaultSizeOf(dim.name, sizes)).second)
        defaults.push_back(fmt::format("{}={}", dim.name, sizes.lookup(dim.name)));
      if (dim.name)
        shape.push_back(sizes.lookup(dim.name));
      else
        shape.push_back(dim.size < 0 ? defaultSize : dim.size);
    }
    Tensor tensor = TW_TRY(Tensor::zeros(static_cast<DType>(info.dtype), shape));
    fillRandomly(tensor, engine);
    inputs[info.name] = tensor;
    made.push_back(fmt::format("{} {}", info.name, formatType(tensor)));
  }
  if (!made.empty())
    printLine("random inputs (seed {}): {}", seed, fmt::join(made, ", "));
  if (!defaults.empty())
    printLine("default sizes (set them with --size): {}", fmt::join(defaults, ", "));
  return Error::success();
}

} // namespace

Expected<Specialization> readSpecialization(const Options &options) {
  Specialization fixed{.outputs = options.outputs, .generates = options.generates};
  fixed.dims = TW_TRY(parseSizes("--dim", options.dims));
  for (StringRef entry : options.bindings) {
    auto [name, path] = entry.split('=');
    if (fixed.bindings.contains(name))
      return givenTwice("--bind", name);
    fixed.bindings[name] = TW_TRY(readArray(path, name));
  }
  return fixed;
}

Expected<NamedTensors> gatherInputs(const Options &options, const Model &model) {
  SmallVector<tw_tensor_info> infos = model.inputs();
  SmallVector<tw_tensor_info> accepted = infos;
  accepted.append(model.optionalInputs());
  NamedTensors inputs = TW_TRY(readInputs(options.inputs, accepted));
  if (!options.seed)
    return inputs;
  DimValues sizes = TW_TRY(settledSizes(options, infos, inputs));
  TW_TRY(addRandomInputs(*options.seed, std::move(sizes), infos, inputs));
  return inputs;
}

} // namespace tw::cli
