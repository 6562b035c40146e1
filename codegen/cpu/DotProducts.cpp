#include "codegen/cpu/DotProducts.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace tw::cpu {

using emit::intrinsic;
using emit::Val;

/// The width of `value` if it fills one of the processor's vector registers, and otherwise 0.
static int64_t registerBits(Val value) {
  constexpr int64_t narrowest = 16;
  int64_t bytes = value.lanes() * sizeOf(value.dtype());
  bool fills = bytes >= narrowest && bytes <= value.emitter().conventions.vectorBytes;
  return fills ? bytes * CHAR_BIT : 0;
}

Val pinned(Val value) {
  if (registerBits(value) == 0)
    return value;
  emit::Emitter &e = value.emitter();
  auto empty = e.create<LLVM::InlineAsmOp>(value.value().getType(), value.value(), "",
                                           e.conventions.isArm ? "=w,0" : "=v,0",
                                           /*has_side_effects=*/true, /*is_align_stack=*/false,
                                           LLVM::TailCallKind::None, nullptr, nullptr);
  return {e, empty.getResult(0), value.dtype()};
}

Val addByteDots(Val sums, Val lhs, Val rhs) {
  const emit::Conventions &cpu = sums.emitter().conventions;
  int64_t bits = cpu.hasByteDot ? registerBits(sums) : 0;
  std::string name;
  if (bits != 0 && cpu.isArm && lhs.dtype() == rhs.dtype())
    name = lhs.dtype() == DType::I8 ? "llvm.aarch64.neon.sdot" : "llvm.aarch64.neon.udot";
  if (bits != 0 && !cpu.isArm && lhs.dtype() != rhs.dtype())
    name = fmt::format("llvm.x86.avx512.vpdpbusd.{}", bits);
  if (lhs.dtype() == DType::I8 && rhs.dtype() == DType::U8)
    std::swap(lhs, rhs);
  if (!name.empty())
    return intrinsic(name, DType::I32, sums.lanes(), {sums, lhs, rhs});
  auto [evenLeft, oddLeft] = splitBytes(lhs);
  auto [evenRight, oddRight] = splitBytes(rhs);
  return addWordDots(addWordDots(sums, evenLeft, evenRight), oddLeft, oddRight);
}

/// One of the names of an instruction for registers of 128, 256 and 512 bits.
static StringRef byWidth(int64_t bits, ArrayRef<StringRef> names) {
  return names[llvm::Log2_64(bits / 128)];
}

Val bytePairDots(Val lhs, Val rhs) {
  if (int64_t bits = lhs.emitter().conventions.isArm ? 0 : registerBits(lhs)) {
    StringRef name = byWidth(bits, {"llvm.x86.ssse3.pmadd.ub.sw.128", "llvm.x86.avx2.pmadd.ub.sw",
                                    "llvm.x86.avx512.pmaddubs.w.512"});
    return intrinsic(name, DType::I16, lhs.lanes() / 2, {lhs, rhs});
  }
  auto [evenLeft, oddLeft] = splitBytes(lhs);
  auto [evenRight, oddRight] = splitBytes(rhs);
  return evenLeft * evenRight + oddLeft * oddRight;
}

Val addSmallByteDots(Val sums, Val lhs, Val rhs) {
  Val pairs = bytePairDots(lhs, rhs);
  return addWordDots(sums, pairs, constantLike(pairs, 1));
}

Val wordDots(Val lhs, Val rhs) {
  auto lanes = static_cast<int32_t>(lhs.lanes() / 2);
  if (int64_t bits = lhs.emitter().conventions.isArm ? 0 : registerBits(lhs)) {
    StringRef name = byWidth(
        bits, {"llvm.x86.sse2.pmadd.wd", "llvm.x86.avx2.pmadd.wd", "llvm.x86.avx512.pmaddw.d.512"});
    return intrinsic(name, DType::I32, lanes, {lhs, rhs});
  }
  Val products = convert(lhs, DType::I32) * convert(rhs, DType::I32);
  auto everyOther = [&](int32_t first) {
    return permute(products, products, llvm::map_to_vector(llvm::seq(lanes), [&](int32_t lane) {
                     return 2 * lane + first;
                   }));
  };
  return everyOther(0) + everyOther(1);
}

Val addWordDots(Val sums, Val lhs, Val rhs) { return pinned(sums + wordDots(lhs, rhs)); }

std::pair<Val, Val> splitBytes(Val bytes) {
  Val words = reinterpret(bytes, bytes.dtype() == DType::I8 ? DType::I16 : DType::U16);
  return {bitcast(words << CHAR_BIT >> CHAR_BIT, DType::I16),
          bitcast(words >> CHAR_BIT, DType::I16)};
}

Val addBf16Dots(Val sums, Val lhs, Val rhs) {
  emit::Emitter &e = sums.emitter();
  if (int64_t bits = e.conventions.hasBf16Dot ? registerBits(sums) : 0) {
    // Only this intrinsic sees bf16 as a float type. Everywhere else it is 16 bits of an integer.
    auto asFloats = [&](Val pairs) {
      auto type = mlir::VectorType::get({pairs.lanes()}, e.builder.getBF16Type());
      return Val(e, e.create<LLVM::BitcastOp>(type, pairs.value()), DType::BF16);
    };
    return intrinsic(fmt::format("llvm.x86.avx512bf16.dpbf16ps.{}", bits), DType::F32, sums.lanes(),
                     {sums, asFloats(lhs), asFloats(rhs)});
  }
  constexpr uint32_t half = 16;
  auto odd = [](Val pairs) {
    return bitcast(reinterpret(pairs, DType::U32) >> half << half, DType::F32);
  };
  auto even = [](Val pairs) { return bitcast(reinterpret(pairs, DType::U32) << half, DType::F32); };
  return mulAdd(even(lhs), even(rhs), mulAdd(odd(lhs), odd(rhs), sums));
}

} // namespace tw::cpu
