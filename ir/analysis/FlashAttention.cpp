#include "ir/analysis/FlashAttention.h"

namespace tw {

Value behindRounding(Value value) {
  Value half = narrowBehind(value);
  MapOp rounding = isHalf(dtypeOf(half)) && half != value ? definedByMap(half, Fn::Cast) : nullptr;
  Value input = rounding ? rounding.getInputs().front() : nullptr;
  return input && dtypeOf(input) == DType::F32 ? input : nullptr;
}

std::optional<double> scaleOf(Value value) {
  // The product of several such scales is still a normal f32.
  constexpr double largest = 0x1p16;
  std::optional<double> number = splatOf(value);
  return number && *number >= 1 / largest && *number <= largest ? number : std::nullopt;
}

/// Appends the scalars that `value` was multiplied by, and returns the rest. A rounding between
/// them is left out where that leads back to the operand as it is stored.
static Value takeFactors(const KernelStructure &structure, Value value,
                         SmallVector<Value> &factors) {
  if (MapOp product = definedByMap(value, Fn::Mul))
    for (unsigned side : {0, 1})
      if (structure.indicesOf(product.getInputs()[side]).empty()) {
        factors.push_back(product.getInputs()[side]);
        return takeFactors(structure, product.getInputs()[1 - side], factors);
      }
  if (Value wide = behindRounding(value)) {
    SmallVector<Value> more = factors;
    Value rest = takeFactors(structure, wide, more);
    if (narrowBehind(rest).getType() == narrowBehind(value).getType()) {
      factors = more;
      return rest;
    }
  }
  return value;
}

static void findStoredMask(FlashAttention &flash) {
  const KernelStructure &structure = *flash.structure;
  if (flash.batch.empty() || !flash.query)
    return;
  unsigned head = flash.batch.list().back();
  IndexSet masks;
  bool relatesPositions = false;
  bool readsKeys = false;
  for (Operation *op : structure.slice(flash.formula(), flash.dotOfScores())) {
    IndexSet indices = structure.indicesOf(op->getResult(0));
    if (indices.contains(head))
      continue;
    masks |= indices & flash.batch;
    readsKeys |= isa<LoadOp, LookupOp>(op) && indices.contains(flash.key);
    auto map = dyn_cast<MapOp>(op);
    bool relates = !map || llvm::is_contained({Fn::Eq, Fn::Ne, Fn::Lt, Fn::Le}, map.getFn());
    relatesPositions |= relates && indices.contains(flash.key) && indices.contains(*flash.query);
  }
  if (readsKeys)
    flash.storedMask = masks;
  flash.relatesPositions = readsKeys && relatesPositions;
}

std::optional<FlashAttention> FlashAttention::match(const KernelStructure &structure, bool tf32) {
  std::optional<Attention> attention = Attention::match(structure);
  if (!attention || dtypeOf(attention->q) != DType::F32)
    return std::nullopt;
  FlashAttention flash{{structure, *attention}};
  flash.headSize = structure.space.extents[flash.depth].asConstant().value_or(0);
  flash.width = structure.space.extents[flash.column].asConstant().value_or(0);
  if (std::min(flash.headSize, flash.width) < 1 ||
      std::max(flash.headSize, flash.width) > maxHeadSize)
    return std::nullopt;

  SmallVector<Value> factors;
  flash.queries.value = takeFactors(structure, flash.q, factors);
  flash.keys.value = takeFactors(structure, flash.k, factors);
  for (Matrix *matrix : {&flash.queries, &flash.keys, &flash.values}) {
    matrix->value = tf32 ? matrix->value : narrowBehind(matrix->value);
    if (isHalf(dtypeOf(matrix->value)) == tf32 ||
        dtypeOf(matrix->value) != dtypeOf(flash.queries.value))
      return std::nullopt;
  }
  flash.dtype = dtypeOf(flash.queries.value);
  for (Value factor : factors) {
    if (std::optional<double> number = scaleOf(factor))
      flash.scale *= *number;
    else
      flash.factors.push_back(factor);
  }
  flash.hasKeyPosition = llvm::any_of(
      structure.slice(flash.softmax.getInput(), flash.scores.getResult()), [&](Operation *op) {
        return isa<IotaOp>(op) && structure.indicesOf(op->getResult(0)).contains(flash.key);
      });
  findStoredMask(flash);
  return flash;
}

std::optional<FlashAttention> FlashAttention::matchAny(const KernelStructure &structure,
                                                       bool tf32) {
  if (std::optional<FlashAttention> flash = match(structure, tf32); flash || tf32)
    return flash;
  std::optional<FlashAttention> split = match(structure, /*tf32=*/true);
  if (split)
    split->isSplit = true;
  return split;
}

bool FlashAttention::maskReadsRows() const {
  return llvm::any_of(structure->slice(formula(), dotOfScores()), [&](Operation *op) {
    return !(indexMapOf(op).value_or(0).indices() & queries.rows).empty();
  });
}

FlashAttention FlashAttention::withGroupedHeads() const {
  FlashAttention grouped = *this;
  grouped.queries.rows = groupedRows();
  return grouped;
}

int64_t FlashAttention::sharedRowBytes(int64_t size, DType dtype) {
  return llvm::divideCeilSigned(size, warpRows) * warpRows * sizeOf(dtype) + StridedView::alignment;
}

Expr FlashAttention::piecesFor(const Expr &groups, const Expr &keys, int64_t most) {
  // A shorter piece would take less time than the second stage does, which gets slow with many.
  constexpr int64_t fewestKeys = 128;
  constexpr int64_t mostPieces = 32;
  Expr wanted = min(floorDiv(keys, fewestKeys), mostPieces);
  return most == 1 ? 1 : max(min(floorDiv(most, groups), wanted), 1);
}

SmallVector<StridedView, 3> FlashAttention::viewsForTma() const {
  constexpr size_t maxAxes = 5;
  if (!query || !isHalf(dtype))
    return {};
  SmallVector<StridedView, 3> views;
  for (auto [value, rows, inner] : {queries, keys, values}) {
    SmallVector<unsigned> indices{inner, rows.list().front()};
    llvm::append_range(indices, llvm::reverse(heads().list()));
    auto load = value.getDefiningOp<LoadOp>();
    std::optional<StridedView> view = load ? StridedView::of(load, indices) : std::nullopt;
    if (!view || view->misalignment() != 0 || view->axes.size() > maxAxes ||
        !load.getOffset().indices().includes(rows))
      return {};
    views.push_back(*view);
  }
  return views;
}

} // namespace tw
