// Each launch is judged on the operands that the compiled model gave it, so an earlier error is not
// held against it, and small errors do not add up.

#include "tools/cli/Culprit.h"

#include "codegen/Pipeline.h"
#include "codegen/jit/Device.h"
#include "ir/Try.h"
#include "ir/interpreter/Interpreter.h"
#include "tools/cli/Output.h"
#include "tools/cli/Progress.h"

#include "llvm/ADT/SetVector.h"

namespace tw::cli {
namespace {

struct Snapshot {
  std::string pass;
  mlir::OwningOpRef<ModuleOp> module;
};

/// The interpreter is slow, so this bisects. Null if the last snapshot still agrees.
const Snapshot *findPass(ArrayRef<Snapshot> snapshots, ArrayRef<Tensor> inputs,
                         ArrayRef<Tensor> expected, const Tolerance &tolerance) {
  Progress progress("looking for the pass that departs");
  auto agrees = [&](const Snapshot &snapshot) {
    auto outputs = llvm::expectedToOptional(interpret(snapshot.module.get(), inputs));
    return outputs && llvm::equal(*outputs, expected, [&](const Tensor &lhs, const Tensor &rhs) {
             return judge(lhs, rhs, tolerance).agrees;
           });
  };
  return agrees(snapshots.back()) ? nullptr : llvm::partition_point(snapshots.drop_back(), agrees);
}

/// Makes the results of launches and loops the graph's outputs, and returns them. Those that a
/// later op updates in place cannot be kept.
SmallVector<Value> exposeResults(GraphOp graph) {
  llvm::SetVector<Value> results;
  llvm::DenseSet<Value> overwritten;
  for (Operation &op : graph.getBody()) {
    if (isa<LaunchOp, LoopOp>(op))
      results.insert_range(op.getResults());
    if (auto launch = dyn_cast<LaunchOp>(op); launch && launch.getTarget())
      overwritten.insert(stripReshapes(launch.getTarget()));
    if (auto loop = dyn_cast<LoopOp>(op))
      overwritten.insert_range(llvm::map_range(loop.getInitial(), stripReshapes));
  }
  results.remove_if([&](Value result) { return overwritten.contains(result); });

  mlir::Builder builder(graph.getContext());
  SmallVector<mlir::Attribute> names;
  for (size_t number : llvm::seq(results.size()))
    names.push_back(builder.getStringAttr(llvm::Twine(number)));
  graph.getOutput().setNamesAttr(builder.getArrayAttr(names));
  graph.getOutput()->setOperands(results.getArrayRef());
  return results.takeVector();
}

/// `op` itself, or those in it if it is a loop.
std::vector<Culprit::Launch> launchesOf(Operation *op) {
  auto module = op->getParentOfType<ModuleOp>();
  std::vector<Culprit::Launch> launches;
  size_t number = 0;
  module.walk([&](LaunchOp launch) {
    ++number;
    if (op->isAncestor(launch))
      launches.push_back(
          {launch.getKernel().str(),
           textOf(module.lookupSymbol<KernelOp>(launch.getKernel()).getScheduleAttr()), number,
           sourceNodes(launch.getLoc())});
  });
  return launches;
}

Error findDeparture(const Options &options, ModuleOp scheduled, ArrayRef<Tensor> inputs,
                    const Tolerance &tolerance, Culprit &culprit) {
  GraphOp graph = graphOf(scheduled);
  SmallVector<Value> exposed = exposeResults(graph);
  Model model = TW_TRY(Model::compile(options, scheduled));
  NamedTensors named;
  for (auto [name, input] :
       llvm::zip_equal(graph.getInputNames().getAsValueRange<mlir::StringAttr>(), inputs))
    named[name] = input;
  SmallVector<Tensor> outputs;
  TW_TRY(model.run(named, outputs));
  llvm::DenseMap<Value, Tensor> compiled;
  for (auto [value, output] : llvm::zip_equal(exposed, outputs))
    compiled[value] = output;

  auto compareResults = [&](Operation *op, llvm::MutableArrayRef<Tensor> interpreted) {
    for (auto [number, result, tensor] : llvm::enumerate(op->getResults(), interpreted)) {
      if (!culprit.difference.empty() || !compiled.contains(result))
        continue;
      Verdict verdict = judge(compiled[result], tensor, tolerance);
      if (verdict.agrees) {
        tensor = compiled[result];
        continue;
      }
      culprit.launches = launchesOf(op);
      culprit.isLoop = isa<LoopOp>(op);
      culprit.result = number;
      culprit.difference = verdict.text;
    }
  };
  Progress progress("looking for the kernel that departs");
  return interpret(scheduled, inputs, compareResults).takeError();
}

} // namespace

Expected<Culprit> Culprit::find(Options options, const Instance &instance,
                                ArrayRef<Tensor> expected, const Tolerance &tolerance) {
  if (options.device == "auto") {
    options.device = tw_last_run_device();
    options.arch = options.device == "cpu" ? options.arch : "";
  }
  jit::Device device = TW_TRY(jit::Device::open(options.device, options.arch, options.precision));
  mlir::OwningOpRef<ModuleOp> module = instance.copy();
  SmallVector<Snapshot, 0> snapshots;
  auto keep = [&](StringRef pass) { snapshots.push_back({pass.str(), module->clone()}); };
  TW_TRY(runPasses(*module, device.target(), {.afterPass = keep}));

  Culprit culprit;
  if (const Snapshot *snapshot = findPass(snapshots, instance.inputs, expected, tolerance))
    culprit.pass = snapshot->pass;
  TW_TRY(findDeparture(options, *module, instance.inputs, tolerance, culprit));
  return culprit;
}

void printCulprit(const Culprit &culprit) {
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
  else
    printLine("each kernel agrees with the interpreter on its own operands{}",
              culprit.pass.empty()
                  ? "; their small errors add up, unless --disable reuse-memory helps"
                  : "");
}

json::Object toJson(const Culprit &culprit) {
  json::Array launches;
  for (const Culprit::Launch &launch : culprit.launches)
    launches.push_back(json::Object{{"kernel", json::fixUTF8(launch.kernel)},
                                    {"number", launch.number},
                                    {"nodes", textsOf(launch.nodes)},
                                    {"schedule", launch.schedule}});
  return json::Object{{"pass", culprit.pass.empty() ? json::Value(nullptr) : culprit.pass},
                      {"launches", std::move(launches)}};
}

} // namespace tw::cli
