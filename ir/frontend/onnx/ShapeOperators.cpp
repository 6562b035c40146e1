// Operators that keep every element, and move or repeat it.

#include "ir/frontend/builder/Checks.h"
#include "ir/frontend/builder/Indexing.h"
#include "ir/frontend/onnx/Operator.h"

namespace tw::onnx {
namespace {

Expected<Value> importIdentity(const Call &call) { return call.input(0); }

/// 1 if `value` is positive, and otherwise 0.
Expr isPositive(const Expr &value) { return min(max(value, 0), 1); }

/// `size` as one of Reshape's sizes, which is not the constant -1. `copied` is what a 0 stands for,
/// if it stands for anything. `decidesEmptiness` if the input is empty whenever `size` is 0, and no
/// size is inferred.
std::optional<Expr> literalSize(GraphBuilder &graph, const Expr &size,
                                const std::optional<Expr> &copied, bool decidesEmptiness) {
  if (size == 0 && copied)
    return copied;
  // Where a size of 0 makes the copied dimension 0 too, the two meanings agree.
  bool zeroIsLiteral = copied && (*copied == 0 || exactDiv(*copied, size));
  if (!graph.assume().data.areIn(size))
    return graph.assume().atMost(zeroIsLiteral ? 0 : 1, size) ? std::optional(size) : std::nullopt;
  // In the last case, the copied dimension could only make the reshape fail.
  if (!copied || zeroIsLiteral || decidesEmptiness)
    return size;
  return size + *copied * (1 - isPositive(size) - isPositive(-size));
}

/// Replaces a -1 that data may put anywhere in `shape`.
Error inferFromData(GraphBuilder &graph, Value input, Shape &shape) {
  Shape inferred;
  for (Expr &size : shape) {
    inferred.push_back(graph.assume().data.areIn(size) ? graph.named(isPositive(-size)) : 0);
    size = TW_TRY(graph.asSize(size + 2 * inferred.back()));
  }
  if (!graph.assume()
           .because("a shape with at most one -1")
           .atMost(llvm::sum_of(inferred, Expr(0)), 1))
    return invalid("can infer only one size");
  Expr rest = graph.rename(floorDiv(typeOf(input).getNumElements(), product(shape)));
  for (auto [axis, size, isInferred] : llvm::enumerate(shape, inferred))
    if (isInferred != 0)
      size = graph.rename(size + isInferred * (rest - 1), fmt::format("[{}]", axis));
  return Error::success();
}

Expected<Value> importReshape(const Call &call) {
  GraphBuilder &graph = call.graph;
  Value input = call.input(0);
  Shape target = TW_TRY(graph.measure(call.input(1)));
  auto mismatch = [&] {
    return invalid("cannot reshape {} to {}", typeOf(input).str(), toString(target));
  };
  if (std::ssize(target) > maxRank)
    return graph.reshape(input, target);

  Shape shape = target;
  Expr *inferred = llvm::find(shape, Expr(-1));
  bool mayHideOne = false;
  for (auto [axis, size] : llvm::enumerate(shape)) {
    std::optional<Expr> copied;
    if (call.flag("allowzero"))
      copied = 0;
    else if (axis < shapeOf(input).size())
      copied = shapeOf(input)[axis];
    bool decidesEmptiness = inferred == shape.end() && size != 0 &&
                            exactDiv(typeOf(input).getNumElements(), size).has_value();
    std::optional<Expr> literal =
        &size == inferred ? Expr(1) : literalSize(graph, size, copied, decidesEmptiness);
    if (!literal)
      return mismatch();
    mayHideOne |= graph.assume().data.areIn(size, DataSizes::NegativePart);
    size = *literal;
  }
  if (mayHideOne && inferred == shape.end())
    TW_TRY(inferFromData(graph, input, shape));
  for (Expr &size : shape)
    size = graph.named(TW_TRY(graph.asSize(size)));
  if (inferred != shape.end()) {
    std::optional<Expr> size = remainingSize(graph, input, product(shape));
    if (!size)
      return mismatch();
    *inferred = *size;
  }
  return graph.reshape(input, shape);
}

Expected<Value> importFlatten(const Call &call) {
  int64_t axis = call.integer("axis", 1);
  if (axis != call.rank())
    axis = TW_TRY(checkAxis(axis, call.rank()));
  ArrayRef<Expr> shape = call.shape();
  return call.graph.reshape(call.input(0),
                            {product(shape.take_front(axis)), product(shape.drop_front(axis))});
}

Expected<Value> importUnsqueeze(const Call &call) {
  return insertAxes(call.graph, call.input(0), TW_TRY(call.constantList("axes", 1)));
}

bool assumeNotOne(Assumptions &assume, const Expr &size) {
  if (!assume.data.areIn(size))
    return assume.atMost(2, size);
  return assume.guessAtMost(2 * min(size, 1), size);
}

Expected<Value> importSqueeze(const Call &call) {
  SmallVector<int64_t> axes = TW_TRY(call.constantList("axes", 1));
  if (!axes.empty())
    return dropAxes(call.graph, call.input(0), axes);
  // The rank of the result depends on which dimensions are 1, so a named one is assumed not to be.
  for (auto [axis, size] : llvm::enumerate(call.shape())) {
    if (size == 1)
      axes.push_back(static_cast<int64_t>(axis));
    else if (!size.asConstant() && !assumeNotOne(call.graph.assume(), size))
      return llvm::make_error<UnknownValue>(size);
  }
  return dropAxes(call.graph, call.input(0), axes);
}

Expected<Value> importTranspose(const Call &call) {
  auto reversed = llvm::to_vector(llvm::reverse(llvm::seq(call.rank())));
  return call.graph.transpose(call.input(0), call.integers("perm", reversed));
}

Expected<Value> importExpand(const Call &call) {
  Assumptions &assume = call.graph.assume();
  Shape shape = TW_TRY(call.graph.measure(call.input(1)));
  // A number from a tensor is often a 1 that leaves its axis alone.
  Formula input = call.operand(0);
  for (auto [size, own] : llvm::zip(llvm::reverse(shape), llvm::reverse(call.shape()))) {
    if (own == 1 || assume.mayStretch(own) || !assume.data.areIn(size, DataSizes::NegativePart))
      continue;
    Expr gap = min(max(size - 1, 1 - size), max(size - own, own - size));
    Expr isOne = own.asConstant() ? Expr(0) : isPositive(own) - isPositive(own - 1);
    if (!assume.because("a shape that its input broadcasts to").equal(gap * (1 - isOne), 0))
      return invalid("cannot broadcast {} with {}", typeOf(call.input(0)).str(), toString(shape));
    if (isOne != 0) {
      Expr rows = call.graph.rename(own + isOne * (TW_TRY(call.graph.asSize(size)) - 1));
      input = input.take(positions(call.graph, rows) * (1 - isOne), &own - call.shape().begin());
    }
    size = 1;
  }
  for (Expr &size : shape)
    size = TW_TRY(call.graph.asSize(size));
  return input.expand(shape);
}

Expected<Value> importConcat(const Call &call) {
  return call.graph.concat(call.inputs, call.integer("axis"));
}

Formula importTile(const Call &call) {
  Shape repeats = TW_TRY(call.graph.measureSizes(call.input(1)));
  Shape shape(call.shape());
  if (repeats.size() != shape.size())
    return invalid("cannot repeat {} by {}", typeOf(call.input(0)).str(), toString(repeats));
  Formula result = call.operand(0);
  for (auto [axis, count] : llvm::enumerate(repeats)) {
    if (count == 1)
      continue;
    Shape copies = shape;
    copies.insert(copies.begin() + axis, count);
    shape[axis] *= count;
    result = result.insertAxes(static_cast<int64_t>(axis)).expand(copies).reshape(shape);
  }
  return result;
}

Expected<int64_t> blockSizeOf(const Call &call) {
  int64_t size = call.integer("blocksize");
  if (call.rank() != 4 || size < 1 || size > std::numeric_limits<int32_t>::max() / 2)
    return invalid("cannot move blocks of size {} in {}", size, typeOf(call.input(0)).str());
  return size;
}

Formula importDepthToSpace(const Call &call) {
  int64_t size = TW_TRY(blockSizeOf(call));
  ArrayRef<Expr> shape = call.shape();
  Expr channels = floorDiv(shape[1], size * size);
  if (!call.graph.assume().equal(shape[1], channels * size * size))
    return invalid("{} channels do not fill blocks of size {}", shape[1].str(), size);
  Formula x = call.operand(0);
  x = call.text("mode") == "CRD" ? x.reshape({shape[0], channels, size, size, shape[2], shape[3]})
                                       .transpose({0, 1, 4, 2, 5, 3})
                                 : x.reshape({shape[0], size, size, channels, shape[2], shape[3]})
                                       .transpose({0, 3, 4, 1, 5, 2});
  return x.reshape({shape[0], channels, shape[2] * size, shape[3] * size});
}

Formula importSpaceToDepth(const Call &call) {
  int64_t size = TW_TRY(blockSizeOf(call));
  ArrayRef<Expr> shape = call.shape();
  Expr rows = floorDiv(shape[2], size);
  Expr columns = floorDiv(shape[3], size);
  Assumptions &assume = call.graph.assume();
  if (!assume.equal(shape[2], rows * size) || !assume.equal(shape[3], columns * size))
    return invalid("blocks of size {} do not cover {}", size, typeOf(call.input(0)).str());
  Formula x = call.operand(0).reshape({shape[0], shape[1], rows, size, columns, size});
  x = call.text("mode") == "CRD" ? x.transpose({0, 1, 3, 5, 2, 4})
                                 : x.transpose({0, 3, 5, 1, 2, 4});
  return x.reshape({shape[0], shape[1] * size * size, rows, columns});
}

} // namespace

std::vector<Operator> shapeOperators() {
  AttributeRule blockSize = required({"blocksize", Attribute::Int});
  AttributeRule mode = choice("mode", {"DCR", "CRD"});
  std::vector<Operator> rows{
      withContainers({"Identity", firstOpset, 1, importIdentity}),
      {"Reshape", firstOpset, 2, importReshape, {since(14, {"allowzero", Attribute::Int})}},
      {"Flatten", firstOpset, 1, importFlatten, {{"axis", Attribute::Int}}},
      {"Unsqueeze", firstOpset, 1, importUnsqueeze, {required({"axes", Attribute::Ints})}},
      {"Unsqueeze", 13, 2, importUnsqueeze},
      {"Squeeze", firstOpset, 1, importSqueeze, {{"axes", Attribute::Ints}}},
      {"Squeeze", 13, {1, 2}, importSqueeze},
      {"Transpose", firstOpset, 1, importTranspose, {{"perm", Attribute::Ints}}},
      {"Expand", 8, 2, importExpand},
      {"Tile", firstOpset, 2, importTile},
      {"DepthToSpace", firstOpset, 1, importDepthToSpace, {blockSize, since(11, mode)}},
      {"SpaceToDepth", firstOpset, 1, importSpaceToDepth, {blockSize, since(28, mode)}},
      {"Concat", firstOpset, {1, Count::any}, importConcat, {required({"axis", Attribute::Int})}},
  };
  llvm::transform(rows, rows.begin(), movingElements);
  return rows;
}

} // namespace tw::onnx
