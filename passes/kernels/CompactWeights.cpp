// Keeps in 16 bits the f32 weights that lose nothing by it. Most language and speech models are
// trained in bf16 or f16 and exported as f32. A product of few rows waits for its weights, so it is
// twice as fast with half the bytes, and it multiplies the same numbers.
//
//   %1 = tw.load %in1[64 * d2 + d1] : f32    =>   %1 = tw.load %in1[64 * d2 + d1] : bf16
//                                                 %2 = tw.map cast %1 : bf16 -> f32

#include "ir/analysis/KernelStructure.h"
#include "ir/dialect/Context.h"
#include "ir/support/Try.h"
#include "passes/kernels/Narrowing.h"
#include "passes/pipeline/Passes.h"

namespace tw {

#define GEN_PASS_DEF_COMPACTWEIGHTS
#include "passes/pipeline/Passes.h.inc"

namespace {

/// With more rows, a product hides the time that its weights take to arrive.
constexpr int64_t fewRows = 16;

/// The loads of the right operands, if the kernel is made of products that may have few rows.
SmallVector<LoadOp> streamedLoadsOf(KernelOp kernel) {
  KernelStructure structure(kernel);
  SmallVector<LoadOp> loads;
  for (const Product &product : Product::match(structure).value_or(SmallVector<Product, 1>())) {
    Expr rows = 1;
    for (unsigned index : product.rows.list())
      rows *= structure.space.extents[index].asConstant().value_or(1);
    LoadOp load = product.packableRhs(structure);
    if (load && dtypeOf(load) == DType::F32 && load.getBuffer().hasOneUse() &&
        product.taps.empty() && provablyAtMost(rows, fewRows))
      loads.push_back(load);
  }
  return loads;
}

/// The f32 elements at `plain` as `Half`, or null if one would change.
template <typename Half>
Expected<BlobRef> narrowExactly(const std::byte *plain, int64_t count) {
  bool isExact = true;
  auto fill = [&](std::byte *to) {
    auto *halves = reinterpret_cast<Half *>(to);
    for (int64_t offset = 0; isExact && offset < count; ++offset) {
      float value = 0;
      std::memcpy(&value, plain + offset * sizeof(value), sizeof(value));
      halves[offset] = Half(value);
      isExact = std::bit_cast<uint32_t>(float{halves[offset]}) == std::bit_cast<uint32_t>(value);
    }
    return Error::success();
  };
  BlobRef narrow = Blob::deferred(fill, count * static_cast<int64_t>(sizeof(Half)));
  TW_TRY(narrow->read());
  return isExact ? narrow : nullptr;
}

/// Null if `wide` cannot be held as `Half`. Otherwise the result stands in for its bytes too.
template <typename Half>
Expected<BlobRef> compacted(Blob &wide, DType dtype) {
  int64_t count = wide.size() / sizeOf(DType::F32);
  BlobRef narrow =
      TW_TRY(wide.derived(fmt::format("exact {}", nameOf(dtype)), [&](const std::byte *plain) {
        return narrowExactly<Half>(plain, count);
      }));
  if (narrow)
    wide.dropUntilNeeded([narrow, count](std::byte *to) -> Error {
      Bytes halves = TW_TRY(narrow->read());
      std::transform(reinterpret_cast<const Half *>(halves.get()),
                     reinterpret_cast<const Half *>(halves.get()) + count,
                     reinterpret_cast<float *>(to), [](Half half) { return float{half}; });
      return Error::success();
    });
  return narrow;
}

struct CompactWeights : impl::CompactWeightsBase<CompactWeights> {
  using CompactWeightsBase::CompactWeightsBase;

  Error compact() {
    SmallVector<std::pair<mlir::OpOperand *, Value>> weights;
    llvm::DenseSet<Blob *> blobs;
    int64_t bytes = 0;
    for (Call call : separateCalls(getOperation()))
      for (LoadOp load : streamedLoadsOf(call.kernel)) {
        mlir::OpOperand &input = call.launch.getInputsMutable()[positionOf(load.getBuffer())];
        auto weight = input.get().getDefiningOp<WeightOp>();
        if (!weight)
          continue;
        weights.emplace_back(&input, load.getBuffer());
        bytes += blobs.insert(weight.getBlob().get()).second ? weight.getBlob()->size() : 0;
      }
    if (bytes < fewestBytes)
      return Error::success();

    for (auto [input, buffer] : weights) {
      Blob &wide = *input->get().getDefiningOp<WeightOp>().getBlob();
      if (BlobRef brain = TW_TRY(compacted<BFloat16>(wide, DType::BF16)))
        replaceWeight(*input, buffer, brain, DType::BF16);
      else if (BlobRef half = f16 ? TW_TRY(compacted<Float16>(wide, DType::F16)) : nullptr)
        replaceWeight(*input, buffer, half, DType::F16);
    }
    removeDeadCode(getOperation());
    return Error::success();
  }

  void runOnOperation() override {
    if (Error error = graphOf(getOperation()) ? compact() : Error::success()) {
      reportError(getOperation().getLoc(), std::move(error));
      signalPassFailure();
    }
  }
};

} // namespace
} // namespace tw
