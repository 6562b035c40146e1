// The functions of tenweld/compiler.h.

#include "tenweld/compiler.h"

#include "codegen/jit/Bridge.h"
#include "codegen/jit/JitModel.h"
#include "runtime/Processors.h"

using namespace tw;
using rt::fail;
using rt::Failure;

namespace {

Failure checkOptionsSize(const tw_compile_options &options) {
  if (options.struct_size < sizeof(options))
    return fail(TW_ERROR_USAGE, "set the options' struct_size to sizeof(tw_compile_options)");
  StringRef bytes(reinterpret_cast<const char *>(&options), options.struct_size);
  if (bytes.find_first_not_of('\0', sizeof(options)) != StringRef::npos)
    return fail(TW_ERROR_USAGE, "an option is set that Tenweld {} does not know", tw_version());
  return nullptr;
}

Failure readDims(const tw_compile_options &options, DimValues &dims) {
  if (!options.dims && options.dim_count > 0)
    return fail(TW_ERROR_USAGE, "the array of fixed dimensions is null");
  for (auto [name, size] : ArrayRef(options.dims, options.dim_count)) {
    if (!name)
      return fail(TW_ERROR_USAGE, "a fixed dimension has no name");
    if (size < 0)
      return fail(TW_ERROR_USAGE, "dimension \"{}\" cannot have the size {}", name, size);
    if (!dims.try_emplace(name, size).second)
      return fail(TW_ERROR_USAGE, "dimension \"{}\" is fixed twice", name);
  }
  return nullptr;
}

Failure readBindings(const tw_compile_options &options, llvm::StringMap<Tensor> &bindings) {
  if (!options.bindings && options.binding_count > 0)
    return fail(TW_ERROR_USAGE, "the array of bound inputs is null");
  for (const tw_tensor &tensor : ArrayRef(options.bindings, options.binding_count)) {
    if (!tensor.name)
      return fail(TW_ERROR_USAGE, "a bound input has no name");
    if (bindings.contains(tensor.name))
      return fail(TW_ERROR_USAGE, "input \"{}\" is bound twice", tensor.name);
    if (Failure failure = rt::checkWellFormed(tensor, tensor.name))
      return failure;
    if (Error error = jit::toTensor(tensor).moveInto(bindings[tensor.name]))
      return jit::toFailure(std::move(error));
  }
  return nullptr;
}

Failure compile(llvm::function_ref<Expected<std::unique_ptr<Source>>()> open,
                const tw_compile_options *given, tw_model **result) {
  if (!result)
    return fail(TW_ERROR_USAGE, "the place for the model is null");
  *result = nullptr;
  if (given)
    if (Failure failure = checkOptionsSize(*given))
      return failure;
  tw_compile_options options = given ? *given : tw_compile_options{};

  Specialization fixed;
  if (Failure failure = readDims(options, fixed.dims))
    return failure;
  if (Failure failure = readBindings(options, fixed.bindings))
    return failure;
  if (Failure failure = rt::resolveThreads(options.threads))
    return failure;
  Expected<jit::Device> device = jit::Device::open(options.device, options.arch);
  if (!device)
    return jit::toFailure(device.takeError());

  Expected<std::unique_ptr<Source>> source = open();
  if (!source)
    return jit::toFailure(source.takeError());
  Expected<std::unique_ptr<jit::JitModel>> model =
      jit::JitModel::create(**source, std::move(fixed), std::move(*device), options.threads);
  if (!model)
    return jit::toFailure(model.takeError());
  *result = model->release();
  return nullptr;
}

} // namespace

tw_error *tw_compile_file(const char *path, const tw_compile_options *options, tw_model **model) {
  auto open = [&]() -> Expected<std::unique_ptr<Source>> {
    if (!path)
      return makeError(ErrorKind::Usage, "the model's path is null");
    return Source::open(path);
  };
  return rt::atBoundary([&] { return compile(open, options, model); });
}

tw_error *tw_compile_onnx(const void *bytes, size_t size, const tw_compile_options *options,
                          tw_model **model) {
  auto open = [&]() -> Expected<std::unique_ptr<Source>> {
    if (!bytes && size > 0)
      return makeError(ErrorKind::Usage, "the model's bytes are null");
    return Source::fromOnnx({static_cast<const char *>(bytes), size});
  };
  return rt::atBoundary([&] { return compile(open, options, model); });
}

size_t tw_model_compilations(const tw_model *model) {
  const auto *compiled = dynamic_cast<const jit::JitModel *>(static_cast<const rt::Model *>(model));
  return compiled ? compiled->compilations() : 0;
}
