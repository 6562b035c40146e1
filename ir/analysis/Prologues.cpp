#include "ir/analysis/Prologues.h"

#include "ir/analysis/DecodedProduct.h"
#include "ir/analysis/FlashAttention.h"
#include "ir/analysis/Walk.h"
#include "ir/dialect/Schedules.h"

#include <fmt/format.h>

namespace tw {

/// The nearest launch in one direction, past the ops that do no work.
static LaunchOp neighbourOf(Operation *op, bool isLater) {
  do
    op = isLater ? op->getNextNode() : op->getPrevNode();
  while (op && !isa<LaunchOp>(op));
  return llvm::cast_if_present<LaunchOp>(op);
}

Operation *onlyUserOf(Value value) {
  if (!value.hasOneUse())
    return nullptr;
  Operation *user = *value.user_begin();
  return isa<ReshapeOp>(user) ? onlyUserOf(user->getResult(0)) : user;
}

std::optional<LaunchGroup> LaunchGroup::of(LaunchOp member) {
  LaunchGroup group{member};
  while (group.host && group.host->hasAttr(prologueName))
    group.host = neighbourOf(group.host, /*isLater=*/true);
  for (LaunchOp earlier = group.host ? neighbourOf(group.host, /*isLater=*/false) : nullptr;
       earlier && earlier->hasAttr(prologueName); earlier = neighbourOf(earlier, /*isLater=*/false))
    group.prologues.insert(group.prologues.begin(), earlier);
  return group.prologues.empty() ? std::nullopt : std::optional(group);
}

std::optional<unsigned> LaunchGroup::inputFrom(Value result) const {
  for (auto [position, input] : llvm::enumerate(LaunchOp(host).getInputs()))
    if (stripReshapes(input) == result)
      return position;
  return std::nullopt;
}

SmallVector<LaunchOp, 4> LaunchGroup::members() const {
  SmallVector<LaunchOp, 4> all(prologues.begin(), prologues.end());
  all.push_back(host);
  return all;
}

std::string LaunchGroup::key() const {
  std::string key;
  SmallVector<Value> results;
  for (LaunchOp member : members()) {
    key += '\0' + member.getKernel().str();
    for (auto [position, input] : llvm::enumerate(member.getInputs()))
      if (auto *found = llvm::find(results, stripReshapes(input)); found != results.end())
        key += fmt::format(" {}:{}", position, found - results.begin());
    for (Value result : member.getOutputs()) {
      key += fmt::format(" {} {}", typeOf(result).str(), member != host && onlyUserOf(result));
      results.push_back(result);
    }
  }
  return key;
}

/// The schedule for a kernel's smallest sizes.
static mlir::Attribute firstVariantOf(const KernelStructure &structure) {
  mlir::Attribute schedule = KernelOp(structure.kernel).getScheduleAttr();
  return schedule ? variantsOf(schedule).front() : schedule;
}

/// Zero if `count` is 1, and otherwise positive.
static Expr distanceFromOne(const Expr &count) { return max(count - 1, 1 - count); }

/// True if the generator of `host` can take its left operand from shared memory.
static bool takesSharedRow(const KernelStructure &host) {
  mlir::Attribute schedule = firstVariantOf(host);
  if (auto quantized = llvm::dyn_cast_if_present<GpuQuantizedScheduleAttr>(schedule))
    return !quantized.getWgmma();
  auto products = MmaProduct::match(host, /*tf32=*/false);
  return llvm::isa_and_present<GpuWgmmaScheduleAttr, GpuMmaScheduleAttr>(schedule) && products &&
         llvm::all_of(*products, [&](const MmaProduct &product) {
           return isHalf(product.dtype) && product.taps.empty() &&
                  exactDiv(host.space.extents[product.k], product.stepDepth());
         });
}

std::optional<RowPrologue> RowPrologue::match(const KernelStructure &structure, LaunchOp launch,
                                              const KernelStructure &host, Value input) {
  constexpr int64_t mostBytes = int64_t{32} << 10;
  // Every group repeats the row, which pays only while all of them run at once.
  constexpr int64_t mostColumns = 1 << 14;
  std::optional<RowProgram> program = RowProgram::match(structure);
  auto schedule = llvm::dyn_cast_if_present<GpuRowsScheduleAttr>(firstVariantOf(structure));
  auto products = Product::match(host);
  if (!program || !program->runs.empty() ||
      !structure.space.extents[program->column].asConstant() || !schedule || schedule.getAcross() ||
      !products || products->size() != host.parts.size() || !takesSharedRow(host))
    return std::nullopt;

  Expr rows = structure.space.volume(program->rows);
  RowPrologue prologue{*program, distanceFromOne(rows)};
  int64_t bytes = 0;
  for (Value result : launch.getOutputs()) {
    std::optional<Expr> size = exactDiv(typeOf(result).getNumElements(), rows);
    if (!size || !size->asConstant())
      return std::nullopt;
    bytes += prologue.sizes.emplace_back(size->constantTerm()) * sizeOf(dtypeOf(result));
  }
  Expr columns = 0;
  for (const Product &product : *products) {
    LoadOp load = loadBehind(product.lhs);
    if (!load || load.getBuffer() != input || !product.batch.empty() ||
        llvm::any_of(host.slice(product.rhs),
                     [&](Operation *op) { return llvm::is_contained(op->getOperands(), input); }))
      return std::nullopt;
    Expr offset = load.getOffset();
    for (unsigned row : product.rows.list())
      offset = offset.withIndex(row, 0);
    if (offset != depthPosition(host, product))
      return std::nullopt;
    prologue.obstacle += distanceFromOne(host.space.volume(product.rows));
    columns += host.space.extents[product.n];
  }
  if (bytes > mostBytes || !provablyAtMost(columns, mostColumns))
    return std::nullopt;
  prologue.obstacle += 1 - min(columns, 1);
  return prologue;
}

namespace {

/// The elements that a kernel reads or writes through one op.
struct Access {
  /// True if `index` is one digit of the offset: the other indices move it by less than the stride,
  /// or by whole periods.
  bool hasDigit(unsigned index) const {
    std::optional<Expr> stride = offset.strideOf(index);
    if (!stride || *stride == 0 || !stride->indices().empty())
      return false;
    Expr period = *stride * space.extents[index];
    std::optional<IndexSpace::Bounds> lower =
        space.rangeOf(divideTerms(offset.withIndex(index, 0), period).second);
    return lower && lower->low.isNonNegative() && provablyAtMost(lower->high + reach + 1, *stride);
  }

  const IndexSpace &space;
  Expr offset;
  /// How much further a scatter's indices can move the offset.
  Expr reach = 0;
};

/// Narrows `nest` to the elements that `read` has for one value of `head`, if it can tell which.
void narrowTo(unsigned head, const Access &read, ArrayRef<Access> writes,
              HeadPrologue::Nest &nest) {
  if (!read.hasDigit(head))
    return;
  const Expr &count = read.space.extents[head];
  for (unsigned index : nest.indices.list()) {
    std::optional<Expr> share = exactDiv(nest.extents[index], count);
    if (share && nest.starts[index] == 0 && llvm::all_of(writes, [&](const Access &write) {
          return write.hasDigit(index) &&
                 write.offset.strideOf(index).value_or(0) * *share == read.offset.strideOf(head);
        })) {
      nest.starts[index] = Expr::index(head) * *share;
      nest.extents[index] = *share;
      return;
    }
  }
}

/// Nothing for a kernel that could not run twice, or whose order matters.
std::optional<SmallVector<HeadPrologue::Nest, 1>> nestsOf(const KernelStructure &structure) {
  SmallVector<HeadPrologue::Nest, 1> nests;
  if (std::optional<Walk> walk = Walk::match(structure)) {
    auto update = dyn_cast<UpdateOp>(walk->op);
    if (!update || update.getFn() || !walk->over.empty() ||
        !llvm::all_of(update.getStrides(), std::mem_fn(&Expr::isNonNegative)))
      return std::nullopt;
    nests.push_back({{}, update, walk->rows});
  }
  for (const Part &part : structure.parts) {
    if (!structure.isPlain(part))
      return std::nullopt;
    nests.push_back({part.stores, nullptr, part.indices});
  }
  return nests;
}

} // namespace

std::optional<HeadPrologue> HeadPrologue::match(const KernelStructure &structure,
                                                const KernelStructure &host, Value input) {
  // One warp does them, which for more would take longer than a launch.
  constexpr int64_t mostElements = 2048;
  auto schedule = llvm::dyn_cast_if_present<GpuFlashScheduleAttr>(firstVariantOf(host));
  auto load = input.hasOneUse() ? dyn_cast<LoadOp>(*input.user_begin()) : nullptr;
  auto nests = nestsOf(structure);
  if (!schedule || schedule.getWgmma() || schedule.getMapsMask() || schedule.getWarps() > 1 ||
      !load || !nests || KernelOp(structure.kernel).getOutputs().size() != 1)
    return std::nullopt;
  std::optional<FlashAttention> attention = FlashAttention::matchAny(host, schedule.getTf32());
  if (!attention ||
      !llvm::is_contained(host.slice({attention->q, attention->k, attention->v}), load))
    return std::nullopt;

  // Without a query or a head, no group would write the results.
  Expr queries = attention->headCount() * attention->queryCount();
  HeadPrologue prologue{{}, 1 - min(queries, 1)};
  for (Nest &nest : *nests) {
    Expr volume = structure.space.volume(nest.indices);
    // A state does not copy its cache's earlier rows.
    if (volume.withDims({{GraphOp::room, 1}}) == 0) {
      prologue.obstacle += volume;
      continue;
    }
    SmallVector<Access, 1> writes;
    for (StoreOp store : nest.stores)
      writes.push_back({structure.space, store.getOffset()});
    if (nest.update) {
      Expr &reach = writes.emplace_back(Access{structure.space, nest.update.getOffset()}).reach;
      for (auto [size, stride] : llvm::zip_equal(nest.update.getSizes(), nest.update.getStrides()))
        reach += (size - 1) * stride;
    }
    nest.extents = structure.space.extents;
    nest.starts.resize(nest.extents.size());
    for (unsigned head : attention->withGroupedHeads().heads().list())
      narrowTo(head, {host.space, load.getOffset()}, writes, nest);
    Expr inHead = IndexSpace(nest.extents).volume(nest.indices);
    prologue.obstacle += max(inHead - mostElements, 1 - min(inHead, 1));
    prologue.nests.push_back(std::move(nest));
  }
  return prologue;
}

} // namespace tw
