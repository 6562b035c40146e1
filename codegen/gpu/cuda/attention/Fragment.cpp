#include "codegen/gpu/cuda/attention/Fragment.h"

#include <bit>

namespace tw::gpu {

/// A low tf32 is scaled up by as much as cannot overflow, since a denormal one has few bits.
constexpr double lowScale = 0x1p10;
/// The bits of an f32 that each narrow type has.
constexpr uint32_t tf32Bits = 0xffffe000, bf16Bits = 0xffff0000;

/// The bits of the nearest finite number of a narrow type. For an infinity they are those of 1 with
/// its sign: the low part is then the infinity, and meets only the other operand's high part, which
/// has its sign.
static Val highPartOf(Val x, uint32_t kept) {
  constexpr uint32_t largestF32 = 0x7f7fffff;
  constexpr uint32_t topOfExponent = 0x40000000;
  Val bits = bitcast(x, DType::U32);
  Val rounded = select(abs(x) < std::bit_cast<float>(largestF32 & kept), bits + -kept / 2, bits);
  return select(abs(x) < infinity, rounded & kept, rounded & (kept - topOfExponent));
}

Fragment::Fragment(SmallVector<Val> registers, DType dtype, Split split)
    : dtype(dtype), split(split), high(std::move(registers)) {
  for (Val &part : high) {
    if (split == Split::None) {
      part = dtype == DType::F32 ? ptx::roundToTf32(part) : part;
      continue;
    }
    Val x = bitcast(part, DType::F32);
    part = highPartOf(x, split == Split::InTwo ? tf32Bits : bf16Bits);
    Val rest = x - bitcast(part, DType::F32);
    if (split == Split::InTwo) {
      low.push_back(bitcast(rest * lowScale, DType::U32));
      continue;
    }
    Val rounded = (bitcast(rest, DType::U32) + -bf16Bits / 2) & bf16Bits;
    middle.push_back(select(abs(x) < infinity, rounded, 0));
    low.push_back(bitcast(rest - bitcast(middle.back(), DType::F32), DType::U32));
  }
}

/// Two bf16s in the place of each tf32, so that one instruction does two of the parts' products.
static SmallVector<Val> paired(ArrayRef<Val> first, ArrayRef<Val> second) {
  return llvm::map_to_vector(llvm::seq(first.size()), [&](size_t number) {
    auto &e = static_cast<GpuEmitter &>(first[number].emitter());
    return ptx::compute(e, "prmt.b32 $0, $1, $2, 0x7632;", DType::U32,
                        {first[number], second[number]})
        .front();
  });
}

SmallVector<Val> Fragment::times(const Fragment &rhs, size_t first, ArrayRef<Val> sums) const {
  auto two = [&](ArrayRef<Val> part) { return part.slice(first, 2); };
  if (split == Split::None)
    return ptx::mma(dtype, high, two(rhs.high), sums);
  SmallVector<Val> zeros(sums.size(), constantLike(sums.front(), 0));
  SmallVector<Val> small;
  SmallVector<Val> large;
  if (split == Split::InTwo) {
    small = ptx::mma(dtype, high, two(rhs.low), ptx::mma(dtype, low, two(rhs.high), zeros));
    large = ptx::mma(dtype, high, two(rhs.high), zeros);
  } else {
    SmallVector<Val> upper = paired(high, middle);
    small = ptx::mma(DType::BF16, paired(high, low), paired(two(rhs.low), two(rhs.high)), zeros);
    small = ptx::mma(DType::BF16, upper, paired(two(rhs.middle), two(rhs.high)), small);
    large = ptx::mma(DType::BF16, upper, paired(two(rhs.high), two(rhs.middle)), zeros);
  }
  double scale = split == Split::InTwo ? 1 / lowScale : 1;
  return llvm::map_to_vector(llvm::seq(sums.size()), [&](size_t number) {
    return sums[number] + mulAdd(small[number], scale, large[number]);
  });
}

} // namespace tw::gpu
