// Tenweld's C++20 API for compiling a model in this process, over tenweld/compiler.h. Unlike
// tenweld/runtime.hpp, this header needs libtenweld.

#ifndef TENWELD_COMPILER_HPP
#define TENWELD_COMPILER_HPP

#include "tenweld/compiler.h"
#include "tenweld/generate.hpp"

#include <map>

namespace tenweld {

/// The fields are those of `tw_compile_options`, and an empty string stands for null.
struct CompileOptions {
  // NOLINTBEGIN(readability-redundant-member-init): a caller may leave any out without a warning.
  std::string device{};
  std::string arch{};
  std::string precision{};
  size_t threads = 0;
  std::map<std::string, int64_t> dims{};
  std::vector<View> bindings{};
  bool aheadOfTime = false;
  std::vector<std::string> outputs{};
  bool generates = false;
  // NOLINTEND(readability-redundant-member-init)
};

namespace detail {

template <typename Result = tw_model, typename Compile, typename... Source>
Result *compileWith(Compile function, const CompileOptions &options, Source... source) {
  std::vector<tw_fixed_dim> dims;
  dims.reserve(options.dims.size());
  for (const auto &[name, size] : options.dims)
    dims.push_back({name.c_str(), size});
  TensorArray bindings(options.bindings);
  std::vector<const char *> outputs;
  outputs.reserve(options.outputs.size());
  for (const std::string &name : options.outputs)
    outputs.push_back(name.c_str());

  tw_compile_options plain{};
  plain.struct_size = sizeof(plain);
  plain.device = orNull(options.device);
  plain.arch = orNull(options.arch);
  plain.precision = orNull(options.precision);
  plain.threads = options.threads;
  plain.dims = dims.data();
  plain.dim_count = dims.size();
  plain.bindings = bindings.data();
  plain.binding_count = options.bindings.size();
  plain.ahead_of_time = options.aheadOfTime;
  plain.outputs = outputs.data();
  plain.output_count = outputs.size();
  plain.generates = options.generates;
  return make<Result>(function, source..., &plain);
}

} // namespace detail

/// Compiles IR text if the name ends in ".mlir", and otherwise ONNX.
inline Model compile(const std::filesystem::path &path, const CompileOptions &options = {}) {
  return Model(detail::compileWith(tw_compile_file, options, path.c_str()));
}

/// Compiles an ONNX model in memory, which cannot have external data.
inline Model compile(std::span<const std::byte> onnx, const CompileOptions &options = {}) {
  return Model(detail::compileWith(tw_compile_onnx, options, onnx.data(), onnx.size()));
}

/// Takes a decoder's file or a folder, as `tw_compile_generator` does.
inline Generator compileGenerator(const std::filesystem::path &path,
                                  const CompileOptions &options = {}) {
  return Generator(detail::compileWith<tw_generator>(tw_compile_generator, options, path.c_str()));
}

/// Writes a .twm file, for `load`.
inline void save(const Model &model, const std::filesystem::path &path) {
  check(tw_model_save(model.get(), path.c_str()));
}

/// Returns the inputs that have an initializer, which a run may override by name.
inline std::vector<tw_tensor_info> optionalInputs(const Model &model) {
  return detail::collect(model.get(), tw_model_optional_input);
}

/// Returns how many times the model has been compiled so far.
inline size_t compilations(const Model &model) { return tw_model_compilations(model.get()); }

} // namespace tenweld

#endif
