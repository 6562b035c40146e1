// Operators that keep every element and change the shape around them.

#include "ir/builder/Indexing.h"
#include "ir/onnx/Operator.h"

namespace tw::onnx {
namespace {

Expected<Value> importIdentity(const Call &call) { return call.input(0); }

/// Assumes that a size which depends on dimensions never takes one of Reshape's special values.
/// `copied` is what a 0 stands for, if it stands for anything.
bool assumeLiteral(Assumptions &assume, const Expr &size, const std::optional<Expr> &copied) {
  // Where a size of 0 makes the copied dimension 0 too, the two meanings agree.
  bool zeroIsLiteral = copied && (*copied == 0 || exactDiv(*copied, size));
  return assume.atMost(zeroIsLiteral ? 0 : 1, size);
}

Expected<Value> importReshape(const Call &call) {
  Value input = call.input(0);
  Shape target = TW_TRY(call.graph.known().demandElements(call.input(1)));
  auto mismatch = [&] {
    return invalid("cannot reshape {} to {}", typeOf(input).str(), toString(target));
  };
  if (std::ssize(target) > maxRank)
    return call.graph.reshape(input, target);

  Shape shape = target;
  Expr *inferred = nullptr;
  for (auto [axis, size] : llvm::enumerate(shape)) {
    std::optional<Expr> copied;
    if (call.flag("allowzero"))
      copied = 0;
    else if (axis < shapeOf(input).size())
      copied = shapeOf(input)[axis];

    if (size == -1 && !inferred) {
      inferred = &size;
      size = 1;
    } else if (size == 0 && copied) {
      size = *copied;
    } else if (!assumeLiteral(call.graph.assume(), size, copied)) {
      return mismatch();
    }
  }
  if (inferred) {
    Expr total = typeOf(input).getNumElements();
    Expr rest = product(shape);
    *inferred = floorDiv(total, rest);
    if (rest == 0 || !call.graph.assume().equal(total, rest * *inferred))
      return mismatch();
  }
  return call.graph.reshape(input, shape);
}

Expected<Value> importFlatten(const Call &call) {
  int64_t axis = call.integer("axis", 1);
  if (axis != call.rank())
    axis = TW_TRY(checkAxis(axis, call.rank()));
  ArrayRef<Expr> shape = shapeOf(call.input(0));
  return call.graph.reshape(call.input(0),
                            {product(shape.take_front(axis)), product(shape.drop_front(axis))});
}

Expected<Value> importUnsqueeze(const Call &call) {
  SmallVector<int64_t> axes = TW_TRY(call.constantList("axes", 1)).value_or(SmallVector<int64_t>());
  return insertAxes(call.graph, call.input(0), axes);
}

Expected<Value> importSqueeze(const Call &call) {
  SmallVector<int64_t> axes = TW_TRY(call.constantList("axes", 1)).value_or(SmallVector<int64_t>());
  if (!axes.empty())
    return dropAxes(call.graph, call.input(0), axes);
  // The rank of the result depends on which dimensions are 1, so a named one is assumed not to be.
  for (auto [axis, size] : llvm::enumerate(shapeOf(call.input(0)))) {
    if (size == 1)
      axes.push_back(static_cast<int64_t>(axis));
    else if (!size.asConstant() && !call.graph.assume().atMost(2, size))
      return llvm::make_error<UnknownValue>();
  }
  return dropAxes(call.graph, call.input(0), axes);
}

Expected<Value> importTranspose(const Call &call) {
  if (const Attribute *permutation = call.node.find("perm"))
    return call.graph.transpose(call.input(0), permutation->integers);
  return call.graph.transpose(call.input(0),
                              llvm::to_vector(llvm::reverse(llvm::seq(call.rank()))));
}

Expected<Value> importExpand(const Call &call) {
  return call.graph.expand(call.input(0), TW_TRY(call.graph.known().demandElements(call.input(1))));
}

Expected<Value> importConcat(const Call &call) {
  return call.graph.concat(call.inputs, call.integer("axis"));
}

} // namespace

std::vector<Operator> shapeOperators() {
  return {
      {"Identity", firstOpset, 1, importIdentity},
      {"Reshape", firstOpset, 2, importReshape},
      {"Reshape", 14, 2, importReshape, {{"allowzero", Attribute::Int}}},
      {"Flatten", firstOpset, 1, importFlatten, {{"axis", Attribute::Int}}},
      {"Unsqueeze",
       firstOpset,
       1,
       importUnsqueeze,
       {{"axes", Attribute::Ints, /*isRequired=*/true}}},
      {"Unsqueeze", 13, 2, importUnsqueeze},
      {"Squeeze", firstOpset, 1, importSqueeze, {{"axes", Attribute::Ints}}},
      {"Squeeze", 13, {1, 2}, importSqueeze},
      {"Transpose", firstOpset, 1, importTranspose, {{"perm", Attribute::Ints}}},
      {"Expand", 8, 2, importExpand},
      {"Concat",
       firstOpset,
       {1, Count::any},
       importConcat,
       {{"axis", Attribute::Int, /*isRequired=*/true}}},
  };
}

} // namespace tw::onnx
