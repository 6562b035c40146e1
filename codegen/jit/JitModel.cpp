#include "codegen/jit/JitModel.h"

#include "codegen/jit/AheadOfTime.h"
#include "codegen/jit/Answers.h"
#include "codegen/jit/Bridge.h"
#include "codegen/jit/Headroom.h"
#include "ir/Cancellation.h"
#include "ir/Try.h"
#include "runtime/FloatState.h"

namespace tw::jit {

/// The graph that serves any inputs, or null if there is none; `dependence` then says why.
static Expected<mlir::OwningOpRef<ModuleOp>> loadGeneral(Context &context, const Source &source,
                                                         const Specialization &fixed,
                                                         std::string &dependence) {
  const std::optional<onnx::Model> &model = source.onnxModel();
  if (!model)
    return source.load(context, fixed);
  onnx::Imported imported =
      TW_TRY(onnx::import(context, *model, {.dims = fixed.dims, .bound = fixed.bindings}));
  if (!imported.module)
    dependence = takeError(source.missingFrom(imported)).text;
  return std::move(imported.module);
}

Expected<std::unique_ptr<JitModel>> JitModel::create(const Source &source, Specialization fixed,
                                                     Device device, size_t threads) {
  // Constants are folded in the state that kernels run in.
  rt::DefaultFloatState floatState;
  Context context;
  std::string dependence;
  mlir::OwningOpRef<ModuleOp> module = TW_TRY(loadGeneral(context, source, fixed, dependence));

  std::optional<onnx::Model> onnxModel = source.onnxModel();
  auto model = std::make_unique<JitModel>(onnxModel && !module ? signatureOf(*onnxModel, fixed)
                                                               : signatureOf(graphOf(*module)),
                                          std::move(device), threads);
  model->dependence = std::move(dependence);
  if (module)
    model->general = TW_TRY(model->compile(*module));

  // The guards in IR text are its author's, and hold for good.
  if (onnxModel && (!model->general || !model->general->executable->guards.empty())) {
    TW_TRY(onnxModel->detach());
    model->retained = std::move(onnxModel);
    model->fixed = std::move(fixed);
  }
  return model;
}

Expected<rt::Package> JitModel::toPackage() const {
  if (!general)
    return makeError(ErrorKind::Model, "cannot save {}", dependence);
  rt::Package package = packageFor(signature, deviceName);
  TW_TRY(toError(general->recover(package.executables)));
  return package;
}

Expected<rt::ProgramRef> JitModel::compile(ModuleOp module) {
  rt::ProgramRef program = TW_TRY(device.compile(module));
  ++numCompilations;
  return program;
}

Expected<rt::ProgramRef> JitModel::specializeFor(const onnx::Model &model, Inputs inputs,
                                                 bool isConcrete) {
  std::unique_lock lock(compiling, std::defer_lock);
  while (!lock.try_lock_for(rt::Cancellation::interval))
    TW_TRY(checkNotCancelled());
  if (rt::ProgramRef program = cache.find(inputs, isConcrete))
    return program;

  rt::DefaultFloatState floatState;
  Context context;
  CacheKey key;
  key.isConcrete = isConcrete;
  auto giveShape = [&](size_t index, onnx::ImportOptions &options) {
    const tw_tensor &input = *inputs[index];
    key.pinShape(inputs, index);
    options.shapes[signature.inputs()[index].name].assign(input.shape, input.shape + input.rank);
  };
  auto answer = [&](const onnx::Imported &questions, onnx::ImportOptions &options) -> Error {
    for (auto [index, input] : llvm::enumerate(inputs)) {
      StringRef name = signature.inputs()[index].name;
      if (llvm::is_contained(questions.neededShapes, name))
        giveShape(index, options);
      if (!llvm::is_contained(questions.neededValues, name))
        continue;
      if (!input->data && rt::bytesOf(*input) != 0)
        return makeError(ErrorKind::Input,
                         "the values of input \"{}\" decide a shape, so they must be given, and "
                         "in the host's memory",
                         name);
      key.pinValue(inputs, index);
      options.values[name] = TW_TRY(toTensor(*input));
    }
    return Error::success();
  };
  onnx::ImportOptions options{.dims = fixed.dims, .bound = fixed.bindings};
  if (isConcrete)
    for (size_t index : llvm::seq(inputs.size()))
      giveShape(index, options);
  auto module = TW_TRY(importWithAnswers(context, model, std::move(options), answer));

  rt::ProgramRef program = TW_TRY(compile(*module));
  cache.insert(std::move(key), program);
  return program;
}

rt::Failure JitModel::dispatch(const rt::Call &call) {
  if (!retained)
    return general->run(call);

  const onnx::Model &model = *retained;
  Inputs inputs = call.hostInputs();
  rt::ProgramRef special = cache.find(inputs, /*mustBeConcrete=*/false);
  auto specialize = [&](bool isConcrete) {
    return withHeadroom(
        [&] { return toFailure(specializeFor(model, inputs, isConcrete).moveInto(special)); });
  };
  if (!special && !general)
    if (rt::Failure failure = specialize(/*isConcrete=*/false))
      return failure;
  rt::Failure failure = (special ? special : general)->run(call);
  if (!failure || !failure->isFailedGuard)
    return failure;

  // A guard is the importer's guess, such as that no dimension is 1 and broadcasts. If the model
  // has no meaning for these shapes either, the guard says why in the user's terms.
  rt::Failure second = specialize(/*isConcrete=*/true);
  if (!second)
    return special->run(call);
  bool isInputsFault = second->kind == TW_ERROR_MODEL || second->kind == TW_ERROR_INPUT;
  return std::move(isInputsFault ? failure : second);
}

} // namespace tw::jit
