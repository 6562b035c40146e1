// Lays each f32 weight of a product out with its depth innermost. Tensor cores transpose 16-bit
// operands as they read them, but take tf32 at full speed only this way round.
//
//   %w = tw.weight f32[64, 32] = ...                 %w = tw.weight f32[32, 64] = ...
//   %1 = tw.load %in1[d1 + 32 * d2] : f32      =>    %1 = tw.load %in1[64 * d1 + d2] : f32
//   %2 = tw.dot %0, %1 over [2] : f32                %2 = tw.dot %0, %1 over [2] : f32

#include "ir/analysis/MmaProduct.h"
#include "ir/dialect/Context.h"
#include "ir/support/Try.h"
#include "passes/kernels/Kernels.h"
#include "passes/pipeline/Passes.h"

namespace tw {

#define GEN_PASS_DEF_TRANSPOSEWEIGHTS
#include "passes/pipeline/Passes.h.inc"

namespace {

/// The elements of a dense matrix of `rows` by `columns`, column by column.
Expected<BlobRef> transposed(const std::byte *plain, int64_t rows, int64_t columns) {
  constexpr int64_t size = sizeof(float);
  // A cache line of each row at a time.
  constexpr int64_t band = 16;
  std::shared_ptr<std::byte> bytes = TW_TRY(allocateBytes(rows * columns * size));
  for (int64_t first = 0; first < columns; first += band)
    for (int64_t row = 0; row < rows; ++row)
      for (int64_t column = first; column < std::min(first + band, columns); ++column)
        std::memcpy(bytes.get() + (column * rows + row) * size,
                    plain + (row * columns + column) * size, size);
  return Blob::inMemory(bytes, rows * columns * size);
}

Error transposeWeight(LaunchOp launch, const KernelStructure &structure,
                      const MmaProduct &product) {
  LoadOp load = product.packableRhs(structure);
  if (!load || dtypeOf(load) != DType::F32 || !load.getBuffer().hasOneUse())
    return Error::success();
  mlir::OpOperand &input = launch.getInputsMutable()[positionOf(load.getBuffer())];
  auto weight = input.get().getDefiningOp<WeightOp>();

  const Shape &extents = structure.space.extents;
  SmallVector<unsigned> indices = reducedIndices(product.dot).list();
  Expr row =
      linearize(llvm::map_to_vector(indices, Expr::index),
                llvm::map_to_vector(indices, [&](unsigned index) { return extents[index]; }));
  Expr column = Expr::index(product.n);
  int64_t rows = structure.space.volume(reducedIndices(product.dot)).constantTerm();
  int64_t columns = extents[product.n].constantTerm();
  // Runs that do not start on 16 bytes would gain nothing.
  if (!weight || load.getOffset() != row * columns + column ||
      weight.getType().getNumElements() != rows * columns ||
      !exactDiv(extents[product.k] * sizeOf(DType::F32), StridedView::alignment))
    return Error::success();

  BlobRef blob = TW_TRY(
      weight.getBlob()->derived(fmt::format("transposed {}", rows), [&](const std::byte *plain) {
        return transposed(plain, rows, columns);
      }));
  OpBuilder builder(weight);
  input.set(WeightOp::create(
      builder, weight.getLoc(),
      TensorType::get(builder.getContext(), DType::F32, Shape{columns, rows}), blob));
  load.setOffsetAttr(ExprAttr::get(builder.getContext(), column * rows + row));
  return Error::success();
}

Error transposeWeights(ModuleOp module) {
  auto launches = launchesOf(module);
  for (auto kernel : module.getOps<KernelOp>()) {
    ArrayRef<LaunchOp> callers = launches[kernel.getSymName()];
    if (kernel.getScheduleAttr() || callers.size() != 1)
      continue;
    KernelStructure structure(kernel);
    if (auto products = MmaProduct::match(structure, /*tf32=*/true))
      for (const MmaProduct &product : *products)
        TW_TRY(transposeWeight(callers.front(), structure, product));
  }
  removeDeadCode(module);
  return Error::success();
}

struct TransposeWeights : impl::TransposeWeightsBase<TransposeWeights> {
  void runOnOperation() override {
    if (Error error = transposeWeights(getOperation())) {
      reportError(getOperation().getLoc(), std::move(error));
      signalPassFailure();
    }
  }
};

} // namespace
} // namespace tw
