#include "codegen/cpu/KernelModules.h"

#include "codegen/cpu/KernelBody.h"
#include "codegen/cpu/Ranges.h"
#include "codegen/cpu/TileLoops.h"
#include "ir/analysis/Prologues.h"
#include "ir/support/Error.h"
#include "ir/support/Try.h"

namespace tw::cpu {

static emit::Conventions conventionsOf(const Target &target) {
  return {.convertsF16 = target.convertsF16(),
          .vectorBytes = target.vectorBytes,
          .isArm = target.isArm(),
          .hasByteDot = target.hasByteDot,
          .hasBf16Dot = target.hasBf16Dot,
          .hasMatrixTiles = target.hasMatrixTiles};
}

/// The packed `tables` are the first extra buffers of a launch. They stand in for their inputs, and
/// the generator's own extra buffers come after them.
static emit::Frame frameFor(emit::Emitter &e, const KernelStructure &structure,
                            const Symbols &symbols, ArrayRef<KernelPlan::PackedInput> tables) {
  mlir::Block *body = KernelOp(structure.kernel).getBody();
  int64_t own = body->getNumArguments();
  emit::Frame::Arguments arguments = readArguments(e, symbols);
  arguments.buffer = [given = arguments.buffer, own, tables](int64_t position, DType dtype) {
    for (auto [number, table] : llvm::enumerate(tables))
      if (std::cmp_equal(table.input, position))
        return given(own + static_cast<int64_t>(number), dtype);
    return given(position < own ? position : position + std::ssize(tables), dtype);
  };
  emit::Frame frame(e, structure, std::move(arguments));
  for (const KernelPlan::PackedInput &table : tables) {
    Value buffer = body->getArgument(table.input);
    frame.packedTables[buffer] = std::bind_front(readPacked, frame.buffer(buffer), table.layout);
  }
  return frame;
}

KernelModules::KernelModules(ModuleOp module, ArrayRef<KernelOp> kernels,
                             ArrayRef<std::string> symbols, const Target &target)
    : tiedTables(findTiedTables(module)), shortAxes(findShortAxes(module)), target(target),
      context(module.getContext()) {
  llvm::StringSet<> runAlone = findLoops(module, kernels);
  auto readsTiedTable = [&](KernelOp kernel) {
    return llvm::any_of(
        tiedTables, [&](const TiedTable &table) { return table.reader == kernel.getSymName(); });
  };
  for (bool isLate : {false, true})
    for (KernelOp kernel : kernels)
      if (!runAlone.contains(kernel.getSymName()))
        plans.try_emplace(kernel.getSymName());
      else if (readsTiedTable(kernel) == isLate)
        waiting.push_back(kernel);
  for (auto [position, symbol] : llvm::enumerate(symbols))
    symbolPositions[symbol] = static_cast<int64_t>(position);
}

llvm::StringSet<> KernelModules::findLoops(ModuleOp module, ArrayRef<KernelOp> kernels) {
  mlir::SymbolTable table(module);
  llvm::StringSet<> runAlone;
  llvm::StringSet<> alwaysJoined;
  module.walk([&](LaunchOp launch) {
    std::optional<LaunchGroup> group = LaunchGroup::of(launch);
    std::string key = group ? group->key() : "";
    if (group && plans.try_emplace(key).second)
      if (std::optional<TileLoop> loop = TileLoop::match(group->members(), table);
          loop && llvm::is_contained(kernels, loop->members.back().kernel)) {
        if (loop->isChosen(target.l2Bytes) == 1)
          alwaysJoined.insert(key);
        loops.emplace_back(key, std::move(*loop));
      }
    if (!alwaysJoined.contains(key))
      runAlone.insert(launch.getKernel());
  });
  return runAlone;
}

std::string KernelModules::describeTables() const {
  std::string text;
  for (const auto &[reader, product, readerInput, productInput, dtype, bytes] : tiedTables)
    text += fmt::format("{} {} {} {} {}\n", reader, readerInput, product, productInput, bytes);
  for (const auto &[kernel, names] : shortAxes)
    text += fmt::format("{} {}\n", kernel, fmt::join(names, " "));
  for (const auto &[key, loop] : loops)
    text += fmt::format("{} {}\n", key, target.l2Bytes);
  return text;
}

SmallVector<KernelPlan::PackedInput, 1> KernelModules::packedTablesOf(KernelOp kernel) const {
  SmallVector<KernelPlan::PackedInput, 1> tables;
  for (const TiedTable &table : tiedTables) {
    auto plan = plans.find(table.product);
    if (table.reader != kernel.getSymName() || plan == plans.end())
      continue;
    if (const rt::PackLayout *layout = table.layoutIn(plan->second))
      tables.push_back({table.readerInput, *layout});
  }
  return tables;
}

Expected<KernelPlan> KernelModules::defineStages(emit::Emitter &emitter, KernelOp kernel) {
  Symbols symbols = symbolsIn(kernel, symbolPositions);
  KernelBody kernelBody(kernel);
  const KernelStructure &structure = kernelBody.structure;
  const auto &products = kernelBody.products;

  mlir::Attribute schedule = kernel.getScheduleAttr();
  int64_t productLanes = llvm::TypeSwitch<mlir::Attribute, int64_t>(schedule)
                             .Case<ProductScheduleAttr, WinogradScheduleAttr>(
                                 [](auto typed) { return typed.getLanes(); })
                             .Default(int64_t{0});
  if (products && productLanes * sizeOf(dtypeOf(products->front().lhs)) > rt::panelBytes)
    return makeError(ErrorKind::Model, "kernel @{}: a product's vectors can have at most {} bytes",
                     kernel.getSymName(), rt::panelBytes);

  SmallVector<KernelPlan::PackedInput, 1> tables = packedTablesOf(kernel);
  KernelPlan plan;
  KernelNeeds needs;
  Ranges ranges(kernel, target.lanesOf(DType::F32));
  auto memoryOfRanges = [&](const emit::Frame &frame) {
    return frame.extraBuffer(std::ssize(needs.packedInputs), DType::U8) +
           frame.evaluate(needs.sharedBytes);
  };
  // The prefix keeps a kernel from taking the name of a library function.
  auto addStage = [&](StringRef prefix, llvm::function_ref<Expr(emit::Frame &)> body) {
    std::string entry = (prefix + kernel.getSymName()).str();
    emitter.function(entry, kernelParameters(), [&] {
      emit::Frame frame = frameFor(emitter, structure, symbols, tables);
      plan.stages.push_back({entry, body(frame)});
      plan.scratchBytes = max(plan.scratchBytes, frame.scratchBytes());
    });
    // So a profile shows a later stage only in the calls where it has tasks.
    if (plan.stages.size() > 1) {
      plan.stages.back().isChosen = 1;
      plan.stages.back().isFirst = false;
    }
  };
  auto addStoringStage = [&](StringRef prefix, llvm::function_ref<Expr(emit::Frame &)> body) {
    addStage(prefix, [&](emit::Frame &frame) {
      ranges.beginTask(frame);
      Expr tasks = body(frame);
      if (!ranges.empty())
        ranges.endTask(frame, memoryOfRanges(frame), tasks);
      return tasks;
    });
  };

  addStoringStage("kernel.", [&](emit::Frame &frame) {
    needs = kernelBody.emit(frame);
    return needs.tasks;
  });
  if (needs.nextStage)
    addStoringStage("finish.", needs.nextStage);
  if (!ranges.empty())
    addStage("range.", [&](emit::Frame &frame) {
      ranges.combine(frame, memoryOfRanges(frame));
      return Expr(1);
    });
  plan.packedInputs = tables;
  plan.packedInputs.append(needs.packedInputs);
  plan.unreadInputs = needs.unreadInputs;
  for (const KernelPlan::PackedInput &table : tables)
    plan.unreadInputs.push_back(table.input);
  plan.sharedBytes =
      ranges.empty() ? needs.sharedBytes : needs.sharedBytes + max(ranges.sharedBytes(), 1);
  functions.merge(needs.functions);
  return plan;
}

Expected<mlir::OwningOpRef<ModuleOp>> KernelModules::generate(KernelOp kernel) {
  emit::Emitter emitter(context, conventionsOf(target));
  KernelPlan plan = TW_TRY(defineStages(emitter, kernel));
  if (auto axis = shortAxes.find(kernel.getSymName());
      axis != shortAxes.end() && plan.packedInputs.empty())
    for (int64_t size : shortSizes)
      addVariant(plan,
                 TW_TRY(defineStages(emitter, *copyForSize(kernel, axis->second, size, target))),
                 axis->second, size);
  plans[kernel.getSymName()] = std::move(plan);
  return emitter.takeModule();
}

Expected<mlir::OwningOpRef<ModuleOp>> KernelModules::next() {
  if (!waiting.empty()) {
    KernelOp kernel = waiting.front();
    waiting.pop_front();
    return generate(kernel);
  }
  if (!loops.empty()) {
    auto [key, loop] = std::move(loops.back());
    loops.pop_back();
    emit::Emitter emitter(context, conventionsOf(target));
    plans[key] = emitTileLoop(emitter, loop, fmt::format("group.{}", loops.size()), symbolPositions,
                              target.l2Bytes, functions);
    return emitter.takeModule();
  }
  if (functions.empty())
    return nullptr;
  emit::Emitter emitter(context, conventionsOf(target));
  functions.extract(functions.begin()).mapped()(emitter);
  return emitter.takeModule();
}

Expected<llvm::StringMap<KernelPlan>> KernelModules::takePlans() {
  while (kernelsLeft() > 0)
    TW_TRY(next());
  return std::move(plans);
}

} // namespace tw::cpu
