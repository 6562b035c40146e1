// `tenweld check`: the compiled model against the interpreter, which runs the graph as imported.
// A .twm file has no graph, so it is checked for damage, and run.

#include "codegen/driver/Bridge.h"
#include "codegen/driver/Device.h"
#include "ir/dialect/Context.h"
#include "ir/interpreter/Interpreter.h"
#include "ir/support/Try.h"
#include "passes/pipeline/Passes.h"
#include "runtime/file/Reader.h"
#include "tools/cli/Commands.h"
#include "tools/cli/Culprit.h"
#include "tools/cli/Inputs.h"
#include "tools/cli/Literal.h"
#include "tools/cli/Output.h"
#include "tools/cli/Progress.h"
#include "tools/cli/Roundings.h"

#include "llvm/Support/Memory.h"
#include "llvm/Support/Process.h"

#include <sys/mman.h>

namespace tw::cli {
namespace {

struct Reference {
  Instance instance;
  SmallVector<Tensor> outputs;
  /// The coarser of f16 and bf16, if the graph has either. Its errors reach outputs of any type.
  std::optional<DType> half;
  /// If `--precision` quantises the graph, its outputs before that.
  SmallVector<Tensor> unquantized;
};

void noteType(std::optional<DType> &half, DType dtype) {
  if (isHalf(dtype) && half != DType::BF16)
    half = dtype;
}

/// Quantising changes a model on purpose, so the compiled model is held to the quantised graph.
Expected<Reference> referenceFor(const Options &options, const Specialization &fixed,
                                 const NamedTensors &inputs) {
  Progress progress("interpreting " + options.model);
  Reference reference{TW_TRY(Instance::load(options.model, fixed, inputs))};
  ModuleOp module = *reference.instance.module;
  // This comes first, since the 16-bit scales that quantising adds round nothing at run time.
  module.walk([&](MapOp op) { noteType(reference.half, dtypeOf(op.getInputs().back())); });
  jit::Device device = TW_TRY(jit::Device::open(options.device, options.arch, options.precision));
  if (llvm::is_contained({Precision::Int8, Precision::Int4}, device.target().precision))
    reference.unquantized = TW_TRY(interpret(module, reference.instance.inputs));
  mlir::PassManager passes(module.getContext());
  addQuantizingPasses(passes, device.target());
  TW_TRY(catchDiagnostics(module.getContext(), ErrorKind::Internal,
                          [&] { return passes.run(module); }));
  reference.outputs = TW_TRY(interpret(module, reference.instance.inputs));
  return reference;
}

/// A kernel that reads or writes past the tensor's end then stops the check at once.
Error moveBeforeGuardPage(Tensor &tensor) {
  using llvm::sys::Memory;
  size_t page = llvm::sys::Process::getPageSizeEstimate();
  size_t usable = llvm::alignTo(tensor.numBytes(), page);
  std::error_code failure;
  auto block = std::make_shared<llvm::sys::OwningMemoryBlock>(Memory::allocateMappedMemory(
      usable + page, nullptr, Memory::MF_READ | Memory::MF_WRITE, failure));
  auto *start = static_cast<std::byte *>(block->base());
  if (failure || mprotect(start + usable, page, PROT_NONE) != 0)
    return makeError(ErrorKind::System, "out of memory for a tensor of {} bytes",
                     tensor.numBytes());
  start += usable - tensor.numBytes();
  std::copy_n(tensor.data.get(), tensor.numBytes(), start);
  tensor.data = {block, start};
  return Error::success();
}

/// Needs none of the file's devices.
Error verifyFile(const std::string &path) {
  rt::Mapping file = TW_TRY(jit::toExpected(rt::Mapping::ofFile(path.c_str())));
  rt::Package package =
      TW_TRY(jit::toExpected(rt::readPackage(file, path, rt::Verify::WeightsToo)));
  printLine("{}: the index, the code and the weights are intact", path);
  printLine("code for: {}", package.listTargets());
  return Error::success();
}

Error checkRuns(Model &model, const NamedTensors &inputs, json::Object &report) {
  SmallVector<Tensor> outputs;
  TW_TRY(model.run(inputs, outputs));
  json::Array entries;
  for (auto [name, output] : llvm::zip_equal(model.outputNames(), outputs)) {
    printLine("{}: {} computed on {}", name, formatType(output), tw_last_run_device());
    entries.push_back(describeTensor(name, output));
  }
  report["outputs"] = std::move(entries);
  return Error::success();
}

/// An element that the model never writes then differs from `expected`.
Expected<SmallVector<Tensor>> runIntoPoison(Model &model, const NamedTensors &inputs,
                                            ArrayRef<Tensor> expected) {
  SmallVector<Tensor> outputs;
  for (const Tensor &reference : expected) {
    outputs.push_back(TW_TRY(poisonFor(reference)));
    TW_TRY(moveBeforeGuardPage(outputs.back()));
  }
  TW_TRY(model.run(inputs, outputs));
  return outputs;
}

/// With the device of the thread's last run in place of "auto".
Options onLastDevice(Options options) {
  if (options.device == "auto") {
    options.device = tw_last_run_device();
    options.arch = options.device == "cpu" ? options.arch : "";
  }
  return options;
}

/// What is left of the differences when ties may round either way.
struct Allowance {
  FollowedRun followed;
  SmallVector<Verdict> verdicts;
};

SmallVector<Verdict> judgeAll(ArrayRef<Tensor> actual, ArrayRef<Tensor> expected,
                              const Tolerance &tolerance) {
  SmallVector<Verdict> verdicts;
  for (auto [output, reference] : llvm::zip_equal(actual, expected))
    verdicts.push_back(judge(output, reference, tolerance));
  return verdicts;
}

Expected<Allowance> allowForTies(const Options &options, const Reference &reference,
                                 ArrayRef<Tensor> actual, const Tolerance &tolerance) {
  const Instance &instance = reference.instance;
  ModuleOp module = instance.module.get();
  mlir::OwningOpRef<ModuleOp> exposed = exposeRoundings(module);
  if (!exposed)
    return Allowance{{reference.outputs}, judgeAll(actual, reference.outputs, tolerance)};
  SmallVector<Tensor> theirs = TW_TRY(instance.compileAndRun(options, *exposed));
  Progress progress("looking for roundings that flip at a tie");
  FollowedRun followed =
      TW_TRY(followRoundings(module, instance.inputs, theirs, tolerance.relative));
  SmallVector<Verdict> verdicts = judgeAll(actual, followed.outputs, tolerance);

  // Further outputs can change what is fused, so the first compilation may have met other ties than
  // the second. If the second is right, the first passes if each of its launches is right
  // too, and its outputs are as near as ties allow.
  SmallVector<Tensor> flipped;
  for (auto [number, verdict] : llvm::enumerate(verdicts)) {
    if (verdict.agrees || !judge(theirs[number], followed.outputs[number], tolerance).agrees)
      continue;
    if (flipped.empty()) {
      if (!TW_TRY(launchesAgreeButForTies(
              options, {instance, tolerance, actual, reference.outputs, followed.outputs})))
        break;
      flipped = TW_TRY(flipAllTies(module, instance.inputs, tolerance.relative));
    }
    if (isWithinReachOfTies(actual[number], reference.outputs[number], flipped[number]))
      verdict = {
          true,
          fmt::format("{} agrees as far as ties allow, worst error {:.3g}",
                      formatType(actual[number]),
                      Distance::between(actual[number], reference.outputs[number]).worstError)};
  }
  return Allowance{std::move(followed), std::move(verdicts)};
}

size_t countFailures(ArrayRef<Verdict> verdicts) {
  return llvm::count_if(verdicts, [](const Verdict &verdict) { return !verdict.agrees; });
}

void reportOutputs(ArrayRef<std::string> names, ArrayRef<Tensor> actual, ArrayRef<Verdict> verdicts,
                   ArrayRef<Tensor> unquantized, json::Object &report) {
  json::Array entries;
  for (auto [number, name, output, verdict] : llvm::enumerate(names, actual, verdicts)) {
    printLine("{}: {}", name, verdict.text);
    json::Object entry = describeTensor(name, output);
    entry["agrees"] = verdict.agrees;
    entry["verdict"] = verdict.text;
    if (!unquantized.empty() && formatType(output) == formatType(unquantized[number])) {
      auto [relative, worst, cosine] = Distance::between(output, unquantized[number]);
      printLine("  distance from the unquantised model: {:.3g} of its norm, cosine {:.5f}, worst "
                "error {:.3g}",
                relative, cosine, worst);
      auto finite = [](double x) { return std::isfinite(x) ? json::Value(x) : nullptr; };
      entry["distance"] = json::Object{{"relative_error", finite(relative)},
                                       {"cosine", finite(cosine)},
                                       {"worst_error", finite(worst)}};
    }
    entries.push_back(std::move(entry));
  }
  report["outputs"] = std::move(entries);
}

void reportCulprit(Expected<Culprit> culprit, json::Object &report) {
  if (!culprit) {
    printLine("the search for the cause failed: {}", toString(culprit.takeError()));
    return;
  }
  printCulprit(*culprit);
  report["culprit"] = toJson(*culprit);
}

} // namespace

Error checkCommand(const Options &options, const Specialization &fixed, json::Object &report) {
  bool isCompiled = isCompiledModel(options.model);
  if (isCompiled)
    TW_TRY(verifyFile(options.model));
  Model model = TW_TRY(Model::open(options, fixed));
  model.seed = 0;
  NamedTensors inputs = TW_TRY(gatherInputs(options, model));
  if (isCompiled)
    return checkRuns(model, inputs, report);

  Expected<Reference> expected = referenceFor(options, fixed, inputs);
  SmallVector<Tensor> actual;
  if (!expected) {
    // If the inputs are at fault, the model says so in the words that `run` uses.
    Error failure = expected.takeError();
    if (Error error = model.run(inputs, actual)) {
      llvm::consumeError(std::move(failure));
      return error;
    }
    return makeError(ErrorKind::Model, "the compiled model ran, but the interpreter failed: {}",
                     toString(std::move(failure)));
  }
  for (Tensor &tensor : llvm::make_second_range(inputs))
    TW_TRY(moveBeforeGuardPage(tensor));
  auto run = [&] { return runIntoPoison(model, inputs, expected->outputs); };
  actual = TW_TRY(run());

  Tolerance tolerance{options.relativeTolerance, options.absoluteTolerance};
  // tf32 has as many bits of fraction as f16.
  noteType(expected->half, options.precision == "tf32"
                               ? DType::F16
                               : dtypeNamed(options.precision).value_or(DType::F32));
  if (std::optional<DType> half = expected->half; half && !tolerance.relative)
    tolerance.relative = relativeToleranceOf(*half);

  Options used = onLastDevice(options);
  SmallVector<Verdict> strict = judgeAll(actual, expected->outputs, tolerance);
  Allowance allowance{{expected->outputs}, strict};
  bool repeats = true;
  if (countFailures(strict) > 0) {
    repeats = TW_TRY(isRepeatable(actual, run));
    // If this search fails, the interpreter's own outputs stand.
    llvm::consumeError(allowForTies(used, *expected, actual, tolerance).moveInto(allowance));
  }
  const FollowedRun &followed = allowance.followed;
  // IR text is what the compiler itself is tested with, and there a flip stays a difference, unless
  // `--precision` has added the roundings.
  bool excusesFlips =
      repeats && (expected->instance.source.onnxModel() || !expected->unquantized.empty());
  ArrayRef<Verdict> verdicts = excusesFlips ? allowance.verdicts : strict;
  SmallVector<std::string> names = model.outputNames();
  reportOutputs(names, actual, verdicts, expected->unquantized, report);
  size_t failures = countFailures(verdicts);
  bool flipsExplainAll = repeats && countFailures(allowance.verdicts) == 0;
  if (followed.flips > 0 && (excusesFlips || flipsExplainAll)) {
    printLine("roundings that flip at a tie: {}; {}", followed.flips,
              excusesFlips ? "the interpreter took the compiled model's side there"
                           : "they explain every difference");
    report["flipped_roundings"] = followed.flips;
  }
  if (failures == 0)
    return Error::success();
  if (!flipsExplainAll)
    reportCulprit(Culprit::find(used, {expected->instance, tolerance, actual, expected->outputs,
                                       followed.outputs, followed.flips > 0, repeats}),
                  report);
  return makeError(ErrorKind::Model,
                   "{}: the compiled and interpreted results differ in {} of {} outputs",
                   options.model, failures, names.size());
}

} // namespace tw::cli
