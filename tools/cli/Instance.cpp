#include "tools/cli/Instance.h"

#include "ir/interpreter/Interpreter.h"
#include "ir/support/Try.h"

namespace tw::cli {

static Error adopt(Instance &instance, Expected<mlir::OwningOpRef<ModuleOp>> module,
                   const NamedTensors &inputs) {
  instance.module = TW_TRY(std::move(module));
  GraphOp graph = graphOf(*instance.module);
  instance.inputs.clear();
  for (StringRef name : graph.getInputNames().getAsValueRange<mlir::StringAttr>())
    instance.inputs.push_back(inputs.lookup(name));
  return bindInputs(graph, instance.inputs).moveInto(instance.dims);
}

/// Gives the importer every shape, but only the values that it asks for, or it would fold the whole
/// graph away.
static Expected<mlir::OwningOpRef<ModuleOp>> importFor(Context &context, const onnx::Model &model,
                                                       const Specialization &fixed,
                                                       const NamedTensors &inputs) {
  onnx::ImportOptions options = fixed.importOptions();
  for (const auto &[name, tensor] : inputs)
    options.shapes[name].assign(tensor.shape.begin(), tensor.shape.end());
  auto answer = [&](const onnx::Imported &questions, onnx::ImportOptions &given) {
    for (const std::string &name : questions.neededValues)
      given.values[name] = inputs.lookup(name);
    return Error::success();
  };
  return importWithAnswers(context, model, std::move(options), answer);
}

Expected<Instance> Instance::load(StringRef path, Specialization fixed,
                                  const NamedTensors &inputs) {
  Instance instance{.context = std::make_unique<Context>()};
  instance.source = TW_TRY(Source::open(path, fixed.outputs));
  const std::optional<onnx::Model> &model = instance.source.onnxModel();
  if (model)
    for (const onnx::Port &port : model->optionalInputs())
      if (inputs.contains(port.name))
        fixed.replaced.insert(port.name);
  auto adoptGeneral = [&]() -> Error {
    Source::General general = TW_TRY(instance.source.loadGeneral(*instance.context, fixed));
    instance.dependence = general.dependence;
    if (!general.module)
      return makeError(ErrorKind::Model, "{}", general.dependence);
    return adopt(instance, std::move(general.module), inputs);
  };
  Error error = adoptGeneral();
  if (error && model) {
    llvm::consumeError(std::move(error));
    error = adopt(instance, importFor(*instance.context, *model, fixed, inputs), inputs);
  }
  if (error)
    return error;
  return instance;
}

Expected<SmallVector<Tensor>> Instance::compileAndRun(const Options &options,
                                                      ModuleOp variant) const {
  Model model = TW_TRY(Model::compile(options, variant));
  NamedTensors named;
  for (auto [name, input] : llvm::zip_equal(
           graphOf(variant).getInputNames().getAsValueRange<mlir::StringAttr>(), inputs))
    named[name] = input;
  SmallVector<Tensor> outputs;
  TW_TRY(model.run(named, outputs));
  return outputs;
}

void setOutputs(GraphOp graph, ArrayRef<Value> values) {
  mlir::Builder builder(graph.getContext());
  SmallVector<mlir::Attribute> names;
  for (size_t number : llvm::seq(values.size()))
    names.push_back(builder.getStringAttr(llvm::Twine(number)));
  graph.getOutput().setNamesAttr(builder.getArrayAttr(names));
  graph.getOutput()->setOperands(values);
}

} // namespace tw::cli
