// Converts between the compiler's tensors and errors and those of the C API.

#include "tools/cli/CompiledModel.h"

#include "ir/support/Try.h"
#include "tools/capi/Compile.h"
#include "tools/cli/Progress.h"

#include "llvm/Support/raw_ostream.h"

namespace tw::cli {
namespace {

SmallVector<tw_tensor, 8> viewsOf(const NamedTensors &tensors) {
  SmallVector<tw_tensor, 8> views;
  for (const auto &entry : tensors) {
    const Tensor &tensor = entry.getValue();
    views.push_back({entry.getKeyData(), static_cast<tw_dtype>(tensor.dtype), tensor.shape.size(),
                     tensor.shape.data(), tensor.data.get()});
  }
  return views;
}

tw_compile_options requestFor(const Options &options) {
  return {.struct_size = sizeof(tw_compile_options),
          .device = options.device.c_str(),
          .arch = options.arch.c_str(),
          .threads = options.threads,
          .precision = options.precision.c_str()};
}

SmallVector<tw_tensor_info> listAll(const tw_model *model, decltype(tw_model_input) *infoAt) {
  SmallVector<tw_tensor_info> infos;
  while (const tw_tensor_info *info = infoAt(model, infos.size()))
    infos.push_back(*info);
  return infos;
}

struct OutputBuffers {
  static bool allocate(void *user, size_t index, const tw_tensor *output, size_t, void **data) {
    auto &self = *static_cast<OutputBuffers *>(user);
    auto dtype = static_cast<DType>(output->dtype);
    ArrayRef shape(output->shape, output->rank);
    Tensor &tensor = self.tensors[index];
    if (!tensor.data || tensor.dtype != dtype || ArrayRef(tensor.shape) != shape) {
      if (Error error = Tensor::zeros(dtype, shape).moveInto(tensor)) {
        self.failure = fmt::format("output \"{}\": {}", output->name, toString(std::move(error)));
        return false;
      }
    }
    *data = tensor.data.get();
    return true;
  }

  SmallVector<Tensor> &tensors;
  std::string failure;
};

} // namespace

Error fromApi(tw_error *error) {
  if (!error)
    return Error::success();
  std::unique_ptr<tw_error, decltype(&tw_error_free)> owner(error, tw_error_free);
  return makeError(static_cast<ErrorKind>(tw_error_get_kind(error)), "{}",
                   tw_error_get_message(error));
}

Expected<Model> Model::open(const Options &options, const Specialization &fixed) {
  tw_model *model = nullptr;
  if (isCompiledModel(options.model)) {
    tw_load_options request{.struct_size = sizeof(tw_load_options),
                            .device = options.device.c_str(),
                            .threads = options.threads};
    TW_TRY(fromApi(tw_load_file(options.model.c_str(), &request, &model)));
    return Model(model, options.seed);
  }

  Progress progress("compiling " + options.model);
  SmallVector<tw_fixed_dim> dims;
  for (const auto &entry : fixed.dims)
    dims.push_back({entry.getKeyData(), entry.getValue()});
  SmallVector<tw_tensor, 8> bindings = viewsOf(fixed.bindings);
  tw_compile_options request = requestFor(options);
  request.dims = dims.data();
  request.dim_count = dims.size();
  request.bindings = bindings.data();
  request.binding_count = bindings.size();
  auto outputs =
      llvm::map_to_vector(fixed.outputs, [](const std::string &name) { return name.c_str(); });
  request.outputs = outputs.data();
  request.output_count = outputs.size();
  TW_TRY(fromApi(tw_compile_file(options.model.c_str(), &request, &model)));
  return Model(model, options.seed);
}

Expected<Model> Model::compile(const Options &options, ModuleOp module) {
  Progress progress("compiling " + options.model);
  auto open = [&]() -> Expected<Source> {
    return Source::fromModules(
        [&](Context &) { return mlir::OwningOpRef<ModuleOp>(module.clone()); });
  };
  tw_compile_options request = requestFor(options);
  tw_model *model = nullptr;
  TW_TRY(fromApi(jit::compileSource(open, &request, &model)));
  return Model(model, 0);
}

SmallVector<tw_tensor_info> Model::inputs() const { return listAll(handle.get(), tw_model_input); }

SmallVector<tw_tensor_info> Model::optionalInputs() const {
  return listAll(handle.get(), tw_model_optional_input);
}

SmallVector<std::string> Model::outputNames() const {
  SmallVector<std::string> names;
  for (size_t index : llvm::seq(tw_model_output_count(handle.get())))
    names.emplace_back(tw_model_output(handle.get(), index)->name);
  return names;
}

Error Model::run(const NamedTensors &inputs, SmallVector<Tensor> &outputs, tw_profile **profile) {
  SmallVector<tw_tensor, 8> views = viewsOf(inputs);
  outputs.resize(tw_model_output_count(handle.get()));
  OutputBuffers buffers{outputs};
  if (seed)
    tw_model_set_seed(handle.get(), *seed);
  tw_error *error = profile ? tw_model_profile(handle.get(), views.data(), views.size(),
                                               OutputBuffers::allocate, &buffers, profile)
                            : tw_model_run(handle.get(), views.data(), views.size(),
                                           OutputBuffers::allocate, &buffers);
  if (!error && tw_last_run_fallback() && !std::exchange(hasFallenBack, true))
    llvm::errs() << "warning: the CPU took over from the GPU: " << tw_last_run_fallback() << '\n';
  if (buffers.failure.empty())
    return fromApi(error);
  tw_error_free(error);
  return makeError(ErrorKind::System, "{}", buffers.failure);
}

} // namespace tw::cli
