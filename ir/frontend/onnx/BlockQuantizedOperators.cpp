// ONNX Runtime's operators on weights of a few bits, with a scale for each block. The file's bytes
// are used as they are, and kernels decode what they read.

#include "ir/frontend/builder/Checks.h"
#include "ir/frontend/builder/Indexing.h"
#include "ir/frontend/onnx/Domains.h"
#include "ir/frontend/onnx/Scales.h"

#include <array>
#include <bit>

namespace tw::onnx {
namespace {

/// For a block size, K or N. Products of two cannot overflow.
constexpr int64_t highestSize = int64_t{1} << 30;

Expected<int64_t> blockSizeOf(const Call &call, int64_t fallback = 0) {
  constexpr int64_t smallest = 16;
  int64_t size = call.integer("block_size", fallback);
  if (size < smallest || size > highestSize || !std::has_single_bit(static_cast<uint64_t>(size)))
    return invalid("needs a block_size that is a power of 2 from {} to {}, not {}", smallest,
                   highestSize, size);
  return size;
}

Expected<int64_t> bitsOf(const Call &call) {
  int64_t bits = call.integer("bits", 4);
  if (!llvm::is_contained({2, 4, 8}, bits))
    return invalid("needs 2, 4 or 8 bits, not {}", bits);
  return bits;
}

Expected<int64_t> sizeIn(const Call &call, StringRef attribute) {
  int64_t size = call.integer(attribute);
  if (size < 0 || size > highestSize)
    return invalid("needs {} to be between 0 and {}, not {}", attribute, highestSize, size);
  return size;
}

/// The input, which must be of `dtype`, and have `shape` or be a vector of as many elements.
Formula shapedOrFlat(const Call &call, size_t number, DType dtype, ArrayRef<Expr> shape,
                     StringRef role) {
  Value given = call.input(number);
  bool isFlat = typeOf(given).getRank() == 1;
  if (dtypeOf(given) != dtype ||
      !call.graph.assume().sameShape(shapeOf(given), isFlat ? Shape{product(shape)} : Shape(shape)))
    return invalid("needs {}{} for {}, not {}", nameOf(dtype), toString(shape), role,
                   typeOf(given).str());
  return call.operand(number).reshape(shape);
}

/// The codes in `bytes`, which are packed along the last axis.
Formula unpackedRows(const Formula &bytes, int64_t bits) {
  Shape shape(shapeOf(TW_TRY(bytes)));
  shape.back() *= CHAR_BIT / bits;
  return unpacked(bytes, bits, shape);
}

/// The zero point of unsigned codes for which the node gives none.
Formula middleCode(const Call &call, int64_t bits) {
  return filled(call.graph, DType::U8, static_cast<double>(int64_t{1} << (bits - 1)));
}

//===------------------------------------------------------------------------------------------===//
// MatMulNBits
//===------------------------------------------------------------------------------------------===//

enum NBitsInput : uint8_t { A, B, Scales, ZeroPoints, GroupIndices, Bias };

/// One scale and zero point for each of `[columns, blocks]`, or one zero point for all.
Scaling blockScaling(const Call &call, int64_t columns, int64_t blocks, int64_t bits) {
  Formula scale = shapedOrFlat(call, Scales, call.dtype(), {columns, blocks}, "the scales");
  if (!call.input(ZeroPoints))
    return {scale, middleCode(call, bits)};
  if (isFloat(dtypeOf(call.input(ZeroPoints))))
    return {scale,
            shapedOrFlat(call, ZeroPoints, call.dtype(), {columns, blocks}, "the zero points")};
  Shape bytes{columns, ceilDiv(Expr(blocks * bits), CHAR_BIT)};
  Formula packed = shapedOrFlat(call, ZeroPoints, DType::U8, bytes, "the packed zero points");
  return {scale, unpackedRows(packed, bits).slice(1, 0, blocks)};
}

/// The block of each position along the depth, unless the positions fill the blocks in order.
Expected<std::optional<Formula>> groupIndicesOf(const Call &call, int64_t depth, int64_t block) {
  Value given = call.input(GroupIndices);
  if (!given)
    return std::nullopt;
  int64_t blocks = llvm::divideCeilSigned(depth, block);
  // Some quantisers list the padding of the last block too.
  int64_t length = typeOf(given).getNumElements() == blocks * block ? blocks * block : depth;
  Formula groups = shapedOrFlat(call, GroupIndices, DType::I32, {length}, "g_idx");
  TW_TRY(groups);
  if (auto known = llvm::expectedToOptional(call.graph.known().demandTensor(given))) {
    bool isInOrder = true;
    for (auto [position, group] : llvm::enumerate(known->elements<int32_t>().take_front(depth))) {
      if (group < 0 || group >= blocks)
        return invalid("has {} in g_idx, but only {} blocks", group, blocks);
      isInOrder &= group == static_cast<int64_t>(position) / block;
    }
    if (isInOrder)
      return std::nullopt;
  }
  // The gather reports an index that is too large, and so a negative one is made too large.
  return select(groups < 0, blocks, groups).slice(0, 0, depth);
}

/// The weights as `[columns, depth]`.
Formula nbitsWeights(const Call &call, int64_t columns, int64_t depth) {
  int64_t bits = TW_TRY(bitsOf(call));
  int64_t block = TW_TRY(blockSizeOf(call));
  int64_t blocks = llvm::divideCeilSigned(depth, block);
  Shape bytes{columns, blocks, block * bits / CHAR_BIT};
  // An empty B stands for a projection that the model leaves out.
  auto isKeptOrEmpty = [](const Expr &size, const Expr &full) { return size == 0 || size == full; };
  if (typeOf(call.input(B)).getNumElements() == 0 &&
      llvm::all_of_zip(shapeOf(call.input(B)), bytes, isKeptOrEmpty))
    return filled(call.graph, call.dtype(), 0, {columns, depth});

  Formula codes = unpackedRows(shapedOrFlat(call, B, DType::U8, bytes, "B"), bits);
  Scaling scaling = blockScaling(call, columns, blocks, bits);
  std::optional<Formula> groups = TW_TRY(groupIndicesOf(call, depth, block));
  scaling = scaling.map([&](const Formula &parameter) -> Formula {
    if (shapeOf(TW_TRY(parameter)).empty())
      return parameter;
    return groups ? parameter.take(*groups, 1) : parameter.insertAxes(2);
  });
  auto asRows = [&](const Formula &x) {
    return x.reshape({columns, blocks * block}).slice(1, 0, depth);
  };
  if (groups)
    codes = asRows(codes);
  bool hasFloatZero = call.input(ZeroPoints) && isFloat(dtypeOf(call.input(ZeroPoints)));
  Formula weights =
      scaling.zero && hasFloatZero
          ? ((codes.real() - scaling.zero->real()) * scaling.scale.real()).to(call.dtype())
          : dequantizedAs(codes, nullptr, scaling, call.dtype());
  return groups ? weights : asRows(weights);
}

Formula importMatMulNBits(const Call &call) {
  int64_t columns = TW_TRY(sizeIn(call, "N"));
  Formula weights = nbitsWeights(call, columns, TW_TRY(sizeIn(call, "K")));
  Formula result = call.operand(A).times(weights.swapAxes(0, 1));
  // This is the level that lets the activations be quantised to 8 bits.
  constexpr int64_t int8Accuracy = 4;
  Operation *matmul = stripReshapes(TW_TRY(result)).getDefiningOp();
  if (call.integer("accuracy_level") == int8Accuracy)
    matmul->setAttr("tw.may_quantize", call.graph.unchecked().getUnitAttr());
  if (!call.input(Bias))
    return result;
  return result + shapedOrFlat(call, Bias, call.dtype(), {columns}, "the bias");
}

bool isF32OrHalf(DType dtype) { return dtype == DType::F32 || isHalf(dtype); }

//===------------------------------------------------------------------------------------------===//
// MatMulBnb4
//===------------------------------------------------------------------------------------------===//

/// The numbers that bitsandbytes's codes stand for: FP4, and then QLoRA's NF4.
constexpr std::array<std::array<float, 16>, 2> bnbCodebooks{{
    {0, 1.0F / 192, 2.0F / 3, 1, 1.0F / 3, 0.5F, 1.0F / 6, 0.25F, -0.0F, -1.0F / 192, -2.0F / 3, -1,
     -1.0F / 3, -0.5F, -1.0F / 6, -0.25F},
    {-1, -0.6961928F, -0.52507305F, -0.39491749F, -0.28444138F, -0.18477343F, -0.091050036F, 0,
     0.0795803F, 0.1609302F, 0.2461123F, 0.33791524F, 0.44070983F, 0.562617F, 0.72295684F, 1},
}};

/// The blocks run through the whole of `[N, K]`, and a byte's first code is in its high half.
Formula importMatMulBnb4(const Call &call) {
  int64_t columns = TW_TRY(sizeIn(call, "N"));
  int64_t depth = TW_TRY(sizeIn(call, "K"));
  int64_t block = TW_TRY(blockSizeOf(call));
  auto kind = static_cast<uint64_t>(call.integer("quant_type"));
  if (kind >= bnbCodebooks.size())
    return invalid("needs a quant_type of 0 or 1, not {}", call.integer("quant_type"));
  Formula codebook(call.graph, call.graph.constant(TW_TRY(
                                   Tensor::copyOf(DType::F32, {16}, bnbCodebooks[kind].data()))));
  Expr count = columns * depth;
  Expr bytes = ceilDiv(count, 2);
  Formula codes = unpacked(shapedOrFlat(call, 1, DType::U8, bytes, "B"), 4, {bytes, 2});
  codes = codes.reversed(1).reshape(2 * bytes).slice(0, 0, count);

  Blocking blocking(count, 0, block);
  Formula scales = shapedOrFlat(call, 2, call.dtype(), blocking.scaleShape(), "absmax");
  Formula weights =
      codebook.take(blocking.split(codes).to(DType::I64), 0) * blocking.spread(scales).real();
  weights = weights.to(call.dtype()).reshape({columns, depth});
  return call.operand(0).times(call.flag("transB", true) ? weights.swapAxes(0, 1) : weights);
}

//===------------------------------------------------------------------------------------------===//
// GatherBlockQuantized
//===------------------------------------------------------------------------------------------===//

/// `indices`, counted from the front of an axis of `size`. Those out of range stay out of range.
Formula fromFront(const Formula &indices, const Expr &size) {
  return select((indices < 0) & (indices >= -size), indices + size, indices);
}

/// As `codes.take`. Codes that come from packed bytes are gathered while they are packed, since a
/// gather reads from memory and would otherwise need the whole table unpacked.
Formula takeCodes(GraphBuilder &graph, const Formula &codes, const Formula &indices, int64_t axis) {
  UnpackOp unpack = unpackBehind(TW_TRY(codes));
  int64_t bits = unpack ? static_cast<int64_t>(unpack.getBits()) : 0;
  if (!unpack || CHAR_BIT % bits != 0)
    return codes.take(indices, axis);
  ArrayRef<Expr> shape = shapeOf(TW_TRY(codes));
  ArrayRef<Expr> before = shape.take_front(axis);
  ArrayRef<Expr> after = shape.drop_front(axis + 1);
  Shape result = joined({before, shapeOf(TW_TRY(indices)), after});
  Expr total = typeOf(unpack.getInput()).getNumElements();
  Formula bytes = Formula(graph, unpack.getInput()).reshape(total);
  int64_t perByte = CHAR_BIT / bits;
  if (Expr row = floorDiv(product(after), perByte); row * perByte == product(after))
    return unpacked(bytes.slice(0, 0, product(before) * shape[axis] * row)
                        .reshape(joined({before, shape[axis], row}))
                        .take(indices, axis),
                    bits, result);

  // Rows begin in the middle of a byte, so each code is looked up by itself.
  Formula row = fromFront(indices, shape[axis]).reshape({product(shapeOf(TW_TRY(indices))), 1});
  Formula position = (positions(graph, product(before), 2) * shape[axis] + row) * product(after) +
                     positions(graph, product(after));
  Formula byte = bytes.take(select((row >= 0) & (row < shape[axis]), position / perByte, total), 0);
  int64_t spare = CHAR_BIT - bits;
  Formula above = (spare - (position & (perByte - 1)) * bits).to(dtypeOf(unpack));
  return ((byte << above) >> spare).reshape(result);
}

/// A table's codes, and its scaling in the shapes of the file.
struct Table {
  Formula codes;
  Scaling scaling;
  int64_t axis, block;
};

Expected<Table> tableOf(const Call &call) {
  enum : uint8_t { Data, Indices, TableScales, TableZeros };
  ElementType type = call.inputType(Data);
  if (!type.encoding && type.dtype != DType::U8)
    return invalid("needs u8, integers of 4 bits or small floats as its data, not {}", type.name());
  int64_t axis = TW_TRY(checkAxis(call.integer("quantize_axis", 1), call.rank()));
  // Bytes hold codes along their last axis, and any other type says what it holds.
  int64_t bits = type.encoding ? CHAR_BIT : TW_TRY(bitsOf(call));
  Formula codes = unpackedRows(call.operand(Data), bits);
  ArrayRef<Expr> shape = shapeOf(TW_TRY(codes));
  bool isOneBlock = type.isEncodedFloat() && call.integer("block_size", 1) == 0;
  int64_t block = isOneBlock ? std::max<int64_t>(TW_TRY(demandSize(shape[axis])), 1)
                             : TW_TRY(blockSizeOf(call, 128));

  Shape blocks = Blocking(shape, axis, block).scaleShape();
  Scaling scaling = scalingIn(call, TableScales, TableZeros, type, "the data");
  // The scales of floats may be shared along any other axis.
  ArrayRef<Expr> given = shapeOf(call.input(TableScales));
  if (type.isEncodedFloat() && given.size() == blocks.size())
    for (int64_t other : llvm::seq(call.rank()))
      if (other != axis && given[other] == 1)
        blocks[other] = 1;
  scaling.scale = scaling.scale.then(shaped, blocks, "the scales");
  if (scaling.zero && type.isEncodedFloat())
    return invalid("takes no zero points for {}", type.name());
  blocks.back() = ceilDiv(blocks.back(), CHAR_BIT / bits);
  if (scaling.zero)
    scaling.zero = unpackedRows(scaling.zero->then(shaped, blocks, "the zero points"), bits);
  else if (!type.encoding)
    scaling.zero = middleCode(call, bits);
  return Table{codes, scaling, axis, block};
}

Formula importGatherBlockQuantized(const Call &call) {
  GraphBuilder &graph = call.graph;
  Table table = TW_TRY(tableOf(call));
  int64_t axis = TW_TRY(checkAxis(call.integer("gather_axis"), call.rank()));
  Formula indices = call.operand(1).then(asIndices);
  int64_t indexRank = typeOf(TW_TRY(indices)).getRank();
  Formula codes = takeCodes(graph, table.codes, indices, axis);
  ArrayRef<Expr> scaleShape = shapeOf(TW_TRY(table.scaling.scale));
  const Expr &rows = shapeOf(TW_TRY(table.codes))[axis];

  // The gather of the codes is the one that reports an index that is out of range.
  Formula scaleRows = indices;
  if (axis == table.axis || scaleShape[axis] != rows)
    scaleRows = clamp(fromFront(indices, rows) / table.block, 0, scaleShape[axis] - 1);
  Scaling scaling = table.scaling.map([&](const Formula &parameter) -> Formula {
    if (shapeOf(TW_TRY(parameter)).empty())
      return parameter;
    // A row of packed zero points may end in padding.
    Formula taken = takeCodes(graph, parameter, scaleRows, axis);
    return axis + 1 == call.rank() ? taken : taken.slice(-1, 0, scaleShape.back());
  });
  DType dtype = dtypeOf(TW_TRY(scaling.scale));
  if (axis == table.axis)
    return dequantizedAs(codes, call.encoding(0), scaling, dtype);
  Blocking blocking(shapeOf(TW_TRY(codes)), table.axis + (table.axis > axis ? indexRank - 1 : 0),
                    table.block);
  scaling = scaling.map([&](const Formula &parameter) { return blocking.spread(parameter); });
  return blocking.join(dequantizedAs(blocking.split(codes), call.encoding(0), scaling, dtype));
}

} // namespace

std::vector<Operator> blockQuantizedOperators() {
  auto integer = [](StringRef name) { return AttributeRule{name, Attribute::Int}; };
  AttributeRule depth = required(integer("K"));
  AttributeRule columns = required(integer("N"));
  AttributeRule block = integer("block_size");
  // Any other value names a layout that is private to one of ONNX Runtime's GPU kernels.
  AttributeRule prepacked = integer("weight_prepacked");
  prepacked.refuse = [](const Attribute &attribute) {
    return attribute.integer == 0 ? std::nullopt : std::optional(std::to_string(attribute.integer));
  };
  return {
      only(isF32OrHalf, {"com.microsoft.MatMulNBits",
                         1,
                         {3, 6},
                         importMatMulNBits,
                         {depth, columns, required(block), integer("bits"),
                          integer("accuracy_level"), prepacked}}),
      only(isF32OrHalf, {"com.microsoft.MatMulBnb4",
                         1,
                         3,
                         importMatMulBnb4,
                         {depth, columns, required(block), required(integer("quant_type")),
                          integer("transB"), integer("training_mode")}}),
      withEncodings({"com.microsoft.GatherBlockQuantized",
                     1,
                     {3, 4},
                     importGatherBlockQuantized,
                     {block, integer("bits"), integer("gather_axis"), integer("quantize_axis")}}),
  };
}

} // namespace tw::onnx
