// Follows a graph's bodies in order. Launches.cpp sees to each launch.

#include "codegen/executable/BuildExecutable.h"

#include "codegen/executable/Launches.h"
#include "codegen/executable/StretchList.h"
#include "ir/analysis/Updates.h"
#include "ir/dialect/Loops.h"
#include "ir/dialect/Steps.h"
#include "ir/dialect/Symbols.h"
#include "ir/support/Error.h"
#include "ir/support/Try.h"

#include "llvm/ADT/TypeSwitch.h"

namespace tw {
namespace {

static_assert(rt::Read::limit == beyondAnySize);

class ExecutableBuilder {
public:
  ExecutableBuilder(GraphOp graph, const llvm::StringMap<KernelPlan> &plans,
                    rt::Executable &executable)
      : graph(graph), plans(plans), executable(executable), sizes(executable),
        launches(graph, executable, sizes, storages), stretches(executable) {}

  Error build() {
    llvm::append_range(executable.symbols, kernelSymbolsOf(graph));
    executable.inputs = describe(graph.getInputNames(), graph.getBody().getArguments());
    for (auto [number, input] : llvm::enumerate(graph.getBody().getArguments()))
      launches.place(input, {rt::BufferRef::Input, static_cast<uint32_t>(number)});
    // A caller can ask for these sizes before a run.
    for (Value output : graph.getOutput().getValues())
      for (const Expr &dim : shapeOf(output))
        if (!changesInCall(dim, graph))
          sizes.refer(dim);
    bool isWhole = !hasSteps(graph.getBody());
    for (const Expr &bytes : graph.getArena().value_or(ArrayRef<Expr>()))
      executable.slots.push_back(sizes.refer(isWhole ? bytes : 0));

    TW_TRY(addFinalBody(graph.getBody(), llvm::to_vector_of<Value>(graph.getOutput().getValues())));
    executable.outputs = executable.stretches.back().outputs.value_or(executable.outputs);
    if (isWhole)
      executable.stretches.clear();
    else
      for (rt::TensorSpec &output : executable.outputs)
        output.dims.clear();
    return Error::success();
  }

private:
  std::vector<rt::TensorSpec> describe(mlir::ArrayAttr names, mlir::ValueRange values) {
    std::vector<rt::TensorSpec> specs;
    for (auto [name, value] : llvm::zip_equal(names.getAsValueRange<mlir::StringAttr>(), values)) {
      specs.push_back({name.str(), static_cast<tw_dtype>(dtypeOf(value)), {}});
      for (const Expr &dim : shapeOf(value))
        specs.back().dims.push_back(sizes.refer(dim));
    }
    return specs;
  }

  rt::SizeRef symbol(StringRef name) { return sizes.refer(Expr::symbol(name)); }

  void addGuards(ArrayRef<GuardOp> guards) {
    for (GuardOp guard : guards)
      executable.guards.push_back({sizes.refer(guard.getLhs()), sizes.refer(guard.getRhs()),
                                   guard.getRelation() == Relation::Eq, guard.getCondition(),
                                   nodeOf(guard.getLoc()), guard.getIsFinal()});
  }

  /// Adds the ops of `body` before `end`.
  Error addOps(mlir::Block &body, Operation *end) {
    GuardsByStep guards = guardsByStep(body);
    addGuards(guards.lookup(nullptr));
    for (Operation &op : llvm::make_range(body.begin(), end->getIterator())) {
      TW_TRY(llvm::TypeSwitch<Operation *, Error>(&op)
                 .Case<LaunchOp, LoopOp, ReadOp, LetOp, DrawOp, BranchOp, IterateOp, ExtendOp>(
                     [&](auto typed) { return add(typed); })
                 .Default([](Operation *) { return Error::success(); }));
      addGuards(guards.lookup(&op));
    }
    return Error::success();
  }

  /// A call ends in `body`, whose values `outputs` are the graph's.
  Error addFinalBody(mlir::Block &body, ArrayRef<Value> outputs) {
    if (BranchOp branch = tailBranchOf(body)) {
      TW_TRY(addOps(body, branch));
      return addSides(branch, [&](mlir::Block &side) {
        return addFinalBody(side, llvm::map_to_vector(outputs, [&](Value output) {
                              return side.back().getOperand(
                                  cast<mlir::OpResult>(output).getResultNumber());
                            }));
      });
    }
    for (auto [number, output] : llvm::enumerate(outputs))
      launches.place(output, {rt::BufferRef::Output, static_cast<uint32_t>(number)});
    TW_TRY(addOps(body, &body.back()));
    if (&body == &graph.getBody()) {
      TW_TRY(addGrowths(outputs));
      addTakeovers(outputs);
    }
    stretches.finish(describe(graph.getOutput().getNames(), outputs));
    return Error::success();
  }

  Error addGrowths(ArrayRef<Value> outputs) {
    const DimValues plain{{GraphOp::room, 0}};
    for (auto [number, input] : llvm::enumerate(graph.getExtends().value_or(ArrayRef<int64_t>()))) {
      if (input < 0)
        continue;
      ArrayRef<Expr> shape = number < outputs.size() ? shapeOf(outputs[number]) : ArrayRef<Expr>();
      const Expr *rows =
          llvm::find_if(shape, [&](const Expr &dim) { return dim.withDims(plain) != dim; });
      if (rows == shape.end() || input >= std::ssize(executable.inputs) ||
          executable.inputs[input].dims.size() != shape.size())
        return makeError(ErrorKind::Model, "output {} cannot extend input {}", number, input);
      executable.room = symbol(GraphOp::room);
      executable.growths.push_back({static_cast<uint32_t>(input), static_cast<uint32_t>(number),
                                    static_cast<uint32_t>(rows - shape.begin()),
                                    sizes.refer(rows->withDims(plain))});
      TW_TRY(findWrittenRows(stripReshapes(outputs[number]), executable.growths.back()));
    }
    // Those with the same starts read them once, before the first of them is written.
    for (rt::Growth &growth : executable.growths)
      growth.gate = gates.lookup_or(startsOf.lookup(growth.output), growth.gate);
    return Error::success();
  }

  /// A scatter may write over rows that the state holds, which then saves them first.
  Error findWrittenRows(Value output, rt::Growth &growth) {
    auto launch = output.getDefiningOp<LaunchOp>();
    if (!launch || !launch.getTarget())
      return Error::success();
    growth.gate = firstLaunches.lookup(launch);
    std::optional<WrittenRows> written = WrittenRows::of(launch, growth.axis);
    if (!written)
      return Error::success();
    rt::BufferRef starts = TW_TRY(launches.bufferOf(written->starts));
    if (starts.kind != rt::BufferRef::Slot)
      return Error::success();
    growth.starts = starts;
    growth.rows = sizes.refer(written->count);
    startsOf[growth.output] = written->starts;
    uint32_t &first = gates.try_emplace(written->starts, growth.gate).first->second;
    first = std::min(first, growth.gate);
    return Error::success();
  }

  /// True if another launch of `writer`'s group reads `input`, perhaps while it is being written.
  static bool isReadBeside(Value input, LaunchOp writer) {
    std::optional<LaunchGroup> group = LaunchGroup::of(writer);
    return group && llvm::any_of(group->members(), [&](LaunchOp member) {
             return member != writer &&
                    llvm::is_contained(llvm::map_range(member.getInputs(), stripReshapes), input);
           });
  }

  void addTakeovers(ArrayRef<Value> outputs) {
    mlir::SymbolTable kernels(graph->getParentOp());
    Risks risks(graph, kernels);
    for (auto [number, output] : llvm::enumerate(outputs)) {
      Value storage = storages.of(output);
      for (mlir::BlockArgument input : inputsUpdatedBy(storage, kernels)) {
        auto writer = storage.getDefiningOp<LaunchOp>();
        ArrayRef<KernelPlan::Stage> stages = plans.at(writer.getKernel()).stages;
        bool copies = isCopy(kernels.lookup<KernelOp>(writer.getKernel())) && stages.size() == 1 &&
                      stages.front().spill.parameters.empty();
        // A copy is skipped, so the input first changes in the launch that updates it.
        auto update =
            copies && storage.hasOneUse() ? dyn_cast<LaunchOp>(*storage.user_begin()) : nullptr;
        bool isUpdated = update && update->getBlock() == writer->getBlock();
        LaunchOp gate = risks.gateFor(isUpdated ? update : writer);
        if (gate && lastReaderOf(input) == writer && !isReadBeside(input, writer))
          executable.takeovers.push_back(
              {input.getArgNumber(), static_cast<uint32_t>(number), firstLaunches.lookup(gate),
               copies ? firstLaunches.lookup(writer) : rt::Takeover::noLaunch});
      }
    }
  }

  Expected<rt::Swap> swapOf(Value first, Value second) {
    return rt::Swap{TW_TRY(launches.bufferOf(first)).index,
                    TW_TRY(launches.bufferOf(second)).index};
  }

  Error add(LaunchOp op) {
    firstLaunches[op] = executable.launches.size();
    const KernelPlan &plan = plans.at(op.getKernel());
    std::optional<LaunchGroup> group = LaunchGroup::of(op);
    if (!group || plans.at(group->key()).stages.empty())
      return launches.add(op, plan);
    const KernelPlan &joint = plans.at(group->key());
    TW_TRY(launches.add(op, plan, 1 - joint.stages.front().isChosen.value_or(1)));
    return op == group->host ? launches.add(*group, joint) : Error::success();
  }

  Error add(LoopOp op) {
    auto begin = static_cast<uint32_t>(executable.launches.size());
    TW_TRY(addOps(op.getBody(), op.getYield()));
    rt::Loop loop{begin, static_cast<uint32_t>(executable.launches.size()),
                  sizes.refer(op.getSteps()), symbol(op.getCounter())};
    for (auto [current, next] : storages.swapsOf(op))
      loop.swaps.push_back(TW_TRY(swapOf(current, next)));
    executable.loops.push_back(std::move(loop));
    return Error::success();
  }

  /// The launch that updates the result claims its memory.
  static Error add(ExtendOp op) {
    auto launch = op->hasOneUse() ? dyn_cast<LaunchOp>(*op->user_begin()) : nullptr;
    if (launch && launch.getTarget() == op)
      return Error::success();
    return makeError(ErrorKind::Model, "only a scatter may use the result of a tw.extend");
  }

  void define(StringRef name, const Expr &value) {
    stretches.goOn({.assignments = {{symbol(name), sizes.refer(value)}}});
  }

  Error add(LetOp op) {
    define(op.getName(), op.getValue());
    return Error::success();
  }

  Error add(DrawOp op) {
    stretches.atStart().draws.push_back({symbol(op.getName()), op.getRepeatable()});
    return Error::success();
  }

  Error add(ReadOp op) {
    TensorType type = typeOf(op.getInput());
    if (BlobRef blob = LaunchBuilder::blobOf(storages.of(op.getInput()))) {
      define(op.getName(), op.valueIn(TW_TRY(blob->read()).get()));
      return Error::success();
    }
    rt::BufferRef buffer = TW_TRY(launches.bufferOf(op.getInput()));
    stretches.atStart().reads.push_back(
        {symbol(op.getName()), buffer, static_cast<tw_dtype>(type.getDtype()),
         static_cast<uint32_t>(op.getElement()),
         static_cast<uint32_t>(type.getNumBytes().constantTerm()), op.getNegated()});
    return Error::success();
  }

  template <typename Op>
  void placeResults(Op op) {
    for (auto [result, slot] : llvm::zip_equal(op.getOutputs(), op.getSlotsAttr().asArrayRef()))
      launches.place(result, {rt::BufferRef::Slot, static_cast<uint32_t>(slot)});
  }

  /// The jump that gives the dimensions and the results of `step` these values.
  Expected<rt::Jump> handOver(StepOp step, ArrayRef<Expr> values, mlir::ValueRange tensors) {
    rt::Jump jump{};
    for (auto [name, value] : llvm::zip_equal(step.getDefined(), values))
      jump.assignments.push_back({symbol(name), sizes.refer(value)});
    for (auto [result, tensor] : llvm::zip_equal(step->getResults(), tensors))
      if (typeOf(tensor).getNumElements() != 0 && storages.of(tensor) != result)
        jump.swaps.push_back(TW_TRY(swapOf(result, tensor)));
    return jump;
  }

  /// Adds a body of a step, and gives the jump that leaves it.
  Expected<rt::Jump> addYielding(mlir::Block &body) {
    auto yield = cast<YieldOp>(body.back());
    TW_TRY(addOps(body, yield));
    return handOver(cast<StepOp>(body.getParentOp()), yield.getYieldedSizes(), yield.getValues());
  }

  /// Opens the stretch that a jump of `fork` leads to, and calls `addBody`, which must end its last
  /// stretch.
  Error addPath(uint32_t fork, size_t jump, llvm::function_ref<Error()> addBody) {
    rt::SizeRef mark = sizes.mark();
    stretches.open();
    stretches.land(fork, jump);
    TW_TRY(addBody());
    sizes.forget(mark);
    launches.forgetGuards();
    return Error::success();
  }

  Error addSides(BranchOp op, llvm::function_ref<Error(mlir::Block &)> addSide) {
    uint32_t fork = stretches.leave(std::vector<rt::Jump>(2), sizes.refer(op.getCondition()));
    for (mlir::Region &side : op->getRegions())
      TW_TRY(addPath(fork, side.getRegionNumber(), [&] { return addSide(side.front()); }));
    return Error::success();
  }

  Error add(BranchOp op) {
    placeResults(op);
    SmallVector<uint32_t> ends;
    TW_TRY(addSides(op, [&](mlir::Block &side) -> Error {
      rt::Jump jump = TW_TRY(addYielding(side));
      ends.push_back(stretches.leave({std::move(jump)}));
      return Error::success();
    }));
    stretches.open();
    for (uint32_t end : ends)
      stretches.land(end);
    return Error::success();
  }

  Error add(IterateOp op) {
    placeResults(op);
    uint32_t test = stretches.goOn(
        TW_TRY(handOver(op, op.getStarts(), op.getInputs().take_front(op.getNumCarried()))));
    stretches.leave(std::vector<rt::Jump>(2), sizes.refer(op.getCondition()));
    TW_TRY(addPath(test, 0, [&]() -> Error {
      rt::Jump back = TW_TRY(addYielding(op.getBody()));
      back.target = test;
      stretches.leave({std::move(back)});
      return Error::success();
    }));
    stretches.open();
    stretches.land(test, 1);
    return Error::success();
  }

  GraphOp graph;
  const llvm::StringMap<KernelPlan> &plans;
  rt::Executable &executable;
  SizeTable sizes;
  Storages storages;
  LaunchBuilder launches;
  StretchList stretches;
  /// Positions in the executable's launches.
  llvm::DenseMap<Operation *, uint32_t> firstLaunches;
  /// The tensor that says where an output's new rows start, and the first launch that uses it so.
  llvm::DenseMap<uint32_t, Value> startsOf;
  llvm::DenseMap<Value, uint32_t> gates;
};

} // namespace

Expected<rt::Executable> buildExecutable(GraphOp graph, const llvm::StringMap<KernelPlan> &plans) {
  rt::Executable executable;
  TW_TRY(ExecutableBuilder(graph, plans, executable).build());
  return executable;
}

} // namespace tw
