#include "codegen/executable/Launches.h"

#include "codegen/executable/Spills.h"
#include "codegen/executable/SplitPacking.h"
#include "ir/dialect/FunctionBodies.h"
#include "ir/dialect/Loops.h"
#include "ir/dialect/Steps.h"
#include "ir/support/Error.h"
#include "ir/support/Try.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/TypeSwitch.h"

namespace tw {
namespace {

/// Two operations for each step of each dot.
Expr countFlops(const KernelStructure &structure) {
  Expr flops = 0;
  for (auto dot : KernelOp(structure.kernel).getBody()->getOps<DotOp>())
    flops += 2 * structure.space.volume(structure.indicesOf(dot) | reducedIndices(dot));
  return flops;
}

/// The indices with which a kernel's access to a buffer runs.
IndexSet loopsAround(Operation *access, const KernelStructure &structure) {
  if (auto update = dyn_cast<UpdateOp>(access))
    return update.getOffset().indices() | IndexSet::ofAll(update.getOver());
  auto store = dyn_cast<StoreOp>(access);
  return store ? store.getOffset().indices() : structure.indicesOf(access->getResult(0));
}

/// Of a table, only the rows that are looked up count.
Expr countBytes(const KernelStructure &structure, ArrayRef<Value> tensors) {
  Expr bytes = 0;
  for (auto [buffer, tensor] :
       llvm::zip_equal(KernelOp(structure.kernel).getBody()->getArguments(), tensors)) {
    Expr touched = 0;
    for (Operation *user : buffer.getUsers())
      touched += structure.space.volume(loopsAround(user, structure));
    bytes += min(touched, typeOf(tensor).getNumElements()) * sizeOf(dtypeOf(tensor));
  }
  return bytes;
}

std::string keyOf(const rt::PackLayout &layout) {
  std::string key =
      fmt::format("{} {} {}x{} {}", layout.elementBits, layout.offset, layout.tile.depth,
                  layout.tile.width, fmt::join(layout.tile.order, ","));
  for (const rt::PackLayout::Axis &axis : llvm::concat<const rt::PackLayout::Axis>(
           layout.batch, std::array{layout.runs, layout.k, layout.n}))
    key += fmt::format(" {}:{}", axis.size, axis.stride);
  return key;
}

} // namespace

std::string nodeOf(Location location) { return llvm::join(sourceNodes(location), ", "); }

LaunchBuilder::LaunchBuilder(GraphOp graph, rt::Executable &executable, SizeTable &sizes,
                             Storages &storages)
    : executable(executable), sizes(sizes), storages(storages), symbols(graph->getParentOp()),
      claims(hasSteps(graph.getBody())) {}

std::vector<rt::Claim> LaunchBuilder::claimsOf(LaunchOp op) {
  std::vector<rt::Claim> made;
  for (auto [result, slot] : llvm::zip_equal(op.getOutputs(), op.getSlotsAttr().asArrayRef()))
    if (bool isUpdate = op.getTarget() && result.getResultNumber() == 0;
        slot != LaunchOp::noSlot && (!isUpdate || op.getTarget().getDefiningOp<ExtendOp>()))
      made.push_back(
          {static_cast<uint32_t>(slot), sizes.refer(typeOf(result).getNumBytes()), isUpdate});
  return made;
}

static SmallVector<Value> tensorsOf(LaunchOp op) {
  return llvm::to_vector_of<Value>(llvm::concat<Value>(op.getInputs(), op.getOutputs()));
}

Error LaunchBuilder::describe(LaunchOp op, const KernelPlan &plan, rt::Launch &launch) {
  llvm::append_range(launch.nodes, sourceNodes(op.getLoc()));
  for (auto [site, fallible] :
       llvm::enumerate(symbols.lookup<KernelOp>(op.getKernel()).getFallibleOps()))
    launch.faultSites.push_back({op.getBlame()
                                     ? cast<mlir::StringAttr>(op.getBlameAttr()[site]).str()
                                     : nodeOf(op.getLoc()),
                                 isa<MapOp>(fallible) ? causeOf(fallible).str() : ""});
  SmallVector<Value> tensors = tensorsOf(op);
  for (auto [position, tensor] : llvm::enumerate(tensors)) {
    rt::BufferRef &buffer = launch.buffers.emplace_back();
    if (!llvm::is_contained(plan.unreadInputs, position))
      buffer = TW_TRY(bufferOf(tensor));
  }
  for (const KernelPlan::PackedInput &packed : plan.packedInputs)
    launch.buffers.push_back(TW_TRY(packedBufferOf(op, tensors[packed.input], packed)));
  return Error::success();
}

Error LaunchBuilder::add(const LaunchGroup &group, const KernelPlan &plan) {
  LaunchOp host = group.host;
  rt::Launch launch{nullptr, host.getKernel().str()};
  launch.claims = std::exchange(groupClaims, {});
  TW_TRY(describe(host, plan, launch));
  for (auto [prologue, own] : llvm::zip_longest(group.prologues, plan.prologues)) {
    LaunchOp op = prologue.value_or(host);
    launch.kernel += "+" + op.getKernel().str();
    TW_TRY(describe(op, own.value_or(KernelPlan()), launch));
  }
  return addStages(host, plan, std::move(launch), 1, group.prologues);
}

Error LaunchBuilder::add(LaunchOp op, const KernelPlan &plan, const Expr &isAlone) {
  std::vector<rt::Assignment> arguments;
  for (auto [name, expr] : llvm::zip_equal(op.getParameterNames(), op.getParameterValues())) {
    rt::SizeRef value = sizes.refer(expr);
    arguments.push_back({sizes.bind(name, value), value});
  }
  TW_TRY(
      guardAccesses(op, KernelStructure(symbols.lookup<KernelOp>(op.getKernel())), tensorsOf(op)));

  for (auto [result, slot] : llvm::zip_equal(op.getOutputs(), op.getSlotsAttr().asArrayRef()))
    if (slot != LaunchOp::noSlot)
      buffers[storages.of(result)] = {rt::BufferRef::Slot, static_cast<uint32_t>(slot)};
  std::vector<rt::Claim> needed = claims ? claimsOf(op) : std::vector<rt::Claim>();
  if (plan.stages.empty()) {
    llvm::append_range(groupClaims, needed);
    return Error::success();
  }
  rt::Launch launch{nullptr, op.getKernel().str()};
  TW_TRY(describe(op, plan, launch));
  if (plan.sharedBytes != 0) {
    auto slot = static_cast<uint32_t>(executable.slots.size());
    launch.buffers.push_back({rt::BufferRef::Slot, slot});
    executable.slots.push_back(sizes.refer(claims ? 0 : plan.sharedBytes));
    if (claims)
      needed.push_back({slot, sizes.refer(plan.sharedBytes)});
  }
  size_t first = executable.launches.size();
  TW_TRY(addStages(op, plan, std::move(launch), isAlone));
  executable.launches[first].claims = std::move(needed);
  executable.launches[first].arguments = std::move(arguments);
  return Error::success();
}

/// `launch` has what the stages have in common.
Error LaunchBuilder::addStages(LaunchOp op, const KernelPlan &plan, rt::Launch launch,
                               const Expr &isAlone, ArrayRef<LaunchOp> prologues) {
  KernelStructure structure(symbols.lookup<KernelOp>(op.getKernel()));
  Expr flops = countFlops(structure);
  for (LaunchOp prologue : prologues)
    flops += countFlops(KernelStructure(symbols.lookup<KernelOp>(prologue.getKernel())));
  SmallVector<Value> tensors = tensorsOf(op);
  launch.scratchBytes = sizes.refer(plan.scratchBytes);
  for (const KernelPlan::Stage &stage : plan.stages) {
    for (unsigned input : stage.earlyInputs)
      if (!blobOf(tensors[input]))
        return makeError(ErrorKind::Model,
                         "kernel @{} has a constant right operand, but is not given a weight",
                         op.getKernel());
    Expr isChosen = stage.isChosen.value_or(1) * isAlone;
    Expr credit = stage.isFirst ? isChosen * timesRun(op) : 0;
    launch.flops = sizes.refer(flops * credit);
    launch.bytes = sizes.refer(countBytes(structure, tensors) * credit);
    launch.entry = stage.entry;
    launch.tasks = sizes.refer(stage.tasks * isChosen);
    launch.groupSize = stage.groupSize;
    launch.isVariant = stage.isChosen || isAlone != 1;
    launch.cuda = cudaPartOf(stage);
    if (stage.groupSize > 0)
      launch.parameters = stage.parameters;
    if (stage.spill.parameters.empty()) {
      executable.launches.push_back(launch);
      continue;
    }
    auto bufferBytes =
        llvm::map_to_vector(tensors, [](Value tensor) { return typeOf(tensor).getNumBytes(); });
    llvm::append_range(executable.launches,
                       launchesWithSpill(stage, launch, bufferBytes, op.getInputs().size(),
                                         plan.scratchBytes, sizes));
  }
  return Error::success();
}

rt::CudaLaunch LaunchBuilder::cudaPartOf(const KernelPlan::Stage &stage) {
  rt::CudaLaunch cuda{.sharedBytes = stage.sharedBytes,
                      .groupsPerUnit = stage.groupsPerUnit,
                      .startsEarly = stage.startsEarly};
  if (stage.clusterSize != 1)
    cuda.clusterSize = sizes.refer(stage.clusterSize);
  for (const auto &[view, box, pixels] : stage.tensorMaps) {
    rt::TensorMap map{view.buffer,
                      static_cast<tw_dtype>(view.dtype),
                      sizes.refer(view.offset),
                      {},
                      static_cast<uint32_t>(pixels)};
    for (auto [axis, side] : llvm::zip_equal(view.axes, box))
      map.axes.push_back({sizes.refer(axis.extent), sizes.refer(axis.stride), sizes.refer(side)});
    cuda.tensorMaps.push_back(std::move(map));
  }
  return cuda;
}

/// An edited kernel can hold any offset. Each access whose range is known exactly is proved
/// to stay inside its tensor, or is checked on each call.
Error LaunchBuilder::guardAccesses(LaunchOp op, const KernelStructure &structure,
                                   ArrayRef<Value> tensors) {
  SmallVector<StringRef> parameters = op.getParameterNames();
  auto inGraph = [&](const Expr &expr) {
    return parameters.empty() ? expr : withSymbols(expr, parameters, op.getParameterValues());
  };
  for (auto [buffer, tensor] :
       llvm::zip_equal(KernelOp(structure.kernel).getBody()->getArguments(), tensors))
    for (Operation *access : buffer.getUsers()) {
      auto store = dyn_cast<StoreOp>(access);
      Expr offset = store && store.getRange() == buffer ? 1 : indexMapOf(access).value_or(0);
      std::optional<IndexSpace::Bounds> bounds = structure.space.rangeOf(offset);
      if (!bounds)
        continue;
      Expr runs = structure.space.volume(offset.indices()) * timesRun(op);
      llvm::TypeSwitch<Operation *>(access).Case<LookupOp, UpdateOp>([&](auto indexed) {
        for (auto [size, stride] : llvm::zip_equal(indexed.getSizes(), indexed.getStrides())) {
          bounds->low += (size - 1) * min(stride, 0);
          bounds->high += (size - 1) * max(stride, 0);
          runs *= size;
        }
      });
      if (auto field = dyn_cast<FieldOp>(access))
        bounds->high =
            ceilDiv((bounds->high + 1) * static_cast<int64_t>(field.getBits()), CHAR_BIT) - 1;
      for (const Expr &excess : {-bounds->low, bounds->high + 1 - typeOf(tensor).getNumElements()})
        for (const Expr &extreme : extremesOf(inGraph(excess), op))
          TW_TRY(guardExcess(op, tensor, extreme, inGraph(runs)));
    }
  return Error::success();
}

/// `excess` must not be positive, unless `runs` is zero.
Error LaunchBuilder::guardExcess(LaunchOp op, Value tensor, const Expr &excess, const Expr &runs) {
  Expr checked = excess * min(runs, 1);
  if (provablyAtMost(excess, 0) || provablyAtMost(checked, 0) || !guarded.insert(checked).second)
    return Error::success();
  std::string condition =
      fmt::format("kernel @{} stays inside its {}", op.getKernel(), typeOf(tensor).str());
  if (checked.asConstant())
    return makeError(ErrorKind::Model, "kernel @{} reaches outside its {}", op.getKernel(),
                     typeOf(tensor).str());
  executable.guards.push_back(
      {sizes.refer(checked), sizes.refer(0), false, condition, nodeOf(op.getLoc())});
  return Error::success();
}

BlobRef LaunchBuilder::blobOf(Value tensor) {
  if (auto weight = tensor.getDefiningOp<WeightOp>())
    return weight.getBlob();
  auto constant = tensor.getDefiningOp<ConstantOp>();
  if (!constant)
    return nullptr;
  return Blob::inMemory(
      Bytes(Bytes(), reinterpret_cast<const std::byte *>(constant.getBytes().data())),
      std::ssize(constant.getBytes()));
}

rt::BufferRef LaunchBuilder::addWeight(Bytes bytes, int64_t size) {
  executable.weights.push_back({std::move(bytes), size});
  return rt::BufferRef{rt::BufferRef::Weight, static_cast<uint32_t>(executable.weights.size() - 1)};
}

Expected<rt::BufferRef> LaunchBuilder::bufferOf(Value tensor) {
  tensor = storages.of(tensor);
  if (!buffers.contains(tensor)) {
    BlobRef blob = blobOf(tensor);
    buffers[tensor] = addWeight(TW_TRY(blob->own()), blob->size());
  }
  return buffers[tensor];
}

Expected<rt::BufferRef> LaunchBuilder::packedBufferOf(LaunchOp op, Value tensor,
                                                      const KernelPlan::PackedInput &form) {
  const rt::PackLayout &layout = form.layout;
  BlobRef blob = blobOf(tensor);
  if (!blob || !layout.fitsIn(blob->size()))
    return makeError(ErrorKind::Model,
                     "kernel @{} is prepacked, but is not given a weight of its size",
                     op.getKernel());
  Blob::Convert restore;
  if (layout.isLossless(blob->size()))
    restore = std::bind_front(form.isSplit ? unpackSplit : rt::unpack, layout);
  auto pack = std::bind_front(form.isSplit ? packSplit : rt::pack, layout);
  int64_t bytes = form.isSplit ? splitBytesOf(layout) : layout.packedBytes();
  std::string key = keyOf(layout) + (form.isSplit ? " split" : "");
  return addWeight(TW_TRY(blob->packed(key, bytes, pack, restore)), bytes);
}

} // namespace tw
