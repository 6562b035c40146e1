#include "runtime/core/Signature.h"

#include <fmt/format.h>

#include <algorithm>

namespace tw::rt {

std::string TensorInfo::typeText() const {
  if (!dims)
    return fmt::format("{}[...]", tw_dtype_name(dtype));
  std::vector<std::string> sizes;
  for (const Dim &dim : *dims)
    sizes.push_back(dim.size < 0 ? dim.name : std::to_string(dim.size));
  return fmt::format("{}[{}]", tw_dtype_name(dtype), fmt::join(sizes, ", "));
}

std::string typeTextOf(const tw_tensor &tensor) {
  return fmt::format("{}[{}]", tw_dtype_name(tensor.dtype),
                     fmt::join(std::span(tensor.shape, tensor.rank), ", "));
}

std::optional<int64_t> bytesOf(const tw_tensor &tensor) {
  auto bytes = static_cast<int64_t>(tw_dtype_size(tensor.dtype));
  for (int64_t size : std::span(tensor.shape, tensor.rank))
    if (size < 0 || __builtin_mul_overflow(bytes, size, &bytes))
      return std::nullopt;
  return bytes;
}

Failure checkWellFormed(const tw_tensor &input, const std::string &name, bool needsData) {
  if (tw_dtype_size(input.dtype) == 0)
    return fail(TW_ERROR_INPUT, "input \"{}\" has the unknown type number {}", name, input.dtype);
  if (input.rank > 0 && !input.shape)
    return fail(TW_ERROR_INPUT, "input \"{}\" has rank {}, but its shape is null", name,
                input.rank);
  std::optional<int64_t> bytes = bytesOf(input);
  if (!bytes)
    return fail(TW_ERROR_INPUT, "input \"{}\" is {}, which no tensor can be", name,
                typeTextOf(input));
  if (needsData && *bytes > 0 && !input.data)
    return fail(TW_ERROR_INPUT, "input \"{}\" is {}, but its data is null", name,
                typeTextOf(input));
  return nullptr;
}

Signature::Signature(std::vector<TensorInfo> inputs, std::vector<TensorInfo> outputs)
    : numInputs(inputs.size()), tensors(std::move(inputs)) {
  std::ranges::move(outputs, std::back_inserter(tensors));
  for (const TensorInfo &tensor : tensors) {
    std::vector<tw_dim> &dims = dimViews.emplace_back();
    if (tensor.dims)
      for (const TensorInfo::Dim &dim : *tensor.dims)
        dims.push_back({dim.size, dim.name.empty() ? nullptr : dim.name.c_str()});
    views.push_back(
        {tensor.name.c_str(), tensor.dtype, tensor.dims ? std::ssize(dims) : -1, dims.data()});
  }
}

std::string Signature::listInputs() const {
  if (numInputs == 0)
    return "the model has no inputs";
  std::vector<std::string_view> names;
  for (const tw_tensor_info &input : inputs())
    names.emplace_back(input.name);
  return fmt::format("the model's inputs are \"{}\"", fmt::join(names, "\", \""));
}

Failure Signature::order(std::span<const tw_tensor> given,
                         std::vector<const tw_tensor *> &ordered) const {
  ordered.assign(numInputs, nullptr);
  for (size_t position = 0; position < given.size(); ++position) {
    const char *name = given[position].name;
    size_t index = position;
    if (name && (index >= numInputs || tensors[index].name != name)) {
      index =
          std::ranges::find(tensors, std::string_view(name), &TensorInfo::name) - tensors.begin();
      if (index >= numInputs)
        return fail(TW_ERROR_INPUT, "unknown input \"{}\"; {}", name, listInputs());
    }
    if (index >= numInputs)
      return fail(TW_ERROR_INPUT, "too many inputs: got {}, but {}", given.size(), listInputs());
    if (ordered[index])
      return fail(TW_ERROR_INPUT, "input \"{}\" is given twice", tensors[index].name);
    ordered[index] = &given[position];
  }
  for (size_t index = 0; index < numInputs; ++index)
    if (!ordered[index])
      return fail(TW_ERROR_INPUT, "missing input \"{}\" of type {}; {}", tensors[index].name,
                  tensors[index].typeText(), listInputs());
  return nullptr;
}

static Failure checkType(const tw_tensor &input, const TensorInfo &info,
                         std::span<const tw_dim> dims) {
  auto mismatch = [&](const char *what) {
    return fail(TW_ERROR_INPUT, "input \"{}\" has the wrong {}: expected {}, but got {}", info.name,
                what, info.typeText(), typeTextOf(input));
  };
  if (input.dtype != info.dtype)
    return mismatch("type");
  if (info.dims && input.rank != dims.size())
    return mismatch("rank");
  for (size_t axis = 0; axis < dims.size(); ++axis)
    if (dims[axis].size >= 0 && dims[axis].size != input.shape[axis])
      return mismatch("shape");
  return nullptr;
}

Failure Signature::match(std::span<const tw_tensor> given, bool needsData,
                         std::vector<const tw_tensor *> &ordered) const {
  TW_RT_TRY(order(given, ordered));
  for (size_t index = 0; index < numInputs; ++index)
    TW_RT_TRY(check(index, *ordered[index], needsData));
  return nullptr;
}

Failure Signature::check(size_t index, const tw_tensor &given, bool needsData) const {
  TW_RT_TRY(checkWellFormed(given, tensors[index].name, needsData));
  return checkType(given, tensors[index], dimViews[index]);
}

} // namespace tw::rt
