// Checks the options against the declared inputs, and applies them.

#include "ir/frontend/onnx/ImportInputs.h"

#include "ir/support/Suggestion.h"
#include "ir/support/Try.h"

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

static Names dimensionsOf(ArrayRef<const Port *> ports) {
  Names dims;
  for (const Port *port : ports)
    if (port->shape)
      for (const Expr &dim : *port->shape)
        if (std::optional<StringRef> symbol = dim.asSymbol())
          dims.insert(*symbol);
  return dims;
}

static Error checkOptions(const Model &model, ArrayRef<const Port *> declared,
                          const ImportOptions &options) {
  Names inputs;
  for (const Port &port : llvm::concat<const Port>(model.inputs(), model.optionalInputs()))
    inputs.insert(port.name);
  Names dims = dimensionsOf(declared);
  dims.insert_range(llvm::make_second_range(model.placeholders()));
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
static DimValues fixedDims(const Model &model, ArrayRef<const Port *> declared,
                           const ImportOptions &options) {
  DimValues dims = options.dims;
  for (const auto &[name, placeholder] : model.placeholders())
    if (options.dims.contains(placeholder))
      dims.try_emplace(name, options.dims.lookup(placeholder));
  for (const Port *port : declared) {
    auto bound = options.bound.find(port->name);
    if (bound == options.bound.end() || !port->shape)
      continue;
    for (auto [dim, size] : llvm::zip(*port->shape, bound->second.shape))
      if (std::optional<StringRef> symbol = dim.asSymbol())
        dims.try_emplace(*symbol, size);
  }
  return dims;
}

/// Renames the dimensions that are not fixed, so that exactly the `namesakes` share their names.
static void renameAxes(const Model &model, Namesakes namesakes, llvm::StringSet<> taken,
                       llvm::MutableArrayRef<Input> inputs) {
  llvm::StringSet<> seen;
  for (Input &input : inputs) {
    if (!input.shape)
      continue;
    for (auto [axis, dim] : llvm::enumerate(*input.shape)) {
      std::optional<StringRef> name = dim.asSymbol();
      if (name && namesakes == Namesakes::All && model.placeholders().contains(*name))
        dim = Expr::symbol(model.placeholders().at(*name));
      else if (name && namesakes == Namesakes::None && !seen.insert(*name).second)
        dim = nameDimension(input.name, axis, taken);
    }
  }
}

Expected<SmallVector<Input>> applyOptions(const Model &model, const ImportOptions &options) {
  SmallVector<const Port *> declared(llvm::make_pointer_range(model.inputs()));
  for (const Port &port : model.optionalInputs())
    if (options.replaced.contains(port.name) || options.bound.contains(port.name))
      declared.push_back(&port);
  TW_TRY(checkOptions(model, declared, options));
  DimValues dims = fixedDims(model, declared, options);
  SmallVector<Input> inputs;
  for (const Port &port : llvm::make_pointee_range(declared)) {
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
  renameAxes(model, options.namesakes, {llvm::from_range, dimensionsOf(declared)}, inputs);
  return inputs;
}

Expr nameDimension(StringRef tensor, size_t axis, llvm::StringSet<> &taken) {
  std::string name = fmt::format("{}_dim{}", tensor, axis);
  while (!taken.insert(name).second)
    name += '_';
  return Expr::symbol(name);
}

} // namespace tw::onnx
