// Operators on the bits of elements.

#include "ir/frontend/builder/Checks.h"
#include "ir/frontend/onnx/Bits.h"
#include "ir/frontend/onnx/Scales.h"

#include "llvm/Support/MathExtras.h"

namespace tw::onnx {
namespace {

Expected<Value> importBitShift(const Call &call) {
  return call.graph.map(call.text("direction") == "LEFT" ? Fn::Shl : Fn::Shr, call.inputs);
}

//===------------------------------------------------------------------------------------------===//
// BitCast
//===------------------------------------------------------------------------------------------===//

Formula withSameBits(const Formula &x, DType from, DType to) {
  if (from == to || (!isFloat(from) && !isFloat(to)))
    return x.to(to);
  if (sizeOf(from) > 2)
    return x.bitcast(to);
  Formula bits = isHalf(from) ? bitsOfHalf(x, from) : x;
  return isHalf(to) ? halfWithBits(bits, to) : bits.to(to);
}

Expected<Results> importBitCast(const Call &call) {
  ElementType from = call.inputType(0);
  ElementType to = typeIn(call, "to", from);
  if (from.bits() != to.bits())
    return invalid("cannot read {} as {}, which has another size", from.name(), to.name());
  Formula result = withSameBits(call.operand(0), from.dtype, to.dtype);
  // The rest of a narrow code's byte holds copies of its sign, or zeros.
  if (int64_t spare = CHAR_BIT - to.bits(); spare > 0)
    result = (result << spare) >> spare;
  return Results(TW_TRY(result), to.encoding);
}

//===------------------------------------------------------------------------------------------===//
// Pack and Unpack. Codes are the digits of a group's number, and words hold the numbers' bits.
//===------------------------------------------------------------------------------------------===//

/// How a row of digits stands for a row of numbers: `count` each, the lowest first.
struct Digits {
  int64_t radix;
  int64_t count;
};

struct Packing {
  Digits codes;
  Digits groupBits;
  Digits wordBits;
  /// The packed axis, which changes places with the last while the digits are converted.
  int64_t axis;
};

Expected<Packing> packingOf(const Call &call, DType word) {
  if (word != DType::U8 && word != DType::U32)
    return invalid("needs u8 or u32 as its words, not {}", nameOf(word));
  Digits codes{call.integer("radix"), call.integer("group_size")};
  if (int64_t bits = call.integer("bits"); bits != 0)
    codes = {codes.radix == 0 && codes.count == 0 && bits > 0 && bits <= 8 ? 1 << bits : 0, 1};
  bool isValid = codes.radix >= 2 && codes.radix <= 256 && codes.count > 0;
  int64_t numbers = 1;
  for (int64_t digit = 0; isValid && digit < codes.count; ++digit)
    isValid = llvm::MulOverflow(numbers, codes.radix, numbers) == 0;
  if (!isValid)
    return invalid("needs either bits from 1 to 8, or a radix from 2 to 256 and a group_size "
                   "whose power fits 63 bits");
  int64_t axis = TW_TRY(call.axis(-1));
  return Packing{codes, {2, llvm::Log2_64_Ceil(numbers)}, {2, 8 * sizeOf(word)}, axis};
}

Formula placeValues(GraphBuilder &graph, Digits digits) {
  return pow(digits.radix, positions(graph, digits.count));
}

/// The numbers that the last axis spells. Missing digits are zeros.
Formula toNumbers(GraphBuilder &graph, const Formula &row, Digits digits) {
  Shape shape(shapeOf(TW_TRY(row)));
  Expr numbers = ceilDiv(shape.back(), digits.count);
  shape.back() = numbers * digits.count - shape.back();
  Formula zeros = filled(graph, DType::I64, 0, shape);
  shape.back() = numbers;
  shape.push_back(digits.count);
  Formula grouped = Formula::concat({row, zeros}, -1).reshape(shape);
  return (grouped * placeValues(graph, digits)).sum(-1).dropAxes(-1);
}

/// The first `total` digits of the numbers along the last axis.
Formula toDigits(GraphBuilder &graph, const Formula &row, Digits digits, const Expr &total) {
  Shape shape(shapeOf(TW_TRY(row)));
  shape.back() *= digits.count;
  Formula numbers = row.insertAxes(-1);
  Formula all = digits.radix == 2 ? (numbers >> positions(graph, digits.count)) & 1
                                  : numbers / placeValues(graph, digits) % digits.radix;
  return all.reshape(shape).slice(-1, 0, total);
}

Formula importPack(const Call &call) {
  DType word = call.elementType("output_type", DType::U8);
  Packing packing = TW_TRY(packingOf(call, word));
  Formula codes = call.operand(0).swapAxes(packing.axis, -1).to(DType::I64);
  Formula groups = toNumbers(call.graph, codes, packing.codes);
  Expr total = shapeOf(TW_TRY(groups)).back() * packing.groupBits.count;
  Formula bits = toDigits(call.graph, groups, packing.groupBits, total);
  return toNumbers(call.graph, bits, packing.wordBits).to(word).swapAxes(packing.axis, -1);
}

Formula importUnpack(const Call &call) {
  Packing packing = TW_TRY(packingOf(call, call.dtype()));
  Expr count = TW_TRY(demandInteger(call.graph, call.input(1), "the count"));
  count = TW_TRY(call.graph.asSize(count));
  Formula words = call.operand(0).swapAxes(packing.axis, -1).to(DType::I64);
  Expr length = shapeOf(TW_TRY(words)).back();
  constexpr int64_t maxCount = beyondAnySize / 64; // Its bits can be counted without overflow.
  Assumptions &assume = call.graph.assume();
  if (!assume.atMost(0, count) || count.constantTerm() > maxCount)
    return invalid("cannot unpack {} codes", count.str());
  Expr total = ceilDiv(count, packing.codes.count) * packing.groupBits.count;
  if (!assume.equal(length, ceilDiv(total, packing.wordBits.count)))
    return invalid("{} codes do not take {} words", count.str(), length.str());
  Formula bits = toDigits(call.graph, words, packing.wordBits, total);
  Formula groups = toNumbers(call.graph, bits, packing.groupBits);
  return toDigits(call.graph, groups, packing.codes, count)
      .to(DType::U8)
      .swapAxes(packing.axis, -1);
}

} // namespace

std::vector<Operator> bitOperators() {
  std::vector<AttributeRule> unpacking{{"axis", Attribute::Int},
                                       {"bits", Attribute::Int},
                                       {"group_size", Attribute::Int},
                                       {"radix", Attribute::Int}};
  std::vector<AttributeRule> packing = unpacking;
  packing.push_back(elementType("output_type"));
  return {
      {"BitShift", 11, 2, importBitShift, {required(choice("direction", {"LEFT", "RIGHT"}))}},
      withEncodings({"BitCast", 26, 1, importBitCast, {required(anyElementType("to"))}}),
      only(isInteger, {"Pack", 29, 1, importPack, packing}),
      {"Unpack", 29, 2, importUnpack, unpacking},
  };
}

} // namespace tw::onnx
