#include "codegen/cpu/KernelModules.h"

#include "codegen/cpu/Ranges.h"
#include "codegen/cpu/lowbit/LowBitProducts.h"
#include "ir/dialect/Symbols.h"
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

/// By their positions among a call's dimensions.
using Symbols = std::map<int64_t, StringRef>;

static Symbols symbolsIn(KernelOp kernel, const llvm::StringMap<int64_t> &positions) {
  Symbols symbols;
  kernel->walk([&](Operation *op) {
    for (const Expr &expr : exprsInAttributes(op))
      expr.walk([&](const Expr::Atom &atom) {
        if (auto known = positions.find(atom.name);
            atom.kind == Expr::Atom::Symbol && known != positions.end())
          symbols.emplace(known->second, known->first());
      });
  });
  return symbols;
}

/// Reads the parameters of an `rt::KernelFunction`.
static emit::Frame::Arguments readArguments(emit::Emitter &e, const Symbols &symbols) {
  enum : uint8_t { Buffers, Dims, Task, Scratch, Fault };
  emit::Frame::Arguments arguments{
      .buffer =
          [&e](int64_t position, DType dtype) {
            return e.pointerArgument(Buffers, DType::U8).loadPointer(position, dtype);
          },
      .alignment = 1,
      .task = e.integerArgument(Task),
      .scratch = e.pointerArgument(Scratch, DType::U8),
      .fault = e.pointerArgument(Fault, DType::U8),
      .claim =
          [&e](emit::Ptr word, int64_t site) {
            emit::Val isClear = eq(word.load(), 0);
            word.store(e.constant(site), isClear);
            return isClear;
          }};
  for (auto [position, symbol] : symbols)
    arguments.dims[symbol] = (e.pointerArgument(Dims, DType::I64) + position).load();
  return arguments;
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
    : tiedTables(findTiedTables(module)), target(target) {
  auto readsTiedTable = [&](KernelOp kernel) {
    return llvm::any_of(
        tiedTables, [&](const TiedTable &table) { return table.reader == kernel.getSymName(); });
  };
  for (bool isLate : {false, true})
    for (KernelOp kernel : kernels)
      if (readsTiedTable(kernel) == isLate)
        waiting.push_back(kernel);
  for (auto [position, symbol] : llvm::enumerate(symbols))
    symbolPositions[symbol] = static_cast<int64_t>(position);
}

std::string KernelModules::describeTables() const {
  std::string text;
  for (const auto &[reader, product, readerInput, productInput, dtype, bytes] : tiedTables)
    text += fmt::format("{} {} {} {} {}\n", reader, readerInput, product, productInput, bytes);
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

Expected<mlir::OwningOpRef<ModuleOp>> KernelModules::generate(KernelOp kernel) {
  context = kernel.getContext();
  Symbols symbols = symbolsIn(kernel, symbolPositions);
  KernelStructure structure(kernel);
  std::optional<Attention> attention = Attention::match(structure);
  std::optional<SmallVector<Product, 1>> products = Product::match(structure);
  std::optional<Window> window = Window::match(structure);
  std::optional<RowProgram> rows = RowProgram::match(structure);
  std::optional<Stencil> stencil = Stencil::match(structure);

  mlir::Attribute schedule = kernel.getScheduleAttr();
  int64_t productLanes = llvm::TypeSwitch<mlir::Attribute, int64_t>(schedule)
                             .Case<ProductScheduleAttr, WinogradScheduleAttr>(
                                 [](auto typed) { return typed.getLanes(); })
                             .Default(int64_t{0});
  if (products && productLanes * sizeOf(dtypeOf(products->front().lhs)) > rt::panelBytes)
    return makeError(ErrorKind::Model, "kernel @{}: a product's vectors can have at most {} bytes",
                     kernel.getSymName(), rt::panelBytes);

  emit::Emitter emitter(context, conventionsOf(target));
  SmallVector<KernelPlan::PackedInput, 1> tables = packedTablesOf(kernel);
  KernelPlan &plan = plans[kernel.getSymName()];
  KernelNeeds needs;
  Ranges ranges(kernel, target.lanesOf(DType::F32));
  auto memoryOfRanges = [&](const emit::Frame &frame) {
    return frame.extraBuffer(std::ssize(needs.packedInputs), DType::U8) +
           frame.evaluate(needs.sharedBytes);
  };
  // The prefix keeps a kernel from taking the name of a library function.
  auto addStage = [&](StringRef prefix, llvm::function_ref<Expr(emit::Frame &)> body) {
    std::string entry = (prefix + kernel.getSymName()).str();
    using enum emit::Emitter::Parameter;
    emitter.function(entry, {Pointer, Pointer, Integer, Pointer, Pointer}, [&] {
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
    // The verifier has checked that the schedule suits the body.
    if (std::optional<Walk> walk = Walk::match(structure))
      needs = emitWalk(frame, *walk, cast<WalkScheduleAttr>(schedule));
    else if (attention && isa<AttentionScheduleAttr>(schedule))
      needs = emitAttention(frame, *attention, cast<AttentionScheduleAttr>(schedule));
    else if (stencil && isa<WinogradScheduleAttr>(schedule))
      needs = emitWinograd(frame, *stencil, cast<WinogradScheduleAttr>(schedule));
    else if (products && isa<ProductScheduleAttr>(schedule))
      needs = emitProducts(frame, *products, cast<ProductScheduleAttr>(schedule));
    else if (auto lowBit = dyn_cast<LowBitScheduleAttr>(schedule))
      needs = emitLowBitProducts(frame, lowBit);
    else if (window && isa<WindowScheduleAttr>(schedule))
      needs = emitWindows(frame, *window, cast<WindowScheduleAttr>(schedule));
    else if (rows && isa<RowsScheduleAttr>(schedule))
      needs = emitRows(frame, *rows, cast<RowsScheduleAttr>(schedule));
    else
      needs = emitLoops(frame, cast<LoopsScheduleAttr>(schedule));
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
  return emitter.takeModule();
}

Expected<mlir::OwningOpRef<ModuleOp>> KernelModules::next() {
  if (!waiting.empty()) {
    KernelOp kernel = waiting.front();
    waiting.pop_front();
    return generate(kernel);
  }
  if (functions.empty())
    return nullptr;
  emit::Emitter emitter(context, conventionsOf(target));
  functions.extract(functions.begin()).mapped()(emitter);
  return emitter.takeModule();
}

Expected<llvm::StringMap<KernelPlan>> KernelModules::takePlans() {
  while (!waiting.empty())
    TW_TRY(next());
  return std::move(plans);
}

} // namespace tw::cpu
