#include "codegen/gpu/cuda/attention/Fragment.h"

namespace tw::gpu {

/// The low part is scaled up by as much as cannot overflow, since a denormal tf32 has few bits.
constexpr double lowScale = 0x1p10;

/// The bits of the nearest finite tf32. For an infinity they are those of 1 with its sign: the low
/// part is then the infinity, and meets only the other operand's high part, which has its sign.
static Val highPartOf(Val x) {
  constexpr uint32_t half = 0x1000, tf32Bits = 0xffffe000, topOfExponent = 0x40000000;
  constexpr double largestTf32 = 0x1.ffcp127;
  Val bits = bitcast(x, DType::U32);
  Val rounded = select(abs(x) < largestTf32, bits + half, bits);
  return select(abs(x) < infinity, rounded & tf32Bits, rounded & (tf32Bits - topOfExponent));
}

Fragment::Fragment(SmallVector<Val> registers, DType dtype, bool isSplit)
    : dtype(dtype), high(std::move(registers)) {
  for (Val &part : high) {
    if (isSplit) {
      Val x = bitcast(part, DType::F32);
      part = highPartOf(x);
      low.push_back(bitcast((x - bitcast(part, DType::F32)) * lowScale, DType::U32));
    } else if (dtype == DType::F32) {
      part = ptx::roundToTf32(part);
    }
  }
}

SmallVector<Val> Fragment::times(const Fragment &rhs, size_t first, ArrayRef<Val> sums) const {
  ArrayRef<Val> right = ArrayRef(rhs.high).slice(first, 2);
  if (low.empty())
    return ptx::mma(dtype, high, right, sums);
  SmallVector<Val> zeros(sums.size(), constantLike(sums.front(), 0));
  SmallVector<Val> small =
      ptx::mma(dtype, high, ArrayRef(rhs.low).slice(first, 2), ptx::mma(dtype, low, right, zeros));
  SmallVector<Val> large = ptx::mma(dtype, high, right, zeros);
  return llvm::map_to_vector(llvm::seq(sums.size()), [&](size_t number) {
    return sums[number] + mulAdd(small[number], 1 / lowScale, large[number]);
  });
}

} // namespace tw::gpu
