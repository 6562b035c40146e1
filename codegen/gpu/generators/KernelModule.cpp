#include "codegen/gpu/generators/KernelModule.h"

#include "codegen/gpu/generators/BlockProduct.h"
#include "codegen/gpu/generators/Generators.h"
#include "ir/Error.h"
#include "runtime/Executable.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/TypeSwitch.h"

namespace tw::gpu {
namespace {

/// Reads the parameters that runtime/Executable.h describes.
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
std::string entryName(KernelOp kernel, size_t number, int stage) {
  constexpr size_t longestName = 32;
  std::string name = kernel.getSymName().take_front(longestName).str();
  std::ranges::replace_if(name, std::not_fn(llvm::isAlnum), '_');
  return fmt::format("k{}_{}{}", number, name, stage == 0 ? "" : "_finish");
}

int64_t groupSizeOf(mlir::Attribute schedule) {
  return llvm::TypeSwitch<mlir::Attribute, int64_t>(schedule)
      .Case<GpuLoopsScheduleAttr, GpuWindowScheduleAttr, GpuRowsScheduleAttr, GpuWalkScheduleAttr>(
          [](auto known) { return known.getThreads(); })
      .Case<GpuProductScheduleAttr, GpuAttentionScheduleAttr>(
          [](auto known) { return BlockProduct::threadsFor(known.getBlock(), known.getTile()); });
}

int countStages(const KernelStructure &structure, mlir::Attribute schedule) {
  if (std::optional<Walk> walk = Walk::match(structure))
    return stagesOf(*walk, cast<GpuWalkScheduleAttr>(schedule));
  auto rows = dyn_cast<GpuRowsScheduleAttr>(schedule);
  return rows && rows.getSplits() > 1 ? 2 : 1;
}

/// The verifier has checked that the schedule suits the body.
Expr emitStage(ThreadGroup &group, mlir::Attribute schedule, int stage) {
  const KernelStructure &structure = group.frame.structure;
  if (std::optional<Walk> walk = Walk::match(structure))
    return emitWalk(group, *walk, cast<GpuWalkScheduleAttr>(schedule), stage);
  if (auto attention = Attention::match(structure);
      attention && isa<GpuAttentionScheduleAttr>(schedule))
    return emitAttention(group, *attention, cast<GpuAttentionScheduleAttr>(schedule));
  if (auto products = Product::match(structure); products && isa<GpuProductScheduleAttr>(schedule))
    return emitProducts(group, *products, cast<GpuProductScheduleAttr>(schedule));
  if (auto window = Window::match(structure); window && isa<GpuWindowScheduleAttr>(schedule))
    return emitWindows(group, *window, cast<GpuWindowScheduleAttr>(schedule));
  if (auto rows = RowProgram::match(structure); rows && isa<GpuRowsScheduleAttr>(schedule))
    return emitRows(group, *rows, cast<GpuRowsScheduleAttr>(schedule), stage);
  return emitLoops(group, cast<GpuLoopsScheduleAttr>(schedule));
}

} // namespace

Expected<KernelPlan> generateKernel(GpuEmitter &emitter, KernelOp kernel, size_t number,
                                    ArrayRef<std::string> symbols) {
  KernelStructure structure(kernel);
  mlir::Attribute schedule = kernel.getScheduleAttr();
  int64_t groupSize = groupSizeOf(schedule);
  unsigned buffers = kernel.getBody()->getNumArguments();

  KernelPlan plan;
  int64_t sharedBytes = 0;
  for (int stage = 0; stage < countStages(structure, schedule); ++stage) {
    std::string entry = entryName(kernel, number, stage);
    emitter.kernel(entry, kernel.getNumInputs(), buffers + 2, 1 + symbols.size(), groupSize, [&] {
      Frame frame(emitter, structure, readArguments(emitter, buffers, symbols));
      ThreadGroup group(emitter, frame, groupSize);
      plan.stages.push_back({entry, emitStage(group, schedule, stage), groupSize});
      plan.scratchBytes = frame.scratchBytes();
      sharedBytes = std::max(sharedBytes, group.sharedBytes());
    });
  }
  const GpuTarget &target = emitter.target;
  if (groupSize > target.maxGroupSize || sharedBytes > target.sharedBytes)
    return makeError(
        ErrorKind::Model,
        "kernel @{} needs groups of {} threads with {} bytes of shared memory, but the "
        "device has at most {} and {}",
        kernel.getSymName(), groupSize, sharedBytes, target.maxGroupSize, target.sharedBytes);
  return plan;
}

} // namespace tw::gpu
