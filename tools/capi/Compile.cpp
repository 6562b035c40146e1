// The functions of tenweld/compiler.h.

#include "tools/capi/Compile.h"

#include "codegen/driver/AheadOfTime.h"
#include "codegen/driver/JitModel.h"
#include "codegen/executable/Writer.h"
#include "ir/support/Try.h"
#include "ir/support/WriteFile.h"
#include "runtime/cpu/Processors.h"
#include "runtime/file/LoadedModel.h"

using namespace tw;
using jit::OpenSource;
using rt::fail;
using rt::Failure;

namespace {

Failure readDims(const tw_compile_options &options, DimValues &dims) {
  TW_RT_TRY(rt::checkArray(options.dims, options.dim_count, "fixed dimensions"));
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
  TW_RT_TRY(rt::checkArray(options.bindings, options.binding_count, "bound inputs"));
  for (const tw_tensor &tensor : ArrayRef(options.bindings, options.binding_count)) {
    if (!tensor.name)
      return fail(TW_ERROR_USAGE, "a bound input has no name");
    if (bindings.contains(tensor.name))
      return fail(TW_ERROR_USAGE, "input \"{}\" is bound twice", tensor.name);
    TW_RT_TRY(rt::checkWellFormed(tensor, tensor.name));
    TW_RT_TRY(jit::toFailure(jit::toTensor(tensor).moveInto(bindings[tensor.name])));
  }
  return nullptr;
}

Expected<std::unique_ptr<rt::Model>> compile(OpenSource open, const tw_compile_options *given) {
  tw_compile_options options =
      TW_TRY(jit::toExpected(rt::readOptions(given, "tw_compile_options")));
  Specialization fixed;
  TW_TRY(jit::toError(readDims(options, fixed.dims)));
  TW_TRY(jit::toError(readBindings(options, fixed.bindings)));
  TW_TRY(jit::toError(rt::resolveThreads(options.threads)));
  if (!options.ahead_of_time) {
    jit::Device device = TW_TRY(jit::Device::open(options.device, options.arch, options.precision));
    Source source = TW_TRY(open());
    return jit::JitModel::create(source, std::move(fixed), std::move(device), options.threads);
  }

  jit::Destination destination =
      TW_TRY(jit::Destination::parse(options.device, options.arch, options.precision));
  Source source = TW_TRY(open());
  Context context;
  mlir::OwningOpRef<ModuleOp> module = TW_TRY(source.load(context, fixed));
  rt::Package package = TW_TRY(destination.compile(*module));
  return std::make_unique<jit::PackagedModel>(std::move(package), options.threads);
}

Error save(const rt::Model &model, StringRef path) {
  // Its checksums stay the old ones, so damaged weights do not come to look intact.
  if (const auto *loaded = dynamic_cast<const rt::LoadedModel *>(&model)) {
    rt::Mapping file = TW_TRY(jit::toExpected(loaded->contents()));
    return writeFile(path, {StringRef(reinterpret_cast<const char *>(file.start.get()), file.size)},
                     Durability::Machine);
  }
  if (const auto *packaged = dynamic_cast<const jit::PackagedModel *>(&model))
    return savePackage(packaged->package, path);
  return savePackage(TW_TRY(static_cast<const jit::JitModel &>(model).toPackage()), path);
}

} // namespace

Expected<Source> jit::openFile(const char *path) {
  if (!path)
    return makeError(ErrorKind::Usage, "the model's path is null");
  return Source::open(path);
}

Expected<Source> jit::openOnnx(const void *bytes, size_t size) {
  if (!bytes && size > 0)
    return makeError(ErrorKind::Usage, "the model's bytes are null");
  return Source::fromOnnx({static_cast<const char *>(bytes), size});
}

tw_error *jit::compileSource(OpenSource open, const tw_compile_options *options, tw_model **model) {
  return createObject(model, "model", [&] { return compile(open, options); });
}

tw_error *tw_compile_file(const char *path, const tw_compile_options *options, tw_model **model) {
  return jit::compileSource([&] { return jit::openFile(path); }, options, model);
}

tw_error *tw_compile_onnx(const void *bytes, size_t size, const tw_compile_options *options,
                          tw_model **model) {
  return jit::compileSource([&] { return jit::openOnnx(bytes, size); }, options, model);
}

tw_error *tw_model_save(const tw_model *model, const char *path) {
  return jit::atCompilersBoundary([&] {
    TW_RT_TRY(rt::checkNotNull(model, "model"));
    TW_RT_TRY(rt::checkNotNull(path, "path"));
    return jit::toFailure(save(*static_cast<const rt::Model *>(model), path));
  });
}

/// Null for a model that never compiles.
static const jit::JitModel *asJitModel(const tw_model *model) {
  return dynamic_cast<const jit::JitModel *>(static_cast<const rt::Model *>(model));
}

const tw_tensor_info *tw_model_optional_input(const tw_model *model, size_t index) {
  const jit::JitModel *compiled = asJitModel(model);
  return compiled ? rt::elementOrNull(compiled->optionalInputs(), index) : nullptr;
}

size_t tw_model_compilations(const tw_model *model) {
  const jit::JitModel *compiled = asJitModel(model);
  return compiled ? compiled->compilations() : 0;
}
