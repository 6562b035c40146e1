#include "ir/analysis/MmaProduct.h"

namespace tw {
namespace {

/// The limits of a tensor map.
constexpr size_t maxAxes = 5;
constexpr size_t pixelAxes = 3;
constexpr int64_t maxTaps = 16;

using Axis = StridedView::Axis;

class OperandMatcher {
public:
  OperandMatcher(const KernelStructure &structure, const Product &product)
      : structure(structure), product(product) {}

  /// `transposes` says whether `wgmma` can read the operand across its depth.
  MmaOperand match(Value value, IndexSet own, bool transposes) const {
    bool isAlongDepth = own.empty() || product.isInteger() ||
                        structure.contiguityOf(value, product.k) >=
                            structure.contiguityOf(value, own.list().back());
    MmaOperand operand{value, own, isAlongDepth};
    auto load = value.getDefiningOp<LoadOp>();
    if (!load)
      return operand;
    auto order = llvm::to_vector(llvm::reverse(own.list()));
    order.insert(order.begin() + (isAlongDepth ? 0 : 1), product.k);
    llvm::append_range(order, (product.taps | product.batch).list());
    operand.view = StridedView::of(load, order);
    if (operand.view && (isAlongDepth || transposes) && dtypeOf(value) != DType::F64)
      operand.tmaView = forTma(*operand.view, operand);
    operand.isOneRun = operand.view && isAlongDepth && joinTaps(*operand.view);
    return operand;
  }

private:
  /// An axis of one step, whose index is none of the kernel's.
  Axis unit() const { return {static_cast<unsigned>(structure.space.extents.size()), 1, 0}; }

  /// Makes the taps part of the first axis, if each run starts where the one before it ends.
  bool joinTaps(StridedView &view) const {
    Expr depth = view.axes.front().extent;
    SmallVector<unsigned> taps = product.taps.list();
    for (unsigned tap : llvm::reverse(taps)) {
      const Axis *axis = std::ranges::find(view.axes, tap, &Axis::index);
      if (axis == view.axes.end() || axis->stride != depth)
        return false;
      depth *= axis->extent;
    }
    llvm::erase_if(view.axes, [&](const Axis &axis) { return product.taps.contains(axis.index); });
    view.axes.front().extent = depth;
    return true;
  }

  std::optional<StridedView> forTma(StridedView view, const MmaOperand &operand) const {
    if (provablyAtMost(1, view.misalignment()) ||
        !structure.indicesOf(operand.value).includes(operand.own | IndexSet::of(product.k)))
      return std::nullopt;
    if (operand.own.size() > 1)
      return operand.isAlongDepth ? forPixels(view, operand.own.size()) : std::nullopt;
    if (operand.own.empty())
      view.axes.insert(view.axes.begin() + 1, unit());
    return view.axes.size() <= maxAxes ? std::optional(view) : std::nullopt;
  }

  std::optional<StridedView> forPixels(StridedView view, size_t rows) const {
    ArrayRef<Axis> axes = view.axes;
    ArrayRef<Axis> others = axes.drop_front(1 + rows);
    Axis tap = others.empty() ? unit() : others.front();
    if (rows > pixelAxes || others.size() > 1 || product.batch.contains(tap.index) ||
        tap.extent.asConstant().value_or(INT64_MAX) > maxTaps)
      return std::nullopt;
    view.axes =
        SmallVector<Axis>{axes[0], axes[1], axes[2], tap, rows == pixelAxes ? axes[3] : unit()};
    return view;
  }

  const KernelStructure &structure;
  const Product &product;
};

} // namespace

/// True if one instruction can multiply the two, and one kernel can hold products of both.
static bool areAlike(DType one, DType other) {
  return one == other || (isByte(one) && isByte(other));
}

/// The operands must be of type `wide`, or without that be widened.
static std::optional<SmallVector<MmaProduct, 1>>
matchAll(const KernelStructure &structure, std::optional<DType> wide, bool isSplit = false) {
  std::optional<SmallVector<Product, 1>> products = Product::match(structure);
  if (!products)
    return std::nullopt;
  SmallVector<MmaProduct, 1> matched;
  for (const Product &product : *products) {
    Value lhs = wide ? product.lhs : narrowBehind(product.lhs);
    Value rhs = wide ? product.rhs : narrowBehind(product.rhs);
    DType dtype = dtypeOf(lhs);
    if (!(wide ? dtype == wide : lhs != product.lhs) || !areAlike(dtype, dtypeOf(rhs)) ||
        (!matched.empty() && !areAlike(dtype, matched.front().dtype)))
      return std::nullopt;
    OperandMatcher operands(structure, product);
    // Only 16-bit operands in shared memory can be transposed. Split rows are in registers.
    matched.push_back({product, dtype, operands.match(lhs, product.rows, isHalf(dtype)),
                       operands.match(rhs, IndexSet::of(product.n), isHalf(dtype) || isSplit),
                       isSplit});
  }
  return matched;
}

std::optional<SmallVector<MmaProduct, 1>> MmaProduct::match(const KernelStructure &structure,
                                                            bool tf32) {
  return matchAll(structure, tf32 ? std::optional(DType::F32) : std::nullopt);
}

std::optional<SmallVector<MmaProduct, 1>> MmaProduct::matchSplit(const KernelStructure &structure) {
  return matchAll(structure, DType::F32, /*isSplit=*/true);
}

std::optional<SmallVector<MmaProduct, 1>> MmaProduct::matchForMma(const KernelStructure &structure,
                                                                  bool tf32) {
  std::optional<SmallVector<MmaProduct, 1>> products = match(structure, tf32);
  return products || tf32 ? products : matchAll(structure, DType::F64);
}

std::optional<SmallVector<MmaProduct, 1>>
MmaProduct::matchForWgmma(const KernelStructure &structure, bool tf32) {
  std::optional<SmallVector<MmaProduct, 1>> products = match(structure, tf32);
  return products || tf32 ? products : matchSplit(structure);
}

bool MmaProduct::canPrepack(const KernelStructure &structure) const {
  LoadOp load = packableRhs(structure);
  return isSplit && load && load == rhs.getDefiningOp() && rhs.hasOneUse() &&
         load.getOffset().indices() == (reducedIndices(dot) | IndexSet::of(n));
}

Expr MmaProduct::excessDepth(const KernelStructure &structure) const {
  if (isInteger())
    return 0;
  if (dtype == DType::F64)
    return isDeep(structure);
  // Tensor cores truncate as they add. Over this depth that loses about as much as rounding to f16.
  constexpr int64_t deepest = 1 << 18;
  // Half a step is not worth splitting, and a plain sum of so few terms is rounded less.
  return isSplit ? isDeep(structure) + max(stepDepth() / 2 + 1 - structure.space.extents[k], 0)
                 : max(structure.space.volume(reducedIndices(dot)) - deepest, 0);
}

bool MmaProduct::alwaysSuitsTma() const {
  return left.tmaView && right.tmaView && left.tmaView->misalignment() == 0 &&
         right.tmaView->misalignment() == 0;
}

} // namespace tw
