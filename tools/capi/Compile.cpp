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

Failure readOutputs(const tw_compile_options &options, std::vector<std::string> &outputs) {
  TW_RT_TRY(
      rt::checkArray(static_cast<const void *>(options.outputs), options.output_count, "outputs"));
  for (const char *name : ArrayRef(options.outputs, options.output_count)) {
    if (!name)
      return fail(TW_ERROR_USAGE, "an output has no name");
    outputs.emplace_back(name);
  }
  return nullptr;
}

using OpenPart = llvm::function_ref<Expected<Source>(ArrayRef<std::string> outputs)>;

Expected<std::unique_ptr<rt::Model>> compile(OpenPart open, const tw_compile_options *given) {
  tw_compile_options options = TW_TRY(jit::toExpected(jit::readCompileOptions(given)));
  Specialization fixed{.generates = options.generates};
  TW_TRY(jit::toError(readDims(options, fixed.dims)));
  TW_TRY(jit::toError(readBindings(options, fixed.bindings)));
  TW_TRY(jit::toError(readOutputs(options, fixed.outputs)));
  TW_TRY(jit::toError(rt::resolveThreads(options.threads)));
  if (!options.ahead_of_time) {
    jit::Device device = TW_TRY(jit::Device::open(options.device, options.arch, options.precision));
    Source source = TW_TRY(open(fixed.outputs));
    return jit::JitModel::create(source, std::move(fixed), std::move(device), options.threads);
  }

  jit::Destination destination =
      TW_TRY(jit::Destination::parse(options.device, options.arch, options.precision));
  Source source = TW_TRY(open(fixed.outputs));
  Context context;
  mlir::OwningOpRef<ModuleOp> module = TW_TRY(source.load(context, fixed));
  rt::Package package = TW_TRY(destination.compile(*module));
  return std::make_unique<jit::PackagedModel>(std::move(package), options.threads);
}

tw_error *compileInto(OpenPart open, const tw_compile_options *options, tw_model **model) {
  return jit::createObject(model, "model", [&] { return compile(open, options); });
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

rt::FailureOr<tw_compile_options> jit::readCompileOptions(const tw_compile_options *given) {
  // The first release's struct ends before `outputs`.
  return rt::readOptions(given, "tw_compile_options", offsetof(tw_compile_options, outputs));
}

Expected<std::unique_ptr<rt::Model>> jit::compileOpened(const Source &source,
                                                        const tw_compile_options &options) {
  return compile([&](auto) { return source; }, &options);
}

Expected<Source> jit::openFile(const char *path, ArrayRef<std::string> outputs) {
  if (!path)
    return makeError(ErrorKind::Usage, "the model's path is null");
  return Source::open(path, outputs);
}

Expected<Source> jit::openOnnx(const void *bytes, size_t size, ArrayRef<std::string> outputs) {
  if (!bytes && size > 0)
    return makeError(ErrorKind::Usage, "the model's bytes are null");
  return Source::fromOnnx({static_cast<const char *>(bytes), size}, outputs);
}

tw_error *jit::compileSource(OpenSource open, const tw_compile_options *options, tw_model **model) {
  auto openWhole = [&](ArrayRef<std::string> outputs) -> Expected<Source> {
    TW_TRY(checkNoOutputs(outputs));
    return open();
  };
  return compileInto(openWhole, options, model);
}

tw_error *tw_compile_file(const char *path, const tw_compile_options *options, tw_model **model) {
  return compileInto([&](auto outputs) { return jit::openFile(path, outputs); }, options, model);
}

tw_error *tw_compile_onnx(const void *bytes, size_t size, const tw_compile_options *options,
                          tw_model **model) {
  return compileInto([&](auto outputs) { return jit::openOnnx(bytes, size, outputs); }, options,
                     model);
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
