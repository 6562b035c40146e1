// Each launch is judged on the operands that the compiled model gave it, so an earlier error is not
// held against it, and small errors do not add up.

#include "tools/cli/Culprit.h"

#include "codegen/driver/Device.h"
#include "codegen/driver/Pipeline.h"
#include "ir/interpreter/Interpreter.h"
#include "ir/support/Try.h"
#include "tools/cli/Output.h"
#include "tools/cli/Progress.h"
#include "tools/cli/Roundings.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/Support/ScopedPrinter.h"

namespace tw::cli {
namespace {

struct Snapshot {
  std::string pass;
  mlir::OwningOpRef<ModuleOp> module;
};

using Snapshots = SmallVector<Snapshot, 0>;

/// Leaves `module` scheduled.
Expected<Snapshots> snapshotsOf(ModuleOp module, const Target &target) {
  Snapshots snapshots;
  auto keep = [&](StringRef pass) { snapshots.push_back({pass.str(), module.clone()}); };
  TW_TRY(runPasses(module, target, {.afterPass = keep}));
  return snapshots;
}

/// The first pass after which the interpreter's outputs are not right, or nothing if they are after
/// the last. The interpreter is slow, so this bisects.
std::string findPass(ArrayRef<Snapshot> snapshots, ArrayRef<Tensor> inputs,
                     llvm::function_ref<bool(ArrayRef<Tensor>)> areRight) {
  Progress progress("looking for the pass that departs");
  auto agrees = [&](const Snapshot &snapshot) {
    auto outputs = llvm::expectedToOptional(interpret(snapshot.module.get(), inputs));
    return outputs && areRight(*outputs);
  };
  return agrees(snapshots.back()) ? "" : llvm::partition_point(snapshots.drop_back(), agrees)->pass;
}

/// The same for a graph whose roundings are `exposed`. A pass may change the last bits of what is
/// rounded, and is not to blame for a flip that follows.
Expected<std::string> findPassBeyondTies(ModuleOp exposed, const Target &target,
                                         const Mismatch &mismatch) {
  const Instance &instance = mismatch.instance;
  Snapshots snapshots = TW_TRY(snapshotsOf(exposed, target));
  return findPass(snapshots, instance.inputs, [&](ArrayRef<Tensor> outputs) {
    auto followed = llvm::expectedToOptional(followRoundings(instance.module.get(), instance.inputs,
                                                             outputs, mismatch.tolerance.relative));
    return followed && allAgree(outputs.take_front(followed->outputs.size()), followed->outputs,
                                mismatch.tolerance);
  });
}

/// Makes the results of launches and loops the graph's outputs, and returns them. Those that a
/// later op updates in place cannot be kept.
SmallVector<Value> exposeResults(GraphOp graph) {
  llvm::SetVector<Value> results;
  llvm::DenseSet<Value> overwritten;
  for (Operation &op : graph.getBody()) {
    if (isa<LaunchOp, ControlOp>(op))
      results.insert_range(op.getResults());
    if (auto launch = dyn_cast<LaunchOp>(op); launch && launch.getTarget())
      overwritten.insert(stripReshapes(launch.getTarget()));
    if (auto loop = dyn_cast<ControlOp>(op))
      overwritten.insert_range(
          llvm::map_range(op.getOperands().take_front(loop.getNumCarried()), stripReshapes));
  }
  results.remove_if([&](Value result) { return overwritten.contains(result); });
  setOutputs(graph, results.getArrayRef());
  return results.takeVector();
}

/// `op` itself, or those in it if it is a loop or a branch.
std::vector<Culprit::Launch> launchesOf(Operation *op) {
  auto module = op->getParentOfType<ModuleOp>();
  std::vector<Culprit::Launch> launches;
  size_t number = 0;
  module.walk([&](LaunchOp launch) {
    ++number;
    if (op->isAncestor(launch))
      launches.push_back(
          {launch.getKernel().str(),
           llvm::to_string(module.lookupSymbol<KernelOp>(launch.getKernel()).getScheduleAttr()),
           number, sourceNodes(launch.getLoc())});
  });
  return launches;
}

bool roundsToIntegers(ModuleOp module, ArrayRef<Culprit::Launch> launches) {
  bool rounds = false;
  for (const Culprit::Launch &launch : launches)
    module.lookupSymbol(launch.kernel)->walk([&](MapOp op) { rounds |= isRounding(op); });
  return rounds;
}

/// True if few elements differ, and integers by few steps. A kernel that rounds twice may turn a
/// flip of the first rounding into several steps of the second.
bool differsAsTiesDo(const Tensor &actual, const Tensor &expected, const Tolerance &tolerance) {
  constexpr int64_t elementsForEachTie = 100;
  constexpr double mostSteps = 4;
  if (actual.shape != expected.shape)
    return false;
  Comparison found = compare(actual, expected, tolerance);
  return found.differences <= llvm::divideCeilSigned(actual.numElements(), elementsForEachTie) &&
         (isFloat(actual.dtype) || found.error <= mostSteps);
}

/// True if the kept results that are the graph's `outputs` are right.
bool keptOutputsAgree(ArrayRef<Value> outputs, const llvm::DenseMap<Value, Tensor> &kept,
                      const Mismatch &mismatch) {
  SmallVector<Tensor> tensors(mismatch.actual);
  for (auto [output, tensor] : llvm::zip_equal(outputs, tensors))
    if (auto found = kept.find(stripReshapes(output)); found != kept.end())
      tensor.data = found->second.data;
  return allAgree(tensors, mismatch.followed, mismatch.tolerance);
}

Error findDeparture(const Options &options, ModuleOp scheduled, const Mismatch &mismatch,
                    Culprit &culprit) {
  GraphOp graph = graphOf(scheduled);
  auto graphOutputs = llvm::to_vector_of<Value>(graph.getOutput().getValues());
  SmallVector<Value> exposed = exposeResults(graph);
  SmallVector<Tensor> outputs = TW_TRY(mismatch.instance.compileAndRun(options, scheduled));
  llvm::DenseMap<Value, Tensor> compiled;
  for (auto [value, output] : llvm::zip_equal(exposed, outputs))
    compiled[value] = output;
  culprit.agreesWhenKept = keptOutputsAgree(graphOutputs, compiled, mismatch);

  auto compareResults = [&](Operation *op, llvm::MutableArrayRef<Tensor> interpreted) {
    for (auto [number, result, tensor] : llvm::enumerate(op->getResults(), interpreted)) {
      if (!compiled.contains(result))
        continue;
      Verdict verdict = judge(compiled[result], tensor, mismatch.tolerance);
      bool isSlight =
          !verdict.agrees && differsAsTiesDo(compiled[result], tensor, mismatch.tolerance);
      tensor = compiled[result];
      if (verdict.agrees)
        continue;
      // A launch that may only have met ties gives way to a later one that has no such excuse.
      std::vector<Culprit::Launch> launches = launchesOf(op);
      bool mayBeTies = mismatch.hasFlips && isSlight && roundsToIntegers(scheduled, launches);
      if (!culprit.difference.empty() && (!culprit.mayBeTies || mayBeTies))
        continue;
      culprit.launches = std::move(launches);
      culprit.isLoop = isa<ControlOp>(op);
      culprit.result = number;
      culprit.difference = verdict.text;
      culprit.mayBeTies = mayBeTies;
    }
  };
  Progress progress("looking for the kernel that departs");
  Error failure = interpret(scheduled, mismatch.instance.inputs, compareResults).takeError();
  // Behind a launch that departs, the interpreter may be given an index that is out of range.
  if (culprit.difference.empty())
    return failure;
  llvm::consumeError(std::move(failure));
  return Error::success();
}

} // namespace

Expected<Culprit> Culprit::find(const Options &options, const Mismatch &mismatch) {
  const Instance &instance = mismatch.instance;
  jit::Device device = TW_TRY(jit::Device::open(options.device, options.arch, options.precision));
  mlir::OwningOpRef<ModuleOp> module = instance.copy();
  Snapshots snapshots = TW_TRY(snapshotsOf(*module, device.target()));

  Culprit culprit;
  culprit.isRepeatable = mismatch.isRepeatable;
  culprit.isNear = areNear(mismatch.actual, mismatch.followed, mismatch.tolerance);
  culprit.pass = findPass(snapshots, instance.inputs, [&](ArrayRef<Tensor> outputs) {
    return allAgree(outputs, mismatch.interpreted, mismatch.tolerance);
  });
  if (!culprit.pass.empty())
    if (mlir::OwningOpRef<ModuleOp> exposed = exposeRoundings(instance.module.get()))
      culprit.pass = TW_TRY(findPassBeyondTies(*exposed, device.target(), mismatch));
  TW_TRY(findDeparture(options, *module, mismatch, culprit));
  return culprit;
}

Expected<bool> launchesAgreeButForTies(const Options &options, Mismatch mismatch) {
  jit::Device device = TW_TRY(jit::Device::open(options.device, options.arch, options.precision));
  mlir::OwningOpRef<ModuleOp> module = mismatch.instance.copy();
  TW_TRY(runPasses(*module, device.target(), {}));
  mismatch.hasFlips = true;
  Culprit culprit;
  TW_TRY(findDeparture(options, *module, mismatch, culprit));
  return culprit.difference.empty() || culprit.mayBeTies;
}

StringRef Culprit::remainingCause() const {
  if (!isRepeatable)
    return "the fault did not show in the run that was searched";
  if (agreesWhenKept)
    return "the outputs are right when every result is kept, so the memory plan is at fault, or a "
           "kernel writes outside its results";
  if (isNear)
    return "their small errors add up";
  return "the error is large, so either the model magnifies rounding errors on these inputs, or "
         "the fault did not show in the run that was searched";
}

void printCulprit(const Culprit &culprit) {
  if (!culprit.isRepeatable)
    printLine("the results differ from run to run: threads race, or memory is read before it is "
              "written");
  if (!culprit.pass.empty())
    printLine("first pass that changes the interpreter's results: {}", culprit.pass);
  for (const Culprit::Launch &launch : culprit.launches) {
    printLine("{}: {}, in launch {}",
              culprit.isLoop ? "in the first loop that departs" : "first kernel that departs",
              launch.kernel, launch.number);
    if (!launch.nodes.empty())
      printLine("  nodes     {}", listNames(launch.nodes));
    printLine("  schedule  {}", launch.schedule);
  }
  if (!culprit.difference.empty())
    printLine("  result {}  {}", culprit.result, culprit.difference);
  else if (!culprit.pass.empty())
    printLine("each kernel agrees with the interpreter on its own operands");
  else
    printLine("each kernel agrees with the interpreter on its own operands; {}",
              culprit.remainingCause());
  if (culprit.mayBeTies)
    printLine("  it rounds to integers, so a few elements that differ by one step may be ties");
}

json::Object toJson(const Culprit &culprit) {
  json::Array launches;
  for (const Culprit::Launch &launch : culprit.launches)
    launches.push_back(json::Object{{"kernel", json::fixUTF8(launch.kernel)},
                                    {"number", launch.number},
                                    {"nodes", textsOf(launch.nodes)},
                                    {"schedule", launch.schedule}});
  return json::Object{{"pass", culprit.pass.empty() ? json::Value(nullptr) : culprit.pass},
                      {"launches", std::move(launches)},
                      {"repeatable", culprit.isRepeatable}};
}

} // namespace tw::cli
