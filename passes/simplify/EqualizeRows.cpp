#include "passes/simplify/EqualizeRows.h"

#include "ir/support/Try.h"

#include <cmath>

namespace tw {

/// The norm of each row, as f64.
static Expected<BlobRef> findRowNorms(ConstantMatrix matrix, const std::byte *plain) {
  Tensor norms = TW_TRY(Tensor::zeros(DType::F64, {matrix.depth}));
  auto sums = norms.elements<double>();
  withCppType(dtypeOf(matrix.weight), [&]<typename T>(T) {
    auto squareAt = [plain](int64_t offset) {
      T element{};
      std::memcpy(&element, plain + offset * sizeof(T), sizeof(T));
      return static_cast<double>(element) * static_cast<double>(element);
    };
    // Both layouts are read in the order of memory.
    auto [weight, depth, columns, isTransposed] = matrix;
    for (int64_t column = 0; isTransposed && column < columns; ++column)
      for (int64_t row = 0; row < depth; ++row)
        sums[row] += squareAt(column * depth + row);
    for (int64_t row = 0; !isTransposed && row < depth; ++row)
      sums[row] = llvm::sum_of(
          llvm::map_range(llvm::seq(row * columns, (row + 1) * columns), squareAt), 0.0);
  });
  for (double &sum : sums)
    sum = std::sqrt(sum);
  return Blob::inMemory(norms.data, norms.numBytes());
}

// With activations of equal size, the square root shares the error best between the two operands.
Expected<std::vector<float>> findRowGains(ArrayRef<ConstantMatrix> matrices) {
  constexpr double largestGain = 8;
  // The geometric mean of the norms' roots.
  std::vector<double> levels(matrices.front().depth, 1);
  for (ConstantMatrix matrix : matrices) {
    BlobRef norms = TW_TRY(matrix.weight.getBlob()->derived(
        fmt::format("row norms {} {}", matrix.depth, matrix.isTransposed),
        [&](const std::byte *plain) { return findRowNorms(matrix, plain); }));
    Bytes bytes = TW_TRY(norms->read());
    for (auto [row, level] : llvm::enumerate(levels))
      level *= std::pow(reinterpret_cast<const double *>(bytes.get())[row],
                        0.5 / static_cast<double>(matrices.size()));
  }
  double highest = std::ranges::max(levels);
  std::vector<float> gains;
  gains.reserve(levels.size());
  for (double level : levels)
    gains.push_back(
        static_cast<float>(std::isnormal(level) ? std::fmin(highest / level, largestGain) : 1));
  return gains;
}

} // namespace tw
