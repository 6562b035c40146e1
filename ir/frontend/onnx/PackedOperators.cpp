// DequantizePacked, with a decoder for each of GGUF's block formats that PackedPlanes.h lacks.
// Every formula here is a matrix with a row for each block. Fields are i32, and what has been
// scaled is f32.

#include "ir/frontend/onnx/Bits.h"
#include "ir/frontend/onnx/Codebooks.h"
#include "ir/frontend/onnx/Operator.h"
#include "ir/frontend/onnx/PackedPlanes.h"

#include "llvm/Support/MathExtras.h"

namespace tw::onnx {
namespace {

//===------------------------------------------------------------------------------------------===//
// Fields
//===------------------------------------------------------------------------------------------===//

/// Joins all axes but the first.
Formula flatten(const Formula &x) {
  ArrayRef<Expr> shape = shapeOf(TW_TRY(x));
  return x.reshape({shape.front(), product(shape.drop_front())});
}

/// Each of `x` as often as it takes to match the columns of `wider`.
Formula spread(const Formula &x, const Formula &wider) {
  int64_t from = shapeOf(TW_TRY(x)).back().constantTerm();
  int64_t to = shapeOf(TW_TRY(wider)).back().constantTerm();
  return x.repeat(1, to / from);
}

/// Each scale serves an equal share of the values.
Formula scaled(const Formula &scales, const Formula &values) {
  return spread(scales.real(), values) * values.real();
}

Formula odd(const Formula &x) { return 2 * x + 1; }
Formula signOf(const Formula &bit) { return 1 - 2 * bit; }

/// Reads fields at offsets that count bytes.
struct Blocks {
  Formula bytes(int64_t at, int64_t count, int64_t step = 1) const {
    return data.slice(1, at, count, step).to(DType::I32);
  }
  Formula signedBytes(int64_t at, int64_t count) const { return (bytes(at, count) ^ 128) - 128; }

  /// Little-endian words of `size` bytes.
  Formula words(int64_t at, int64_t count, int64_t size) const {
    Formula all = bytes(at, count, size);
    for (int64_t byte = 1; byte < size; ++byte)
      all = all | (bytes(at + byte, count, size) << (8 * byte));
    return all;
  }
  Formula half(int64_t at) const { return halfWithBits(words(at, 1, 2), DType::F16); }

  /// The lowest `count` fields of `bits` bits in each word. A `run` of words gives all of its
  /// first fields, then all of its second, and so on.
  Formula split(const Formula &packed, int64_t bits, int64_t count, int64_t run = 1) const {
    ArrayRef<Expr> shape = shapeOf(TW_TRY(packed));
    Formula runs = packed.reshape({shape[0], shape[1].constantTerm() / run, 1, run});
    return flatten((runs >> (positions(graph, count, 1, DType::I32) * bits)) & ((1 << bits) - 1));
  }
  /// All the fields of `size` bytes.
  Formula fields(int64_t at, int64_t size, int64_t bits, int64_t run = 1) const {
    return split(bytes(at, size), bits, 8 / bits, run);
  }

  /// A byte is a fraction of 256 with `count` digits in base 3. All `size` bytes are one run.
  Formula trits(int64_t at, int64_t size, int64_t count) const {
    Formula shifted =
        bytes(at, size).insertAxes(1) * pow(3, positions(graph, count, 1, DType::I32));
    return flatten(((shifted & 255) * 3) >> 8);
  }

  /// Eight signs for each seven bits: the last makes the number of minuses even.
  Formula evenSigns(const Formula &seven) const {
    Formula parity = seven;
    for (int64_t distance : {4, 2, 1})
      parity = parity ^ (parity >> distance);
    return signOf(split(seven | (parity << 7), 1, 8));
  }

  Formula lookUp(const Codebook &book, const Formula &codes) const {
    int64_t rows = std::ssize(book.elements) / book.width;
    Tensor table = TW_TRY(Tensor::copyOf(DType::I8, {rows, book.width}, book.elements.data()));
    return flatten(Formula(graph, graph.constant(table)).take(codes, 0)).to(DType::I32);
  }

  GraphBuilder &graph;
  Formula data;
};

//===------------------------------------------------------------------------------------------===//
// Integers
//===------------------------------------------------------------------------------------------===//

Formula fiveBitCodes(const Blocks &b, int64_t at) {
  return b.fields(at + 4, 16, 4, 16) | (b.fields(at, 4, 1) << 4);
}

Formula q10(const Blocks &b) { return scaled(b.half(0), 2 * b.fields(2, 16, 1) - 1); }
Formula q20(const Blocks &b) { return scaled(b.half(0), b.fields(2, 16, 2) - 1); }
Formula q41(const Blocks &b) {
  return scaled(b.half(0), b.fields(4, 16, 4, 16)) + b.half(2).real();
}
Formula q50(const Blocks &b) { return scaled(b.half(0), fiveBitCodes(b, 2) - 16); }
Formula q51(const Blocks &b) { return scaled(b.half(0), fiveBitCodes(b, 4)) + b.half(2).real(); }
Formula q81(const Blocks &b) { return scaled(b.half(0), b.signedBytes(4, 32)); }
Formula tq20(const Blocks &b) { return scaled(b.half(64), b.fields(0, 64, 2, 32) - 1); }

Formula tq10(const Blocks &b) {
  Formula codes = Formula::concat({b.trits(0, 32, 5), b.trits(32, 16, 5), b.trits(48, 4, 4)}, 1);
  return scaled(b.half(52), codes - 1);
}

Formula q8k(const Blocks &b) {
  return scaled(b.words(0, 1, 4).bitcast(DType::F32), b.signedBytes(4, 256));
}

/// Groups have small scales of their own.
Formula q3k(const Blocks &b) {
  Formula scales = b.fields(96, 8, 4, 8) | (b.fields(104, 4, 2, 4) << 4);
  Formula codes = b.fields(32, 64, 2, 32) | (b.fields(0, 32, 1, 32) << 2);
  return scaled(scaled(b.half(108), scales - 32), codes - 4);
}

//===------------------------------------------------------------------------------------------===//
// Codebooks
//===------------------------------------------------------------------------------------------===//

/// A group's scale is an odd number of `unit`s.
Formula withOddScales(const Blocks &b, const Formula &scales, double unit, const Formula &values) {
  return scaled(scaled(b.half(0), odd(scales)) * unit, values);
}

/// A word holds the signs of 32 values, and then their scale.
Formula withSignWords(const Blocks &b, const Formula &words, double unit, const Formula &values) {
  return withOddScales(b, (words >> 28) & 15, unit, values * b.evenSigns(b.split(words, 7, 4)));
}

/// Values of -1, 0 and 1, which each group moves up or down by an eighth.
Formula nudged(const Blocks &b, const Formula &codes, const Formula &isDown) {
  Formula values = b.lookUp(iq1Codebook(), codes);
  return values.real() + spread(signOf(isDown).real() * 0.125, values);
}

Formula iq1s(const Blocks &b) {
  Formula words = b.words(34, 8, 2);
  Formula codes = b.bytes(2, 32) | (b.split(words, 3, 4) << 8);
  return withOddScales(b, (words >> 12) & 7, 1, nudged(b, codes, words >> 15));
}

/// The block's scale is scattered over the tops of the four words that hold the groups' scales.
Formula iq1m(const Blocks &b) {
  Formula words = b.words(48, 4, 2);
  Formula bits = ((words >> 12) << (positions(b.graph, 4, 0, DType::I32) * 4)).sum(1);
  Formula highs = b.fields(32, 16, 4);
  return scaled(scaled(halfWithBits(bits, DType::F16), odd(b.split(words, 3, 4))),
                nudged(b, b.bytes(0, 32) | ((highs & 7) << 8), highs >> 3));
}

Formula iq2xxs(const Blocks &b) {
  Formula words = b.words(2, 16, 4);
  Formula values = b.lookUp(iq2xxsCodebook(), b.split(words.slice(1, 0, 8, 2), 8, 4));
  return withSignWords(b, words.slice(1, 1, 8, 2), 0.125, values);
}

Formula iq2xs(const Blocks &b) {
  Formula words = b.words(2, 32, 2);
  Formula values = b.lookUp(iq2xsCodebook(), words & 511);
  return withOddScales(b, b.fields(66, 8, 4), 0.125, values * b.evenSigns(words >> 9));
}

Formula iq2s(const Blocks &b) {
  Formula values = b.lookUp(iq2sCodebook(), b.bytes(2, 32) | (b.fields(66, 8, 2) << 8));
  return withOddScales(b, b.fields(74, 8, 4), 0.125, values * signOf(b.fields(34, 32, 1)));
}

Formula iq3xxs(const Blocks &b) {
  return withSignWords(b, b.words(66, 8, 4), 0.25, b.lookUp(iq3xxsCodebook(), b.bytes(2, 64)));
}

Formula iq3s(const Blocks &b) {
  Formula values = b.lookUp(iq3sCodebook(), b.bytes(2, 64) | (b.fields(66, 8, 1) << 8));
  return withOddScales(b, b.fields(106, 4, 4), 1, values * signOf(b.fields(74, 32, 1)));
}

Formula iq4nl(const Blocks &b) {
  return scaled(b.half(0), b.lookUp(iq4Codebook(), b.fields(2, 16, 4, 16)));
}

Formula iq4xs(const Blocks &b) {
  Formula scales = b.fields(4, 4, 4) | (b.fields(2, 2, 2) << 4);
  return scaled(scaled(b.half(0), scales - 32), b.lookUp(iq4Codebook(), b.fields(8, 128, 4, 16)));
}

/// The scale is 2 to the power of a byte less 128. The two smallest are denormal.
Formula mxfp4(const Blocks &b) {
  Formula exponent = b.bytes(0, 1);
  Formula bits = select(exponent < 2, (exponent + 1) << 21, (exponent - 1) << 23);
  return scaled(bits.bitcast(DType::F32), b.lookUp(fp4Codebook(), b.fields(1, 16, 4, 16)));
}

/// A scale is half of an unsigned float with 4 bits of exponent and 3 of fraction. NaN counts as 0.
Formula nvfp4(const Blocks &b) {
  Formula bits = b.bytes(0, 4);
  Formula exponent = (bits >> 3) & 15;
  Formula units = select(exponent == 0, (bits & 7) * 2, ((bits & 7) + 8) << exponent);
  return scaled(select(bits == 127, 0, units).real() * 0x1p-11,
                b.lookUp(fp4Codebook(), b.fields(4, 32, 4, 8)));
}

//===------------------------------------------------------------------------------------------===//
// The operator
//===------------------------------------------------------------------------------------------===//

struct Format {
  StringRef name;
  /// Of one block.
  int64_t elements, bytes;
  Formula (*decode)(const Blocks &);
};

constexpr auto formats = std::to_array<Format>({
    {"gguf:iq1_m", 256, 56, iq1m},     {"gguf:iq1_s", 256, 50, iq1s},
    {"gguf:iq2_s", 256, 82, iq2s},     {"gguf:iq2_xs", 256, 74, iq2xs},
    {"gguf:iq2_xxs", 256, 66, iq2xxs}, {"gguf:iq3_s", 256, 110, iq3s},
    {"gguf:iq3_xxs", 256, 98, iq3xxs}, {"gguf:iq4_nl", 32, 18, iq4nl},
    {"gguf:iq4_xs", 256, 136, iq4xs},  {"gguf:mxfp4", 32, 17, mxfp4},
    {"gguf:nvfp4", 64, 36, nvfp4},     {"gguf:q1_0", 128, 18, q10},
    {"gguf:q2_0", 64, 18, q20},        {"gguf:q3_k", 256, 110, q3k},
    {"gguf:q4_1", 32, 20, q41},        {"gguf:q5_0", 32, 22, q50},
    {"gguf:q5_1", 32, 24, q51},        {"gguf:q8_1", 32, 36, q81},
    {"gguf:q8_k", 256, 292, q8k},      {"gguf:tq1_0", 256, 54, tq10},
    {"gguf:tq2_0", 256, 66, tq20},
});

Formula importDequantizePacked(const Call &call) {
  StringRef name = call.text("format");
  const PlanarFormat *planar = planarFormatNamed(name);
  Format format =
      planar ? Format{name, planar->planes.front().count, planar->blockBytes}
             : *llvm::find_if(formats, [&](const Format &one) { return one.name == name; });
  // A node has one input until `splitPackedWeights` gives it planes.
  bool isSplit = call.inputs.size() > 1;
  DType dtype = call.elementType("output_dtype", DType::F32);
  if (!isFloat(dtype))
    return invalid("needs a float as its output_dtype, not {}", nameOf(dtype));
  if (!isSplit && (call.dtype() != DType::U8 || call.rank() != 1))
    return invalid("needs a vector of u8, not {}", typeOf(call.input(0)).str());

  SmallVector<int64_t> sizes = call.integers("shape");
  int64_t count = 1;
  for (int64_t size : sizes)
    if (size < 0 || llvm::MulOverflow(count, size, count) != 0 || count >= beyondAnySize)
      return invalid("has the impossible size {} in its shape", size);
  Shape shape(sizes.begin(), sizes.end());
  if (sizes.empty() || sizes.back() % format.elements != 0)
    return invalid("needs a shape that ends in a multiple of {} for {}, not {}", format.elements,
                   format.name, toString(shape));
  int64_t blocks = count / format.elements;
  Expr length = call.shape().front() * (isSplit ? format.bytes : 1);
  if (!call.graph.assume().equal(length, blocks * format.bytes))
    return invalid("needs {} bytes for {} in {}, not {}", blocks * format.bytes, toString(shape),
                   format.name, length.str());
  GraphBuilder &graph = call.graph;
  if (isSplit)
    return weightOf(graph, *planar, storedPlanes(graph, *planar, call.inputs), shape).to(dtype);
  Formula data = call.operand(0).reshape({blocks, format.bytes});
  if (planar)
    return weightOf(graph, *planar, computedPlanes(graph, *planar, data), shape).to(dtype);
  return format.decode({graph, data}).reshape(shape).to(dtype);
}

} // namespace

std::vector<Operator> packedOperators() {
  std::vector<StringRef> names;
  llvm::append_range(names, llvm::map_range(formats, std::mem_fn(&Format::name)));
  llvm::append_range(names, llvm::map_range(planarFormats(), std::mem_fn(&PlanarFormat::name)));
  std::vector<AttributeRule> rules{required(choice("format", names)),
                                   required({"shape", Attribute::Ints}),
                                   elementType("output_dtype")};
  return {{"DequantizePacked", 29, 1, importDequantizePacked, rules}};
}

} // namespace tw::onnx
