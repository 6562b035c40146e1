// Lays each weight of a product out with its depth innermost. Tensor cores transpose 16-bit
// operands as they read them, but take bytes only this way round, and tf32 at full speed. And TMA
// is slow on the other layout where a block of columns is not full.
//
//   %w = tw.weight f32[64, 32] = ...                 %w = tw.weight f32[32, 64] = ...
//   %1 = tw.load %in1[d1 + 32 * d2] : f32      =>    %1 = tw.load %in1[64 * d1 + d2] : f32
//   %2 = tw.dot %0, %1 over [2] : f32                %2 = tw.dot %0, %1 over [2] : f32
//
// A line of bytes is also padded with zeros, so that the next one starts on 16 bytes.

#include "ir/analysis/MmaProduct.h"
#include "ir/dialect/Context.h"
#include "ir/support/Try.h"
#include "passes/kernels/Kernels.h"
#include "passes/pipeline/Passes.h"

namespace tw {

#define GEN_PASS_DEF_TRANSPOSEWEIGHTS
#include "passes/pipeline/Passes.h.inc"

namespace {

/// A weight of `[matrices, depth, columns]` becomes `[matrices * columns, pitch]`.
struct Transposition {
  int64_t bytes() const { return matrices * columns * pitch * size; }

  /// Calls `visit` with the byte offsets of each element, before and after.
  void forEachElement(const auto &visit) const {
    // A cache line of each row at a time.
    int64_t band = 64 / size;
    for (int64_t matrix = 0; matrix < matrices; ++matrix)
      for (int64_t first = 0; first < columns; first += band)
        for (int64_t row = 0; row < depth; ++row)
          for (int64_t column = first; column < std::min(first + band, columns); ++column)
            visit(((matrix * depth + row) * columns + column) * size,
                  ((matrix * columns + column) * pitch + row) * size);
  }

  void copyElement(const std::byte *from, std::byte *to) const {
    if (size == 1)
      *to = *from;
    else if (size == 2)
      std::memcpy(to, from, 2);
    else
      std::memcpy(to, from, sizeof(float));
  }

  int64_t size, matrices, depth, columns, pitch;
};

Expected<BlobRef> transposed(Blob &plain, const Transposition &change) {
  std::string key = fmt::format("transposed {}x{}x{}", change.size, change.depth, change.columns);
  BlobRef result = TW_TRY(plain.derived(key, [&](const std::byte *from) -> Expected<BlobRef> {
    BlobRef blob = Blob::deferred(
        [=](std::byte *to) {
          std::memset(to, 0, change.bytes());
          change.forEachElement([&](int64_t before, int64_t after) {
            change.copyElement(from + before, to + after);
          });
          return Error::success();
        },
        change.bytes());
    TW_TRY(blob->own()); // `from` is valid only now.
    return blob;
  }));
  // A model that may compile again keeps its weights. They can be restored from the new layout, so
  // an empty form with that way back lets go of the old bytes.
  Bytes kept = TW_TRY(result->own());
  auto restore = [change, kept](const std::byte *, std::byte *to) {
    change.forEachElement([&](int64_t before, int64_t after) {
      change.copyElement(kept.get() + after, to + before);
    });
  };
  TW_TRY(plain.packed(key, 1, [](const std::byte *, std::byte *) {}, restore));
  return result;
}

Error transposeWeight(LaunchOp launch, const KernelStructure &structure, const Product &product,
                      const MmaOperand &operand) {
  auto load = operand.value.getDefiningOp<LoadOp>();
  if (!load || !load.getBuffer().hasOneUse())
    return Error::success();
  mlir::OpOperand &input = launch.getInputsMutable()[positionOf(load.getBuffer())];
  auto weight = input.get().getDefiningOp<WeightOp>();

  const IndexSpace &space = structure.space;
  SmallVector<unsigned> indices = reducedIndices(product.dot).list();
  Expr row =
      linearize(llvm::map_to_vector(indices, Expr::index),
                llvm::map_to_vector(indices, [&](unsigned index) { return space.extents[index]; }));
  int64_t depth = space.volume(reducedIndices(product.dot)).asConstant().value_or(0);
  int64_t columns = load.getOffset().strideOf(product.k).value_or(0).asConstant().value_or(0);
  int64_t count = weight ? weight.getType().getNumElements().constantTerm() : 0;
  if (std::min({depth, columns, count}) < 1 || count / depth < columns ||
      count % (depth * columns) != 0)
    return Error::success();
  Expr start = load.getOffset() - row * columns;
  auto [matrix, column] = divideTerms(start, depth * columns);
  if (!(start.indices() & reducedIndices(product.dot)).empty() || !space.isBelow(column, columns))
    return Error::success();

  DType dtype = dtypeOf(load);
  int64_t alignment = StridedView::alignment / sizeOf(dtype);
  Transposition change{sizeOf(dtype), count / (depth * columns), depth, columns,
                       alignUp(depth, alignment)};
  // Runs of floats that do not start on 16 bytes would gain nothing.
  if ((columns == 1 && change.pitch == depth) ||
      (!isByte(dtype) && !exactDiv(space.extents[product.k], alignment)))
    return Error::success();

  BlobRef blob = TW_TRY(transposed(*weight.getBlob(), change));
  OpBuilder builder(weight);
  input.set(WeightOp::create(
      builder, weight.getLoc(),
      weight.getType().withShape(Shape{change.matrices * columns, change.pitch}), blob));
  load.setOffsetAttr(
      ExprAttr::get(builder.getContext(), (matrix * columns + column) * change.pitch + row));
  return Error::success();
}

/// A shallow product, or one of small groups, is computed in registers from rows of its weights.
bool endsInsideBlock(const KernelStructure &structure, const Product &product) {
  constexpr int64_t blockColumns = 64;
  constexpr int64_t shallow = 32;
  return product.batch.empty() && !exactDiv(structure.space.extents[product.n], blockColumns) &&
         !provablyAtMost(structure.space.volume(reducedIndices(product.dot)), shallow);
}

Error transposeWeights(ModuleOp module, bool tf32) {
  auto launches = launchesOf(module);
  for (auto kernel : module.getOps<KernelOp>()) {
    ArrayRef<LaunchOp> callers = launches[kernel.getSymName()];
    if (kernel.getScheduleAttr() || callers.size() != 1)
      continue;
    KernelStructure structure(kernel);
    auto products = MmaProduct::match(structure, /*tf32=*/false);
    if (!products)
      products = MmaProduct::match(structure, /*tf32=*/true);
    if (!products)
      continue;
    for (const MmaProduct &product : *products) {
      bool mustTranspose = product.isInteger() || (tf32 && product.dtype == DType::F32);
      if (mustTranspose)
        TW_TRY(transposeWeight(callers.front(), structure, product, product.left));
      if (mustTranspose || endsInsideBlock(structure, product))
        TW_TRY(transposeWeight(callers.front(), structure, product, product.right));
    }
  }
  removeDeadCode(module);
  return Error::success();
}

struct TransposeWeights : impl::TransposeWeightsBase<TransposeWeights> {
  using TransposeWeightsBase::TransposeWeightsBase;

  void runOnOperation() override {
    if (Error error = transposeWeights(getOperation(), tf32)) {
      reportError(getOperation().getLoc(), std::move(error));
      signalPassFailure();
    }
  }
};

} // namespace
} // namespace tw
