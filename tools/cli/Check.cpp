// `tenweld check`: the compiled model against the interpreter, which runs the graph as imported.

#include "ir/interpreter/Interpreter.h"
#include "tools/cli/Commands.h"
#include "tools/cli/Compare.h"
#include "tools/cli/Inputs.h"
#include "tools/cli/Literal.h"
#include "tools/cli/Output.h"

namespace tw::cli {
namespace {

Expected<SmallVector<Tensor>> interpretAs(Source &source, const Specialization &fixed,
                                          const NamedTensors &inputs) {
  Context context;
  Expected<mlir::OwningOpRef<ModuleOp>> module = source.load(context, fixed);
  if (!module)
    return module.takeError();
  SmallVector<Tensor> ordered;
  for (StringRef name : graphOf(**module).getInputNames().getAsValueRange<mlir::StringAttr>())
    ordered.push_back(inputs.lookup(name));
  return interpret(**module, ordered);
}

Expected<SmallVector<Tensor>> referenceOutputs(StringRef path, Specialization fixed,
                                               const NamedTensors &inputs) {
  Expected<std::unique_ptr<Source>> source = Source::open(path);
  if (!source)
    return source.takeError();
  Expected<SmallVector<Tensor>> outputs = interpretAs(**source, fixed, inputs);
  if (outputs)
    return outputs;
  // No symbolic graph serves these inputs: their values decide a shape, or they break a guard.
  llvm::consumeError(outputs.takeError());
  for (const auto &[name, tensor] : inputs)
    fixed.bindings[name] = tensor;
  return interpretAs(**source, fixed, inputs);
}

/// Prints a line about one output, and returns whether it agrees.
bool judge(StringRef name, const Tensor &actual, const Tensor &expected,
           const Tolerance &tolerance) {
  std::string type = formatType(actual);
  if (type != formatType(expected)) {
    printLine("{}: {} DIFFERS: the interpreter gives {}", name, type, formatType(expected));
    return false;
  }
  Comparison result = compare(actual, expected, tolerance);
  if (result.differences == 0) {
    printLine("{}: {} agrees, worst error {:.3g}", name, type, result.error);
    return true;
  }
  Shape position = delinearize(result.worst, Shape(actual.shape.begin(), actual.shape.end()));
  printLine("{}: {} DIFFERS in {} of {} elements, worst error {:.3g} at {}: compiled {}, "
            "interpreted {}",
            name, type, result.differences, actual.numElements(), result.error, toString(position),
            formatElement(actual, result.worst), formatElement(expected, result.worst));
  return false;
}

} // namespace

Error checkCommand(const Options &options, const Specialization &fixed) {
  Expected<Model> model = Model::compile(options, fixed);
  if (!model)
    return model.takeError();
  Expected<NamedTensors> inputs = gatherInputs(options, *model);
  if (!inputs)
    return inputs.takeError();

  Expected<SmallVector<Tensor>> expected = referenceOutputs(options.model, fixed, *inputs);
  SmallVector<Tensor> actual;
  if (!expected) {
    // If the inputs are at fault, the model says so in the words that `run` uses.
    Error failure = expected.takeError();
    if (Error error = model->run(*inputs, actual)) {
      llvm::consumeError(std::move(failure));
      return error;
    }
    return makeError(ErrorKind::Model, "the compiled model ran, but the interpreter failed: {}",
                     toString(std::move(failure)));
  }
  for (const Tensor &reference : *expected)
    if (Error error = poisonFor(reference).moveInto(actual.emplace_back()))
      return error;
  if (Error error = model->run(*inputs, actual))
    return error;

  Tolerance tolerance{options.relativeTolerance, options.absoluteTolerance};
  SmallVector<std::string> names = model->outputNames();
  size_t failures = 0;
  for (auto [name, output, reference] : llvm::zip_equal(names, actual, *expected))
    failures += judge(name, output, reference, tolerance) ? 0 : 1;
  if (failures > 0)
    return makeError(ErrorKind::Model,
                     "{}: the compiled and interpreted results differ in {} of {} outputs",
                     options.model, failures, names.size());
  return Error::success();
}

} // namespace tw::cli
