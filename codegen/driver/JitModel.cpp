#include "codegen/driver/JitModel.h"

#include "codegen/driver/AheadOfTime.h"
#include "codegen/driver/Bridge.h"
#include "codegen/driver/Headroom.h"
#include "ir/interpreter/Interpreter.h"
#include "ir/support/CancellationPoint.h"
#include "ir/support/Try.h"
#include "runtime/core/State.h"
#include "runtime/support/FloatState.h"

namespace tw::jit {

/// True if two axes of the inputs share a name, but `sizeOf(input, axis)` differs for them.
static bool namesakesDiffer(const rt::Signature &signature,
                            llvm::function_ref<int64_t(size_t, size_t)> sizeOf) {
  llvm::StringMap<int64_t> sizes;
  for (auto [index, input] : llvm::enumerate(signature.inputs())) {
    for (auto [axis, dim] :
         llvm::enumerate(ArrayRef(input.dims, std::max<int64_t>(input.rank, 0)))) {
      int64_t size = sizeOf(index, axis);
      if (dim.name && sizes.try_emplace(dim.name, size).first->second != size)
        return true;
    }
  }
  return false;
}

static bool hasNamesakes(const rt::Signature &signature) {
  return namesakesDiffer(signature, [next = 0](size_t, size_t) mutable { return next++; });
}

static bool hasGuesses(const rt::Executable &executable) {
  return !llvm::all_of(executable.guards, std::mem_fn(&rt::Guard::isFinal));
}

/// Another thread's compilation may take long, so this wait can be cancelled.
static Expected<std::unique_lock<std::timed_mutex>> waitForTurn(std::timed_mutex &mutex) {
  std::unique_lock lock(mutex, std::defer_lock);
  while (!lock.try_lock_for(rt::Cancellation::interval))
    TW_TRY(checkNotCancelled());
  return lock;
}

static bool keepsGuards(ModuleOp module, Inputs inputs) {
  SmallVector<Tensor> shapes;
  for (const tw_tensor *input : inputs)
    shapes.push_back(
        {static_cast<DType>(input->dtype), {input->shape, input->shape + input->rank}});
  return !llvm::errorToBool(bindInputs(graphOf(module), shapes).takeError());
}

Expected<std::unique_ptr<JitModel>> JitModel::create(const Source &source, Specialization fixed,
                                                     Device device, size_t threads) {
  return create(source, std::move(fixed), std::make_shared<Compiler>(std::move(device)), threads);
}

Expected<std::unique_ptr<JitModel>> JitModel::create(const Source &source, Specialization fixed,
                                                     std::shared_ptr<Compiler> compiler,
                                                     size_t threads) {
  // Constants are folded in the state that kernels run in.
  rt::DefaultFloatState floatState;
  Context context;
  auto [module, dependence] = TW_TRY(source.loadGeneral(context, fixed));

  // An import for one call's inputs would lack the sampler.
  std::optional<onnx::Model> onnxModel = fixed.generates ? std::nullopt : source.onnxModel();
  auto model = std::make_unique<JitModel>(
      onnxModel && !module ? TW_TRY(signatureOf(*onnxModel, fixed)) : signatureOf(graphOf(*module)),
      onnxModel && fixed.replaced.empty() ? optionalInputsOf(*onnxModel, fixed)
                                          : rt::Signature({}, {}),
      std::move(compiler), threads);
  model->dependence = std::move(dependence);
  if (module)
    model->general = TW_TRY(model->compile(*module));

  // Only an ONNX model is compiled again. In IR text the author wrote the guards, so a call that
  // fails one is an error.
  if (onnxModel && (!model->general || hasGuesses(*model->general->executable) ||
                    hasNamesakes(model->signature) || !model->optionalInputs().empty())) {
    TW_TRY(onnxModel->detach());
    model->retained = source;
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
  rt::ProgramRef program = TW_TRY(compiler->device.compile(module));
  ++compiler->compilations;
  return program;
}

Expected<rt::ProgramRef> JitModel::specializeFor(const onnx::Model &model, Inputs inputs,
                                                 Sizing sizing) {
  std::unique_lock lock = TW_TRY(waitForTurn(compiler->mutex));
  if (rt::ProgramRef program = cache.find(inputs, sizing))
    return program;

  rt::DefaultFloatState floatState;
  Context context;
  CacheKey key;
  key.sizing = sizing;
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
                         "the values of input \"{}\" decide a rank or an axis of {}, so they must "
                         "be given, and in the host's memory",
                         name, questions.neededBy);
      key.pinValue(inputs, index);
      options.values[name] = TW_TRY(toTensor(*input));
    }
    return Error::success();
  };
  onnx::ImportOptions options = fixed.importOptions();
  if (sizing == Sizing::ByAxis)
    options.namesakes = onnx::Namesakes::None;
  options.guessesSizes = sizing != Sizing::Concrete;
  if (sizing == Sizing::Concrete)
    for (size_t index : llvm::seq(inputs.size()))
      giveShape(index, options);
  auto module = TW_TRY(importWithAnswers(context, model, std::move(options), answer));
  if (sizing == Sizing::ByAxis && !keepsGuards(*module, inputs))
    return nullptr;

  rt::ProgramRef program = TW_TRY(compile(*module));
  cache.insert(std::move(key), program);
  return program;
}

rt::Failure JitModel::dispatch(const rt::Call &call) {
  if (!retained || !retained->onnxModel())
    return general->run(call);

  const onnx::Model &model = *retained->onnxModel();
  Inputs inputs = call.state ? TW_RT_TRY(call.state->readInputs()) : call.hostInputs();
  rt::ProgramRef special = cache.find(inputs, Sizing::ByName);
  auto specialize = [&](Sizing sizing) {
    return withHeadroom(
        [&] { return toFailure(specializeFor(model, inputs, sizing).moveInto(special)); });
  };
  auto breaksAName = [&] {
    return namesakesDiffer(signature,
                           [&](size_t index, size_t axis) { return inputs[index]->shape[axis]; });
  };
  auto isInputsFault = [](const rt::Failure &refusal) {
    return refusal->kind == TW_ERROR_MODEL || refusal->kind == TW_ERROR_INPUT;
  };
  auto isSettled = [](const rt::Failure &outcome) { return !outcome || !outcome->isFailedGuard; };

  rt::Failure failure = special || general ? nullptr : specialize(Sizing::ByName);
  if (failure && !(isInputsFault(failure) && breaksAName()))
    return failure;
  if (!failure) {
    failure = (special ? special : general)->run(call);
    if (isSettled(failure))
      return failure;
  }

  // A name is only a label. One more executable serves all calls whose axes of one name differ.
  if (failure->isFailedGuard && breaksAName()) {
    special = cache.find(inputs, Sizing::ByAxis);
    if (rt::Failure refusal = special ? nullptr : specialize(Sizing::ByAxis))
      if (!isInputsFault(refusal))
        return refusal;
    if (special) {
      rt::Failure outcome = special->run(call);
      // The sizes are then the likely cause of an index that is out of range.
      if (outcome && outcome->kind == TW_ERROR_INPUT && !outcome->isFailedGuard)
        return rt::fail(TW_ERROR_INPUT, "{}; note that {}", outcome->message, failure->message);
      if (isSettled(outcome))
        return outcome;
    }
  }

  // A guard is the importer's guess, such as that no dimension is 1 and broadcasts. If the model
  // has no meaning for these shapes either, the guard says why in the user's terms.
  rt::Failure second = specialize(Sizing::Concrete);
  if (!second)
    return special->run(call);
  return std::move(isInputsFault(second) ? failure : second);
}

JitModel *JitModel::findVariant(const Choice &choice) {
  std::scoped_lock lock(variantsMutex);
  auto found = variants.find(choice);
  return found == variants.end() ? nullptr : found->second.get();
}

Expected<JitModel *> JitModel::addVariant(const Source &source, const Choice &choice) {
  std::unique_lock compiling = TW_TRY(waitForTurn(compiler->mutex));
  if (JitModel *variant = findVariant(choice))
    return variant;
  Specialization wider = fixed;
  for (auto [input, isGiven] : llvm::zip_equal(optionalInputs(), choice))
    if (isGiven)
      wider.replaced.insert(input.name);
  std::unique_ptr<JitModel> variant = TW_TRY(create(source, std::move(wider), compiler, threads));
  variant->seed = seed;
  std::scoped_lock lock(variantsMutex);
  return (variants[choice] = std::move(variant)).get();
}

// An initializer is folded and packed like any constant, so the usual call pays nothing for being
// able to replace it. A call that does is unknown to the signature, and goes to another model.
rt::Failure JitModel::runUnmatched(std::span<const tw_tensor> inputs, const rt::Request &request,
                                   rt::Failure mismatch) {
  llvm::StringSet<> given;
  for (const tw_tensor &input : inputs)
    if (input.name)
      given.insert(input.name);
  Choice choice;
  for (const tw_tensor_info &input : optionalInputs())
    choice.push_back(given.contains(input.name));
  if (!retained || !llvm::is_contained(choice, true))
    return mismatch;

  const Source &source = *retained;
  JitModel *variant = findVariant(choice);
  auto add = [&] { return toFailure(addVariant(source, choice).moveInto(variant)); };
  if (!variant)
    TW_RT_TRY(withHeadroom(add));
  return variant->run(inputs, request);
}

} // namespace tw::jit
