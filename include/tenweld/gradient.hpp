// Tenweld's C++20 API for gradients. It is inline code over tenweld/gradient.h.
//
//   tenweld::Value loss = mean(square(matmul(x, w) - y));
//   graph.output("next", w - 0.1 * grad(loss, w));

#ifndef TENWELD_GRADIENT_HPP
#define TENWELD_GRADIENT_HPP

#include "tenweld/gradient.h"
#include "tenweld/graph.hpp"

#include <map>

namespace tenweld {

/// Returns the gradient of `output` with respect to each of `inputs`; see `tw_op_gradients`.
inline std::vector<Value> gradients(const Value &output, List<Value> inputs,
                                    const Value &cotangent = {}) {
  return output.graph().callForMany(inputs.size(), tw_op_gradients, output.get(), cotangent.get(),
                                    detail::Handles(inputs).values.data(), inputs.size());
}

inline Value grad(const Value &output, const Value &input) {
  return gradients(output, {input}).front();
}

inline Value variable(const Value &x) { return detail::on(tw_op_variable, x); }
inline Value stopGradient(const Value &x) { return detail::on(tw_op_stop_gradient, x); }

/// An ONNX model as a function of its inputs and its weights.
class Module {
public:
  explicit Module(const std::filesystem::path &path)
      : handle(detail::make<tw_module>(tw_module_read_file, path.c_str())) {}
  explicit Module(std::span<const std::byte> onnx)
      : handle(detail::make<tw_module>(tw_module_read_onnx, onnx.data(), onnx.size())) {}
  tw_module *get() const { return handle.get(); }

  std::vector<std::string> inputs() const { return collect(tw_module_input_name); }
  std::vector<std::string> outputs() const { return collect(tw_module_output_name); }
  /// The views point into the module.
  std::vector<View> weights() const {
    std::vector<View> views;
    while (const tw_tensor *weight = tw_module_weight(get(), views.size()))
      views.emplace_back(*weight);
    return views;
  }

  /// Returns the outputs. `given` must have every input, and may override any of the weights.
  std::vector<Value> operator()(const std::map<std::string, Value> &given) const {
    std::vector<const char *> names;
    std::vector<Value> values;
    for (const auto &[name, value] : given) {
      names.push_back(name.c_str());
      values.push_back(value);
    }
    detail::Handles handles(values);
    return handles.graph.callForMany(outputs().size(), tw_module_call, get(), names.data(),
                                     handles.values.data(), names.size());
  }

private:
  std::vector<std::string> collect(const char *(*at)(const tw_module *, size_t)) const {
    std::vector<std::string> names;
    while (const char *name = at(get(), names.size()))
      names.emplace_back(name);
    return names;
  }

  detail::Handle<tw_module, tw_module_free> handle;
};

} // namespace tenweld

#endif
