#include "codegen/gpu/common/GenerateKernel.h"

#include "codegen/gpu/common/BlockProduct.h"
#include "codegen/gpu/common/GpuGenerators.h"
#include "codegen/gpu/common/PrologueEmitter.h"
#include "ir/analysis/MmaProduct.h"
#include "ir/support/Error.h"
#include "ir/support/Try.h"
#include "runtime/core/Executable.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/TypeSwitch.h"

namespace tw::gpu {
namespace {

/// Reads the parameters that runtime/core/Executable.h describes.
Frame::Arguments readArguments(GpuEmitter &e, unsigned buffers, ArrayRef<std::string> symbols) {
  Val earlierSites = e.integerArgument(buffers + 2);
  Frame::Arguments arguments{
      .buffer = [&e](int64_t position, DType dtype) { return e.pointerArgument(position, dtype); },
      .alignment = rt::gpuAlignment,
      .task = e.groupId(),
      .scratch = e.pointerArgument(buffers, DType::U8),
      .fault = e.pointerArgument(buffers + 1, DType::U8),
      .claim =
          [&e, earlierSites](Ptr word, int64_t site) {
            return e.claim(word.as(DType::I32), convert(earlierSites + site, DType::I32));
          }};
  for (auto [position, symbol] : llvm::enumerate(symbols))
    arguments.dims[symbol] = e.integerArgument(buffers + 3 + position);
  return arguments;
}

/// An identifier in every language, whatever text the kernel's name is.
std::string entryName(KernelOp kernel, size_t number, size_t variant, size_t stage) {
  constexpr size_t longestName = 32;
  std::string name = kernel.getSymName().take_front(longestName).str();
  std::ranges::replace_if(name, std::not_fn(llvm::isAlnum), '_');
  if (variant > 0)
    name += fmt::format("_variant{}", variant);
  if (stage > 0)
    name += stage == 1 ? "_finish" : fmt::format("_finish{}", stage);
  return fmt::format("k{}_{}", number, name);
}

/// The verifier has checked that the schedule suits the body.
std::optional<Generator> generatorFor(GpuEmitter &e, const KernelStructure &structure,
                                      mlir::Attribute schedule) {
  using Sizes = SmallVector<int64_t, 2>;
  if (auto known = dyn_cast<GpuLoopsScheduleAttr>(schedule))
    return Generator{{known.getThreads()},
                     [=](ThreadGroup &group, int) { return emitLoops(group, known); }};
  if (auto known = dyn_cast<GpuRowsScheduleAttr>(schedule))
    if (auto rows = RowProgram::match(structure, /*takesDots=*/true))
      return Generator{
          Sizes(known.getSplits() > 1 ? rows->sweeps.size() + 1 : 1, known.getThreads()),
          [=](ThreadGroup &group, int stage) { return emitRows(group, *rows, known, stage); }};
  if (auto known = dyn_cast<GpuWindowScheduleAttr>(schedule))
    if (auto window = Window::match(structure))
      return Generator{{known.getThreads()},
                       [=](ThreadGroup &group, int) { return emitWindows(group, *window, known); }};
  if (auto known = dyn_cast<GpuWalkScheduleAttr>(schedule))
    if (auto walk = Walk::match(structure)) {
      if (isa<SpectrumOp>(walk->op))
        return Generator{{known.getThreads()},
                         [=](ThreadGroup &group, int) { return emitSpectra(group, *walk); }};
      if (isa<PrefixOp>(walk->op))
        return scanGenerator(*walk, known);
      return (isa<OrderOp>(walk->op) ? sortGenerator : scatterGenerator)(structure, *walk, known);
    }
  if (auto known = dyn_cast<GpuDirectScheduleAttr>(schedule))
    if (auto products = Product::match(structure))
      return Generator{{known.getThreads()}, [=](ThreadGroup &group, int) {
                         return emitDirectProducts(group, *products, known);
                       }};
  if (auto known = dyn_cast<GpuProductScheduleAttr>(schedule))
    if (auto products = Product::match(structure))
      return Generator{Sizes(stagesOf(structure, *products, known),
                             BlockProduct::threadsFor(known.getBlock(), known.getTile())),
                       [=](ThreadGroup &group, int stage) {
                         return emitProducts(group, *products, known, stage);
                       }};
  if (auto known = dyn_cast<GpuAttentionScheduleAttr>(schedule))
    if (auto attention = Attention::match(structure))
      return Generator{
          {BlockProduct::threadsFor(known.getBlock(), known.getTile())},
          [=](ThreadGroup &group, int) { return emitAttention(group, *attention, known); }};
  return e.tensorCoreGenerator(structure, schedule);
}

class KernelGenerator {
public:
  KernelGenerator(GpuEmitter &e, KernelOp kernel, size_t number, ArrayRef<std::string> symbols)
      : e(e), kernel(kernel), structure(kernel), number(number), symbols(symbols) {}

  Expected<KernelPlan> run() {
    if (llvm::any_of(kernel.getOps<StoreOp>(), [](StoreOp store) { return !!store.getRange(); }))
      return makeError(ErrorKind::Model,
                       "kernel @{} has a store with a range, which only a CPU can run; find the "
                       "minimum and the maximum with tw.reduce",
                       kernel.getSymName());
    SmallVector<mlir::Attribute> variants = variantsOf(kernel.getScheduleAttr());
    SmallVector<Generator, 0> generators = TW_TRY(findGenerators(variants));
    for (auto [variant, generator] : llvm::enumerate(generators)) {
      size_t first = plan.stages.size();
      Expr scratchBytes = TW_TRY(addStages(generator, variant));
      auto stages = llvm::MutableArrayRef(plan.stages).drop_front(first);
      Expr obstacle = obstacleTo(variant, stages);
      if (variant + 1 == variants.size() && obstacle != 0)
        return makeError(ErrorKind::Model,
                         "kernel @{} has sizes at which TMA cannot address its operands; end a "
                         "choice of schedules with one that does not use it",
                         kernel.getSymName());
      Expr isChosen = isOpen * (1 - min(obstacle, 1));
      isOpen *= min(obstacle, 1);
      plan.scratchBytes += isChosen * scratchBytes;
      for (KernelPlan::Stage &stage : stages)
        if (variants.size() > 1)
          stage.isChosen = isChosen;
    }
    return plan;
  }

  Expected<KernelPlan> runWith(const LaunchGroup &group, mlir::SymbolTable &kernels) {
    Expr obstacle = prologues.emplace(group, kernels, structure).obstacle();
    SmallVector<Generator, 0> generators =
        TW_TRY(findGenerators(variantsOf(kernel.getScheduleAttr())));
    Expr scratchBytes = TW_TRY(addStages(generators.front(), 0));
    Expr isChosen = 1 - min(obstacle + obstacleTo(0, plan.stages), 1);
    plan.scratchBytes = isChosen * scratchBytes;
    for (KernelPlan::Stage &stage : plan.stages)
      stage.isChosen = isChosen;
    return plan;
  }

private:
  /// Zero in the calls that the variant suits, and otherwise positive.
  Expr obstacleTo(size_t variant, ArrayRef<KernelPlan::Stage> stages) {
    Expr obstacle = excessesOf(kernel.getScheduleAttr(), structure.space)[variant];
    // Tensor cores leave products of unsuitable depths to a last variant that does without them.
    SmallVector<mlir::Attribute> variants = variantsOf(kernel.getScheduleAttr());
    auto products = llvm::TypeSwitch<mlir::Attribute, std::optional<SmallVector<MmaProduct, 1>>>(
                        variants[variant])
                        .Case([&](GpuMmaScheduleAttr known) {
                          return MmaProduct::matchForMma(structure, known.getTf32());
                        })
                        .Case([&](GpuWgmmaScheduleAttr known) {
                          return MmaProduct::matchForWgmma(structure, known.getTf32());
                        })
                        .Default(std::nullopt);
    if (products && isa<GpuProductScheduleAttr>(variants.back()))
      for (const MmaProduct &product : *products)
        obstacle += product.excessDepth(structure);
    for (const KernelPlan::Stage &stage : stages)
      for (const KernelPlan::TensorMap &map : stage.tensorMaps)
        obstacle += map.view.misalignment();
    return obstacle;
  }

  /// It also settles which inputs are packed, since each variant's function takes them all.
  Expected<SmallVector<Generator, 0>> findGenerators(ArrayRef<mlir::Attribute> variants) {
    SmallVector<Generator, 0> generators;
    for (mlir::Attribute schedule : variants) {
      bool usesWgmma = llvm::TypeSwitch<mlir::Attribute, bool>(schedule)
                           .Case<GpuFlashScheduleAttr, GpuQuantizedScheduleAttr>(
                               [](auto known) { return known.getWgmma(); })
                           .Default(isa<GpuWgmmaScheduleAttr>(schedule));
      if (usesWgmma && !e.target.hasWgmma)
        return makeError(ErrorKind::Model,
                         "kernel @{} is scheduled for wgmma, which only sm_90a has",
                         kernel.getSymName());
      std::optional<Generator> generator = generatorFor(e, structure, schedule);
      if (!generator)
        return makeError(ErrorKind::Model,
                         "kernel @{} is scheduled for tensor cores, which only CUDA can use",
                         kernel.getSymName());
      if (!generator->packedInputs.empty())
        plan.packedInputs = generator->packedInputs;
      if (generators.empty() || generator->unreadInputs.empty())
        plan.unreadInputs = generator->unreadInputs;
      generators.push_back(std::move(*generator));
    }
    return generators;
  }

  /// Returns the bytes of scratch memory that they share.
  Expected<Expr> addStages(const Generator &generator, size_t variant) {
    unsigned own = kernel.getBody()->getNumArguments() + plan.packedInputs.size();
    unsigned buffers = plan.buffers = own + (prologues ? prologues->countBuffers() : 0);
    Expr scratchBytes;
    int stage = 0;
    for (int64_t groupSize : generator.groupSizes) {
      KernelPlan::Stage launch{.entry = entryName(kernel, number, variant, stage),
                               .groupSize = groupSize,
                               .isFirst = stage == 0};
      int64_t sharedBytes = 0;
      e.kernel(launch.entry, kernel.getNumInputs(), buffers + 2, 1 + symbols.size(), groupSize,
               [&] {
                 Frame::Arguments arguments = readArguments(e, buffers, symbols);
                 if (prologues)
                   arguments = prologues->bind(e, arguments, own, launch.isFirst);
                 Frame frame(e, structure, arguments);
                 ThreadGroup group(e, frame, launch);
                 if (prologues && launch.isFirst)
                   prologues->offerTo(group);
                 launch.tasks = generator.emit(group, stage++);
                 if (!launch.startsEarly)
                   e.atStart([&] { group.awaitEarlierLaunch(); });
                 scratchBytes = max(scratchBytes, frame.scratchBytes());
                 sharedBytes = group.sharedBytes();
               });
      TW_TRY(checkResources(launch, sharedBytes));
      if (launch.isFirst || launch.tasks != 0)
        plan.stages.push_back(std::move(launch));
    }
    return scratchBytes;
  }

  Error checkResources(const KernelPlan::Stage &launch, int64_t staticBytes) {
    const GpuTarget &target = e.target;
    int64_t bytes = staticBytes + launch.sharedBytes;
    bool isDynamic = launch.sharedBytes > 0 && staticBytes <= target.sharedBytes;
    int64_t limit = isDynamic ? target.dynamicSharedBytes : target.sharedBytes;
    if (launch.groupSize <= target.maxGroupSize && bytes <= limit)
      return Error::success();
    return makeError(
        ErrorKind::Model,
        "kernel @{} needs groups of {} threads with {} bytes of shared memory, but the "
        "device has at most {} and {}",
        kernel.getSymName(), launch.groupSize, bytes, target.maxGroupSize, limit);
  }

  GpuEmitter &e;
  KernelOp kernel;
  KernelStructure structure;
  size_t number;
  ArrayRef<std::string> symbols;
  std::optional<PrologueEmitter> prologues;
  KernelPlan plan;
  /// 1 in the calls that have chosen none of the variants so far, and otherwise 0.
  Expr isOpen = 1;
};

} // namespace

Expected<KernelPlan> generateKernel(GpuEmitter &emitter, KernelOp kernel, size_t number,
                                    ArrayRef<std::string> symbols) {
  return KernelGenerator(emitter, kernel, number, symbols).run();
}

KernelPlan generateGroup(GpuEmitter &emitter, const LaunchGroup &group, mlir::SymbolTable &kernels,
                         size_t number, ArrayRef<std::string> symbols) {
  auto host = kernels.lookup<KernelOp>(LaunchOp(group.host).getKernel());
  return llvm::expectedToOptional(
             KernelGenerator(emitter, host, number, symbols).runWith(group, kernels))
      .value_or(KernelPlan());
}

} // namespace tw::gpu
