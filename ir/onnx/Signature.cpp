// Checks the options against the declared inputs, and applies them.

#include "ir/onnx/Signature.h"

#include "ir/Suggestion.h"
#include "ir/Try.h"

#include "llvm/ADT/SetVector.h"

namespace tw::onnx {

using Names = llvm::SetVector<StringRef>;

template <typename T>
static Error checkNames(const llvm::StringMap<T> &given, const Names &known, StringRef noun) {
  for (StringRef name : given.keys())
    if (!known.contains(name))
      return modelLacks(noun, name, known.getArrayRef());
  return Error::success();
}

static Error checkOptions(ArrayRef<Port> declared, const ImportOptions &options) {
  Names inputs;
  Names dims;
  for (const Port &port : declared) {
    inputs.insert(port.name);
    if (port.shape)
      for (const Expr &dim : *port.shape)
        if (std::optional<StringRef> symbol = dim.asSymbol())
          dims.insert(*symbol);
  }
  TW_TRY(checkNames(options.dims, dims, "dimension"));
  TW_TRY(checkNames(options.shapes, inputs, "input"));
  TW_TRY(checkNames(options.values, inputs, "input"));
  TW_TRY(checkNames(options.bound, inputs, "input"));
  for (const auto &[name, size] : options.dims)
    if (size < 0)
      return makeError(ErrorKind::Usage, "the dimension \"{}\" cannot be {}", name, size);
  return Error::success();
}

static Error fixShape(Input &input, ArrayRef<int64_t> sizes) {
  Shape shape(sizes.begin(), sizes.end());
  auto fits = [](const Expr &dim, const Expr &size) { return !dim.asConstant() || dim == size; };
  if (input.shape && !std::ranges::equal(*input.shape, shape, fits))
    return makeError(ErrorKind::Input, "input \"{}\" needs the shape {}, not {}", input.name,
                     toString(*input.shape), toString(shape));
  input.shape = std::move(shape);
  return Error::success();
}

static Error fixValue(Input &input, const Tensor &value) {
  if (value.dtype != input.dtype)
    return makeError(ErrorKind::Input, "input \"{}\" needs the type {}, not {}", input.name,
                     nameOf(input.dtype), nameOf(value.dtype));
  input.value = &value;
  return fixShape(input, value.shape);
}

/// The sizes in `options.dims`, and those that the bound inputs imply.
static DimValues fixedDims(ArrayRef<Port> declared, const ImportOptions &options) {
  DimValues dims = options.dims;
  for (const Port &port : declared) {
    auto bound = options.bound.find(port.name);
    if (bound == options.bound.end() || !port.shape)
      continue;
    for (auto [dim, size] : llvm::zip(*port.shape, bound->second.shape))
      if (std::optional<StringRef> symbol = dim.asSymbol())
        dims.try_emplace(*symbol, size);
  }
  return dims;
}

Expected<SmallVector<Input>> applyOptions(ArrayRef<Port> declared, const ImportOptions &options) {
  TW_TRY(checkOptions(declared, options));
  DimValues dims = fixedDims(declared, options);
  SmallVector<Input> inputs;
  for (const Port &port : declared) {
    Input &input =
        inputs.emplace_back(Input{port.name, port.dtype.value_or(DType::F32), port.shape});
    if (input.shape)
      for (Expr &dim : *input.shape)
        dim = dim.withDims(dims);
    if (auto shape = options.shapes.find(port.name); shape != options.shapes.end())
      TW_TRY(fixShape(input, shape->second));
    if (auto value = options.values.find(port.name); value != options.values.end())
      TW_TRY(fixValue(input, value->second));
    if (auto value = options.bound.find(port.name); value != options.bound.end()) {
      TW_TRY(fixValue(input, value->second));
      input.isInSignature = false;
    }
  }
  return inputs;
}

Expr nameDimension(StringRef tensor, size_t axis, llvm::StringSet<> &taken) {
  std::string name = fmt::format("{}_dim{}", tensor, axis);
  while (!taken.insert(name).second)
    name += '_';
  return Expr::symbol(name);
}

} // namespace tw::onnx
