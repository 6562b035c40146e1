// Runs the passes with fusion's notes on, and reads the module before fusion and at the end.

#include "tools/cli/Explanation.h"

#include "codegen/driver/Compiler.h"
#include "codegen/driver/Pipeline.h"
#include "ir/analysis/Prologues.h"
#include "ir/analysis/Storages.h"
#include "ir/dialect/Loops.h"
#include "ir/support/Try.h"
#include "passes/fusion/Notes.h"
#include "tools/cli/Output.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/Support/ScopedPrinter.h"

namespace tw::cli {
namespace {

using Step = Explanation::Step;

template <typename T>
void addOnce(std::vector<T> &list, const T &item) {
  if (!llvm::is_contained(list, item))
    list.push_back(item);
}

/// The source nodes in a location, or for IR text without any, its lines.
SmallVector<Location, 1> originsOf(Location location) {
  SmallVector<Location, 1> origins;
  location->walk([&](Location part) {
    if (isa<mlir::NameLoc, mlir::FileLineColLoc>(part))
      origins.push_back(part);
    return mlir::WalkResult::advance();
  });
  return origins;
}

std::string labelOf(Operation *op) {
  if (auto launch = dyn_cast<LaunchOp>(op))
    return launch.getKernel().str();
  if (auto map = dyn_cast<MapOp>(op))
    return stringifyFn(map.getFn()).str();
  if (auto reduce = dyn_cast<ReduceOp>(op))
    return fmt::format("reduce {}", stringifyFn(reduce.getFn()));
  return op->getName().stripDialect().str();
}

/// A graph as a list of steps. Constants are left out, and the body of a loop or a branch is listed
/// once.
class Flow {
public:
  Flow(GraphOp graph, bool isFused) : isFused(isFused) {
    for (auto [name, input] :
         llvm::zip_equal(graph.getInputNames().getAsValueRange<mlir::StringAttr>(),
                         graph.getBody().getArguments()))
      stepOf[input] =
          add({Step::Input, "input", {name.str()}, typeOf(input).str()}, input.getLoc());
    addBody(graph.getBody());
    OutputOp output = graph.getOutput();
    for (auto [name, value] : llvm::zip_equal(output.getNames().getAsValueRange<mlir::StringAttr>(),
                                              output.getValues())) {
      add({Step::Output, "output", {name.str()}, typeOf(value).str()}, output.getLoc());
      read(value);
    }
  }

  std::vector<Step> steps;
  /// Of each step.
  std::vector<Location> locations;
  llvm::MapVector<Operation *, size_t> launches;

private:
  size_t add(Step step, Location location) {
    steps.push_back(std::move(step));
    locations.push_back(location);
    return steps.size() - 1;
  }

  void read(Value value) {
    if (auto found = stepOf.find(value); found != stepOf.end() && found->second + 1 < steps.size())
      addOnce(steps.back().operands, found->second);
  }

  void alias(mlir::ValueRange values, mlir::ValueRange sources) {
    for (auto [value, source] : llvm::zip(values, sources))
      if (stepOf.contains(source))
        stepOf.try_emplace(value, stepOf.lookup(source));
  }

  void addBody(mlir::Block &body) {
    for (Operation &op : body.without_terminator()) {
      if (isa<ControlOp>(op)) {
        for (mlir::Region &region : op.getRegions()) {
          alias(region.getArguments(), op.getOperands());
          addBody(region.front());
          alias(op.getResults(), region.front().back().getOperands());
        }
      } else if (isFused && isa<ReshapeOp, ExtendOp>(op)) {
        alias(op.getResults(), op.getOperands());
      } else if (!isa<ConstantOp, WeightOp, GuardOp, StepOp>(op)) {
        addWork(&op);
      }
    }
  }

  void addWork(Operation *op) {
    if (!steps.empty() && !isFused && steps.back().kind == Step::Work &&
        !steps.back().names.empty() && locations.back() == op->getLoc()) {
      steps.back().label += ", " + labelOf(op);
    } else {
      SmallVector<std::string> nodes = sourceNodes(op->getLoc());
      add({Step::Work, labelOf(op), {nodes.begin(), nodes.end()}}, op->getLoc());
    }
    if (isa<LaunchOp>(op))
      launches[op] = steps.size() - 1;
    for (Value operand : op->getOperands())
      read(operand);
    for (Value result : op->getResults()) {
      steps.back().type = typeOf(result).str();
      stepOf[result] = steps.size() - 1;
    }
  }

  bool isFused;
  llvm::DenseMap<Value, size_t> stepOf;
};

void linkToLaunches(Flow &before, const Flow &after) {
  llvm::DenseMap<Location, std::vector<size_t>> launchesOf;
  for (size_t step : llvm::make_second_range(after.launches))
    for (Location origin : originsOf(after.locations[step]))
      launchesOf[origin].push_back(step);
  for (auto [step, location] : llvm::zip_equal(before.steps, before.locations))
    for (Location origin : originsOf(location))
      for (size_t launch : launchesOf[origin])
        addOnce(step.launches, launch);
}

int64_t evaluate(const Expr &expr, const DimValues &dims) {
  return expr.withDims(dims).asConstant().value_or(0);
}

void addBoundary(Explanation::Kernel &kernel, const fusion::Note &note,
                 const std::vector<std::string> &readers) {
  auto isSame = [&](const Explanation::Boundary &other) {
    return other.reason == note.obstacle && other.readers == readers;
  };
  if (readers.empty() || note.obstacle.empty() || llvm::any_of(kernel.boundaries, isSame))
    return;
  SmallVector<std::string> nodes = sourceNodes(note.location);
  kernel.boundaries.push_back({nodes.empty() ? "" : nodes.back(), readers, note.obstacle.str()});
}

std::vector<Explanation::Kernel> gatherKernels(const Flow &flow, const DimValues &dims) {
  std::vector<std::vector<std::string>> readers(flow.steps.size());
  for (size_t step : llvm::make_second_range(flow.launches))
    for (size_t operand : flow.steps[step].operands)
      addOnce(readers[operand], flow.steps[step].label);

  llvm::MapVector<StringRef, Explanation::Kernel> kernels;
  for (auto [op, step] : flow.launches) {
    auto launch = cast<LaunchOp>(op);
    Explanation::Kernel &kernel = kernels[launch.getKernel()];
    kernel.name = launch.getKernel();
    kernel.launches.push_back(step);
    for (const fusion::Note &note : fusion::notesOf(launch)) {
      kernel.savedBytes += evaluate(note.savedBytes * timesRun(op), dims);
      addBoundary(kernel, note, readers[step]);
    }
  }
  return {llvm::make_second_range(kernels).begin(), llvm::make_second_range(kernels).end()};
}

std::vector<Explanation::Lifetime> gatherLifetimes(GraphOp graph, const Flow &flow,
                                                   const DimValues &dims) {
  llvm::MapVector<Value, Explanation::Lifetime> lifetimes;
  Storages storages;
  size_t now = 0;
  // A loop comes after its body, so what it reads lives to its end.
  graph.getBody().walk([&](Operation *op) {
    if (auto launch = dyn_cast<LaunchOp>(op)) {
      now = flow.launches.lookup(op);
      for (auto [result, slot] :
           llvm::zip_equal(launch.getOutputs(), launch.getSlotsAttr().asArrayRef()))
        if (slot != LaunchOp::noSlot)
          lifetimes.insert({storages.of(result),
                            {slot, evaluate(typeOf(result).getNumBytes(), dims), now, now}});
    }
    for (Value operand : op->getOperands())
      if (auto *found = lifetimes.find(storages.of(operand)); found != lifetimes.end())
        found->second.last = now;
  });
  return {llvm::make_second_range(lifetimes).begin(), llvm::make_second_range(lifetimes).end()};
}

Error addCode(Explanation::Kernel &kernel, KernelOp op, const Target &target, bool needsAssembly) {
  kernel.schedule = llvm::to_string(op.getScheduleAttr());
  llvm::raw_string_ostream os(kernel.ir);
  op->print(os, mlir::OpPrintingFlags().useLocalScope().assumeVerified());
  return needsAssembly ? assemblyOf(op, target).moveInto(kernel.assembly) : Error::success();
}

} // namespace

Expected<Explanation> Explanation::of(const Instance &instance, const Target &target,
                                      bool needsAssembly) {
  mlir::OwningOpRef<ModuleOp> module = instance.copy();
  mlir::OwningOpRef<ModuleOp> simplified;
  auto keepSimplified = [&](StringRef pass) {
    if (pass == "tw-remove-dead-code")
      simplified = module->clone();
  };
  TW_TRY(runPasses(*module, target, {.takesNotes = true, .afterPass = keepSimplified}));
  GraphOp graph = graphOf(*module);
  Flow before(graphOf(*simplified), /*isFused=*/false);
  Flow after(graph, /*isFused=*/true);
  linkToLaunches(before, after);

  Explanation result{.target = target.name.empty() ? "OpenCL" : target.name,
                     .kernels = gatherKernels(after, instance.dims),
                     .lifetimes = gatherLifetimes(graph, after, instance.dims)};
  for (LaunchOp launch : graph.getBody().getOps<LaunchOp>())
    if (std::optional<LaunchGroup> group = LaunchGroup::of(launch);
        group && group->host == launch) {
      result.groups.emplace_back();
      for (LaunchOp member : group->members())
        result.groups.back().push_back(after.launches.lookup(member));
    }
  result.dependence = instance.dependence;
  graph.walk([&](StepOp step) {
    if (isa<ReadOp, ControlOp>(*step))
      for (const std::string &node : sourceNodes(step.getLoc()))
        addOnce(result.deciders, node);
  });
  result.before = std::move(before.steps);
  result.after = std::move(after.steps);
  for (const std::string &symbol : graph.getSymbols())
    if (symbol != GraphOp::room)
      result.sizes.push_back(fmt::format("{} = {}", symbol, instance.dims.lookup(symbol)));
  for (const Expr &bytes : graph.getArena().value_or(ArrayRef<Expr>()))
    result.slots.push_back(evaluate(bytes, instance.dims));
  mlir::SymbolTable symbols(*module);
  for (Kernel &kernel : result.kernels)
    TW_TRY(addCode(kernel, symbols.lookup<KernelOp>(kernel.name), target, needsAssembly));
  return result;
}

} // namespace tw::cli
