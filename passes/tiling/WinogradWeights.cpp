#include "passes/tiling/WinogradWeights.h"

#include "passes/pipeline/Passes.h"

#include <bit>
#include <cmath>
#include <numeric>

namespace tw::tiling {
namespace {

/// What is known of the weights of one result channel.
struct Filter {
  void add(float weight) {
    float size = std::abs(weight);
    auto bits = std::bit_cast<uint32_t>(size);
    // A power of two is its own lowest bit, and clearing a bit of its exponent gives about that.
    float lowestBit = size - std::bit_cast<float>(bits & (bits - 1));
    largestBits = std::max(largestBits, bits);
    zeros += bits == 0 ? 1 : 0;
    if (bits != 0 && lowestBit < unit)
      unit = lowestBit;
  }

  float largest() const { return std::bit_cast<float>(largestBits); }

  bool suits(int64_t depth) const {
    constexpr float largestWeight = 0x1p40F; // The run-time check's limits count on it.
    constexpr float smallInteger = 0x1p11F;
    return zeros == depth ||
           (largest() <= largestWeight && largest() > smallInteger * unit && zeros <= depth / 4);
  }

  /// Of the largest size. As bits, a NaN is larger than any number.
  uint32_t largestBits = 0;
  /// Every weight is a multiple of about this.
  float unit = std::numeric_limits<float>::infinity();
  int64_t zeros = 0;
};

/// Sums of squares of the weights.
struct Energies {
  Energies(int64_t channels, int64_t filters) : filters(filters), ofPairs(channels * filters) {}

  /// Where one tap outweighs the others, the plain sum has few terms that round.
  bool haveEvenTaps() const {
    constexpr double widestSpread = 16;
    return std::ranges::max(ofTaps) <= widestSpread * std::ranges::min(ofTaps);
  }

  /// True if `filter` shares its weight among the channels roughly as the first filters do.
  bool isLikeSample(int64_t filter, ArrayRef<double> sample) const {
    // Chance does not make nine weights a thousand times smaller. Training can kill a channel.
    constexpr double fewest = 0x1p-20;
    constexpr double most = 0x1p10;
    constexpr double dead = 0x1p-34;
    SmallVector<double> shares = sharesOf(filter, filter + 1);
    return llvm::all_of(llvm::zip(shares, sample), [&](auto pair) {
      double ratio = std::max(std::get<0>(pair), dead) / std::max(std::get<1>(pair), dead);
      return ratio >= fewest && ratio <= most;
    });
  }

  /// Each channel's share of some filters' energy, or nothing if they are all zeros.
  SmallVector<double> sharesOf(int64_t begin, int64_t end) const {
    SmallVector<double> shares;
    for (auto row = ofPairs.begin(); row != ofPairs.end(); row += filters)
      shares.push_back(std::accumulate(row + begin, row + end, 0.0));
    double total = llvm::sum_of(shares);
    for (double &share : shares)
      share /= total;
    return total > 0 ? shares : SmallVector<double>();
  }

  int64_t filters;
  /// `[channel][filter]`
  std::vector<double> ofPairs;
  std::array<double, 9> ofTaps{};
};

} // namespace

bool suitWinograd(Value weights, const Stencil &stencil, const KernelStructure &structure) {
  std::optional<Tensor> tensor = computeConstant(weights);
  if (!tensor)
    return false;
  const Product &product = stencil.product;
  Expr offset = LoadOp(stencil.weights).getOffset();
  int64_t down = offset.strideOf(product.k).value_or(0).constantTerm();
  int64_t across = offset.strideOf(product.n).value_or(0).constantTerm();
  int64_t depth = structure.space.volume(reducedIndices(product.dot)).constantTerm();
  int64_t columns = structure.space.extents[product.n].constantTerm();
  std::optional<IndexSpace::Bounds> range = structure.space.rangeOf(offset);
  if (!range || !range->low.isNonNegative() ||
      !provablyAtMost(range->high, tensor->numElements() - 1))
    return false;

  std::vector<Filter> filters(columns);
  Energies energies(stencil.channels, columns);
  withCppType(tensor->dtype, [&]<typename T>(T) {
    if constexpr (FloatElement<T>) {
      const T *first = tensor->elements<T>().data() + offset.constantTerm();
      for (int64_t k = 0; k < depth; ++k) {
        double *ofChannel = &energies.ofPairs[k % stencil.channels * columns];
        double ofRow = 0;
        for (int64_t n = 0; n < columns; ++n) {
          auto weight = static_cast<float>(first[k * down + n * across]);
          filters[n].add(weight);
          ofChannel[n] += static_cast<double>(weight) * weight;
          ofRow += static_cast<double>(weight) * weight;
        }
        energies.ofTaps[k / stencil.channels] += ofRow;
      }
    }
  });
  SmallVector<double> sample = energies.sharesOf(0, std::min(columns, Stencil::sampledFilters));
  // Training kills some filters too. All that such a one gives is within the others' rounding.
  float dead = 0x1p-20F * std::ranges::max(filters, {}, &Filter::largestBits).largest();
  return energies.haveEvenTaps() && !sample.empty() &&
         llvm::all_of(llvm::seq(columns), [&](int64_t n) {
           return filters[n].suits(depth) &&
                  (filters[n].largest() < dead || energies.isLikeSample(n, sample));
         });
}

} // namespace tw::tiling
