#include "codegen/cpu/MultiplyStep.h"

#include "codegen/cpu/DotProducts.h"

namespace tw::cpu {

using emit::Ptr;
using emit::Val;

MultiplyStep MultiplyStep::of(const Product &product, ProductScheduleAttr schedule) {
  DType sums = dtypeOf(product.lhs);
  DType rhs = dtypeOf(narrowBehind(product.rhs));
  if (schedule.getDotProduct())
    return {product.isInteger() ? ByteQuads : Bf16Pairs, sums, dtypeOf(narrowBehind(product.lhs)),
            rhs};
  if (schedule.getSmallWeights())
    return {SmallQuads, sums, DType::U8, rhs};
  if (product.isInteger())
    return {WordPairs, sums, DType::I16, rhs};
  return ofFloats(sums, schedule.getPrepacked() ? rhs : sums);
}

std::string MultiplyStep::name() const {
  return kind == MulAdd
             ? nameOf(rhs).str()
             : fmt::format("{}.{}{}", nameOf(lhs), kind == SmallQuads ? "small." : "", nameOf(rhs));
}

Val MultiplyStep::packLeft(Val elements) const {
  if (kind != WordPairs)
    return elements;
  // Of each four, the even ones come first.
  constexpr std::array<int32_t, 4> order{0, 2, 1, 3};
  auto picks = llvm::map_to_vector(llvm::seq(static_cast<int32_t>(elements.lanes())),
                                   [&](int32_t lane) { return (lane & -4) + order[lane % 4]; });
  return convert(permute(elements, elements, picks), lhs);
}

Val MultiplyStep::loadLeft(Ptr row, Val step, int64_t half) const {
  if (kind == MulAdd)
    return (row + step).load();
  return (row.as(DType::U32) + (step * halves() + half)).load();
}

Val MultiplyStep::loadRight(Ptr columns, int64_t lanes, int64_t half) const {
  if (kind == MulAdd)
    return convert(columns.load(lanes), sums);
  Val elements = reinterpret(columns.load(lanes), rhs);
  if (kind != WordPairs)
    return elements;
  auto [even, odd] = splitBytes(elements);
  return half == 0 ? even : odd;
}

Val MultiplyStep::add(Val sum, Val left, Val right) const {
  switch (kind) {
  case Bf16Pairs:
    return addBf16Dots(sum, reinterpret(left, lhs), right);
  case ByteQuads:
    return addByteDots(sum, reinterpret(left, lhs), right);
  case SmallQuads:
    return addSmallByteDots(sum, reinterpret(left, lhs), right);
  case WordPairs:
    return addWordDots(sum, reinterpret(left, lhs), right);
  case MulAdd:
    break;
  }
  return mulAdd(left, right, sum);
}

} // namespace tw::cpu
