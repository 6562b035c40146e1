// Calling a model through the C API, for tests.

#pragma once

#include "tenweld/runtime.h"

#include <gmock/gmock.h>

#include <memory>
#include <string>
#include <vector>

namespace tw::test {

struct FreeModel {
  void operator()(tw_model *model) const { tw_model_free(model); }
};
using ModelPtr = std::unique_ptr<tw_model, FreeModel>;

/// Frees `error` and gives "kind: message", or "ok" for none.
inline std::string outcomeOf(tw_error *error) {
  if (!error)
    return "ok";
  const std::vector<std::string> kinds = {"model",  "input",    "usage",
                                          "system", "internal", "cancelled"};
  std::string text = kinds.at(tw_error_get_kind(error)) + ": " + tw_error_get_message(error);
  tw_error_free(error);
  return text;
}

/// A tensor that owns its elements.
struct HostTensor {
  tw_tensor view() const {
    return {name.empty() ? nullptr : name.c_str(), dtype, shape.size(), shape.data(),
            bytes.empty() ? nullptr : bytes.data()};
  }

  template <typename T>
  std::vector<T> elements() const {
    const auto *first = reinterpret_cast<const T *>(bytes.data());
    size_t count = bytes.size() / sizeof(T);
    return {first, first + count};
  }

  std::string name;
  tw_dtype dtype;
  std::vector<int64_t> shape;
  std::vector<std::byte> bytes;
};

template <typename T>
HostTensor tensorOf(std::string name, tw_dtype dtype, std::vector<int64_t> shape,
                    const std::vector<T> &elements) {
  const auto *first = reinterpret_cast<const std::byte *>(elements.data());
  return {std::move(name), dtype, std::move(shape), {first, first + elements.size() * sizeof(T)}};
}

inline HostTensor floats(std::string name, std::vector<int64_t> shape,
                         const std::vector<float> &elements) {
  return tensorOf(std::move(name), TW_F32, std::move(shape), elements);
}

inline HostTensor integers(std::string name, std::vector<int64_t> shape,
                           const std::vector<int64_t> &elements) {
  return tensorOf(std::move(name), TW_I64, std::move(shape), elements);
}

/// An output allocator whose `user` is a `std::vector<HostTensor>`.
inline bool appendOutput(void *user, size_t, const tw_tensor *output, size_t bytes, void **data) {
  auto &outputs = *static_cast<std::vector<HostTensor> *>(user);
  outputs.push_back({output->name,
                     output->dtype,
                     {output->shape, output->shape + output->rank},
                     std::vector<std::byte>(bytes)});
  *data = outputs.back().bytes.data();
  return true;
}

struct Result {
  std::string outcome;
  std::vector<HostTensor> outputs;
};

inline Result runModel(const ModelPtr &model, const std::vector<HostTensor> &inputs) {
  std::vector<tw_tensor> views;
  views.reserve(inputs.size());
  for (const HostTensor &input : inputs)
    views.push_back(input.view());
  Result result;
  result.outcome = outcomeOf(
      tw_model_run(model.get(), views.data(), views.size(), appendOutput, &result.outputs));
  return result;
}

/// The elements of a model's first output, which must be f32.
inline std::vector<float> floatResult(const ModelPtr &model,
                                      const std::vector<HostTensor> &inputs) {
  Result result = runModel(model, inputs);
  EXPECT_EQ(result.outcome, "ok");
  return result.outputs.empty() ? std::vector<float>() : result.outputs[0].elements<float>();
}

/// "x: f32[batch, 4]", with "?" for what is not known.
inline std::string describe(const tw_tensor_info *info) {
  std::string text = std::string(info->name) + ": " + tw_dtype_name(info->dtype) + "[";
  for (int64_t axis = 0; axis < info->rank; ++axis) {
    const tw_dim &dim = info->dims[axis];
    const char *name = dim.name ? dim.name : "?";
    text += (axis > 0 ? ", " : "") + (dim.size < 0 ? name : std::to_string(dim.size));
  }
  return text + "]";
}

} // namespace tw::test
