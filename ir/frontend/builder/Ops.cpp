// Type inference and checks for each op that a `GraphBuilder` adds.

#include "ir/dialect/FunctionBodies.h"
#include "ir/frontend/builder/GraphBuilder.h"

namespace tw {

/// "f32[2] and f32[3]"
static std::string typesOf(ArrayRef<Value> values) {
  return llvm::join(llvm::map_range(values, [](Value value) { return typeOf(value).str(); }),
                    " and ");
}

static Error checkSameDtype(ArrayRef<Value> values) {
  if (llvm::all_equal(llvm::map_range(values, dtypeOf)))
    return Error::success();
  return invalid("needs one element type, not {}", typesOf(values));
}

static Error checkDefined(Fn fn, Value operand) {
  if (isDefinedOn(fn, dtypeOf(operand)))
    return Error::success();
  return invalid("is not defined on {}", nameOf(dtypeOf(operand)));
}

template <typename Op, typename... Args>
Expected<Value> GraphBuilder::create(DType dtype, ArrayRef<Expr> shape, Args &&...args) {
  TensorType type = TW_TRY(checkType(dtype, shape));
  Operation *op = Op::create(builder, location, type, std::forward<Args>(args)...);
  std::optional<KnownValues::Contents> contents = knownValues.fold(op);
  if (!contents)
    return op->getResult(0);
  op->erase();
  return materialize(type, std::move(*contents));
}

//===------------------------------------------------------------------------------------------===//
// Sources
//===------------------------------------------------------------------------------------------===//

Expected<Value> GraphBuilder::constant(const Tensor &tensor) {
  Shape shape(tensor.shape.begin(), tensor.shape.end());
  return materialize(TW_TRY(checkType(tensor.dtype, shape)), tensor);
}

Expected<Value> GraphBuilder::weight(DType dtype, ArrayRef<int64_t> shape, const BlobRef &blob) {
  Shape dims(shape.begin(), shape.end());
  constexpr int64_t maxCopiedElements = 64; // What `createConstant` writes out in the IR.
  if (blob->size() > maxCopiedElements * sizeOf(dtype))
    return create<WeightOp>(dtype, dims, blob);
  Bytes bytes = TW_TRY(blob->read());
  return constant(TW_TRY(Tensor::copyOf(dtype, shape, bytes.get())));
}

Value GraphBuilder::scalar(DType dtype, double value) {
  return createSplat(builder, location, TensorType::get(builder.getContext(), dtype, {}), value);
}

Expected<Value> GraphBuilder::fill(const Tensor &element, ArrayRef<Expr> shape) {
  StringRef bytes(reinterpret_cast<const char *>(element.data.get()), element.numBytes());
  return create<ConstantOp>(element.dtype, shape, bytes);
}

Expected<Value> GraphBuilder::iota(DType dtype, const Expr &value, ArrayRef<Expr> shape) {
  return cast(TW_TRY(create<IotaOp>(DType::I64, shape, value)), dtype);
}

Expected<Value> GraphBuilder::vector(ArrayRef<Expr> elements) {
  TensorType type = TW_TRY(checkType(DType::I64, {std::ssize(elements)}));
  return materialize(type, TW_TRY(KnownValues::contentsOf(type, elements)));
}

//===------------------------------------------------------------------------------------------===//
// Broadcasting
//===------------------------------------------------------------------------------------------===//

/// 1 if `size` is 1, and otherwise 0.
static Expr isOne(const Expr &size) { return min(size, 1) - min(max(size - 1, 0), 1); }

/// Neither size is the constant 1.
std::optional<Expr> GraphBuilder::broadcastSizes(const Expr &lhs, const Expr &rhs) {
  bool left = assumptions.mayStretch(lhs);
  bool right = assumptions.mayStretch(rhs);
  if (lhs == rhs || (!left && !right))
    return assumptions.guessEqual(lhs, rhs) ? assumptions.unify(lhs, rhs) : std::nullopt;
  Expr stretches = max(left ? isOne(lhs) : 0, right ? isOne(rhs) : 0);
  // An input's dimension may turn out to be 1 as well.
  Expr gap = (1 - stretches) * (lhs - rhs);
  bool isExact = (left || lhs.asConstant()) && (right || rhs.asConstant());
  if ((isExact || !assumptions.guessEqual(gap, 0)) &&
      !assumptions.because("shapes that broadcast together").equal(gap, 0))
    return std::nullopt;
  if (left != right)
    return left ? rhs : lhs;
  return named(lhs + (rhs - lhs) * isOne(lhs));
}

std::optional<Shape> GraphBuilder::broadcastShapes(ArrayRef<Expr> lhs, ArrayRef<Expr> rhs) {
  if (lhs.size() < rhs.size())
    std::swap(lhs, rhs);
  Shape result(lhs);
  for (auto [dim, other] : llvm::zip(llvm::reverse(result), llvm::reverse(rhs))) {
    if (other == 1)
      continue;
    std::optional<Expr> common = dim == 1 ? other : broadcastSizes(dim, other);
    if (!common)
      return std::nullopt;
    dim = *common;
  }
  return result;
}

Expected<Value> GraphBuilder::retype(Value input, ArrayRef<Expr> shape) {
  return slice(input, Shape(shape.size(), 0), SmallVector<int64_t>(shape.size(), 1), shape);
}

/// Respells each dimension of `input` that does not stretch as the one in `shape`.
Expected<Value> GraphBuilder::conform(Value input, ArrayRef<Expr> shape) {
  Shape respelled(shapeOf(input));
  for (auto [axis, target] :
       llvm::zip(llvm::reverse(llvm::seq(std::ssize(respelled))), llvm::reverse(shape))) {
    Expr &dim = respelled[axis];
    if (dim != target && assumptions.mayStretch(dim)) {
      Shape stretched(shapeOf(input));
      stretched[axis] = target;
      Value index = TW_TRY(iota(DType::I64, Expr::index(0) * (1 - isOne(dim)),
                                alongAxis(target, std::ssize(stretched) - 1 - axis)));
      auto axes = llvm::to_vector(llvm::seq(std::ssize(stretched)));
      axes[axis] = GatherOp::indexed;
      input = TW_TRY(gather(input, index, axes, stretched));
    }
    if (dim != 1)
      dim = target;
  }
  return retype(input, respelled);
}

/// Gives the shape that `operands` broadcast to, and conforms each of them to it.
Expected<Shape> GraphBuilder::broadcastTogether(llvm::MutableArrayRef<Value> operands) {
  Shape shape;
  for (Value operand : operands) {
    std::optional<Shape> common = broadcastShapes(shape, shapeOf(operand));
    if (!common)
      return invalid("cannot broadcast {} together", typesOf(operands));
    shape = std::move(*common);
  }
  for (Value &operand : operands)
    operand = TW_TRY(conform(operand, shape));
  return shape;
}

Expected<Value> GraphBuilder::broadcastable(Value input, ArrayRef<Expr> shape) {
  bool fits = shapeOf(input).size() <= shape.size();
  for (auto [dim, target] : llvm::zip(llvm::reverse(shapeOf(input)), llvm::reverse(shape)))
    fits = fits && (dim == 1 ||
                    (assumptions.mayStretch(dim)
                         ? assumptions.equal((1 - isOne(dim)) * (dim - target), 0)
                         : assumptions.guessEqual(dim, target) || assumptions.equal(dim, target)));
  if (!fits)
    return invalid("cannot broadcast {} to {}", typeOf(input).str(), toString(shape));
  return conform(input, shape);
}

Expected<Value> GraphBuilder::expand(Value input, ArrayRef<Expr> shape) {
  std::optional<Shape> common = broadcastShapes(shapeOf(input), shape);
  if (!common)
    return invalid("cannot broadcast {} with {}", typeOf(input).str(), toString(shape));
  Value source = TW_TRY(conform(input, *common));
  if (llvm::equal(shapeOf(source), *common))
    return source;
  return create<BroadcastOp>(dtypeOf(input), *common, source);
}

//===------------------------------------------------------------------------------------------===//
// Arithmetic
//===------------------------------------------------------------------------------------------===//

Expected<Value> GraphBuilder::map(Fn fn, ArrayRef<Value> operands) {
  if (operands.size() != arityOf(fn))
    return invalid("needs {} operands, not {}", arityOf(fn), operands.size());
  if (fn == Fn::Select && dtypeOf(operands.front()) != DType::Bool)
    return invalid("needs a bool condition, not {}", typeOf(operands.front()).str());
  TW_TRY(checkSameDtype(fn == Fn::Select ? operands.drop_front() : operands));
  TW_TRY(checkDefined(fn, operands.back()));

  SmallVector<Value> inputs(operands);
  Shape shape = TW_TRY(broadcastTogether(inputs));
  return create<MapOp>(isComparison(fn) ? DType::Bool : dtypeOf(operands.back()), shape, fn,
                       inputs);
}

Expected<Value> GraphBuilder::cast(Value input, DType dtype) {
  if (dtypeOf(input) == dtype)
    return input;
  return create<MapOp>(dtype, shapeOf(input), Fn::Cast, input);
}

Expected<Value> GraphBuilder::bitcast(Value input, DType dtype) {
  TW_TRY(checkDefined(Fn::Bitcast, input));
  if (sizeOf(dtypeOf(input)) != sizeOf(dtype))
    return invalid("cannot read {} as {}", nameOf(dtypeOf(input)), nameOf(dtype));
  return create<MapOp>(dtype, shapeOf(input), Fn::Bitcast, input);
}

Expected<Value> GraphBuilder::apply(mlir::Region &function, ArrayRef<Value> operands) {
  auto parameters = llvm::to_vector_of<Value>(function.getArguments());
  if (!llvm::equal(llvm::map_range(parameters, dtypeOf), llvm::map_range(operands, dtypeOf)))
    return invalid("cannot apply a function of {} to {}", typesOf(parameters), typesOf(operands));
  SmallVector<Value> inputs(operands);
  Shape shape = TW_TRY(broadcastTogether(inputs));
  TensorType type = TW_TRY(checkType(dtypeOf(function.front().back().getOperand(0)), shape));
  auto op = ApplyOp::create(builder, location, type, inputs);
  copyFunction(function, op);
  return op.getResult();
}

Expected<Value> GraphBuilder::reduce(Fn fn, Value input, ArrayRef<int64_t> axes) {
  TW_TRY(checkDefined(fn, input));
  SmallVector<int64_t> sorted = TW_TRY(checkAxes(axes, typeOf(input).getRank()));
  if (sorted.empty())
    return input;
  llvm::sort(sorted);
  Shape shape(shapeOf(input));
  for (int64_t axis : sorted)
    shape[axis] = 1;
  return create<ReduceOp>(dtypeOf(input), shape, fn, input, sorted);
}

Expected<Value> GraphBuilder::matmul(Value lhs, Value rhs) {
  TW_TRY(checkSameDtype({lhs, rhs}));
  TW_TRY(checkDefined(Fn::Mul, lhs));
  auto mismatch = [&] {
    return invalid("cannot multiply {} by {}", typeOf(lhs).str(), typeOf(rhs).str());
  };
  Shape left(shapeOf(lhs));
  Shape right(shapeOf(rhs));
  if (left.empty() || right.empty())
    return mismatch();
  bool hasRows = left.size() > 1;
  bool hasColumns = right.size() > 1;
  if (!hasRows)
    left.insert(left.begin(), 1);
  if (!hasColumns)
    right.push_back(1);

  const Expr &rows = left[left.size() - 2];
  const Expr &columns = right.back();
  std::optional<Expr> depth = assumptions.unify(left.back(), right[right.size() - 2]);
  std::optional<Shape> batch =
      broadcastShapes(ArrayRef(left).drop_back(2), ArrayRef(right).drop_back(2));
  if (!depth || !batch)
    return mismatch();
  auto batched = [&](ArrayRef<Expr> matrix) { return joined({*batch, matrix}); };
  Value leftMatrix = TW_TRY(reshape(lhs, left));
  Value rightMatrix = TW_TRY(reshape(rhs, right));
  leftMatrix = TW_TRY(conform(leftMatrix, batched({rows, *depth})));
  rightMatrix = TW_TRY(conform(rightMatrix, batched({*depth, columns})));
  Value result =
      TW_TRY(create<MatmulOp>(dtypeOf(lhs), batched({rows, columns}), leftMatrix, rightMatrix));

  Shape kept;
  if (hasRows)
    kept.push_back(rows);
  if (hasColumns)
    kept.push_back(columns);
  return reshape(result, batched(kept));
}

//===------------------------------------------------------------------------------------------===//
// Views and data movement
//===------------------------------------------------------------------------------------------===//

Expected<Value> GraphBuilder::reshape(Value input, ArrayRef<Expr> shape) {
  if (shapeOf(input) == shape)
    return input;
  TensorType type = TW_TRY(checkType(dtypeOf(input), shape));
  if (!assumptions.equal(typeOf(input).getNumElements(), type.getNumElements()))
    return invalid("cannot reshape {} to {}", typeOf(input).str(), toString(shape));
  return create<ReshapeOp>(dtypeOf(input), shape, input);
}

Expected<Value> GraphBuilder::transpose(Value input, ArrayRef<int64_t> permutation) {
  auto axes = llvm::seq(typeOf(input).getRank());
  if (!std::is_permutation(axes.begin(), axes.end(), permutation.begin(), permutation.end()))
    return invalid("[{}] is not a permutation of the axes of {}", fmt::join(permutation, ", "),
                   typeOf(input).str());
  if (llvm::is_sorted(permutation))
    return input;
  Shape shape;
  for (int64_t axis : permutation)
    shape.push_back(shapeOf(input)[axis]);
  return create<TransposeOp>(dtypeOf(input), shape, input, permutation);
}

Expected<Value> GraphBuilder::detach(Value input) {
  if (!isFloat(dtypeOf(input)))
    return input;
  return create<DetachOp>(dtypeOf(input), shapeOf(input), input);
}

Expected<Value> GraphBuilder::concat(ArrayRef<Value> inputs, int64_t axis) {
  if (inputs.empty())
    return invalid("needs a tensor to join");
  TW_TRY(checkSameDtype(inputs));
  axis = TW_TRY(checkAxis(axis, typeOf(inputs.front()).getRank()));
  if (inputs.size() == 1)
    return inputs.front();

  Shape shape(shapeOf(inputs.front()));
  for (Value input : inputs.drop_front()) {
    bool fits = shapeOf(input).size() == shape.size();
    for (int64_t at = 0; fits && at < std::ssize(shape); ++at) {
      const Expr &dim = shapeOf(input)[at];
      std::optional<Expr> joined = at == axis ? shape[at] + dim : assumptions.unify(shape[at], dim);
      fits = joined.has_value();
      shape[at] = joined.value_or(0);
    }
    if (!fits)
      return invalid("cannot join {} along axis {}", typesOf({inputs.front(), input}), axis);
    TW_TRY(checkType(dtypeOf(input), shape));
  }
  SmallVector<Value> parts;
  for (Value input : inputs) {
    Shape part = shape;
    part[axis] = shapeOf(input)[axis];
    parts.push_back(TW_TRY(retype(input, part)));
  }
  return create<ConcatOp>(dtypeOf(inputs.front()), shape, parts, axis);
}

Expected<Value> GraphBuilder::pad(Value input, Value fill, ArrayRef<Expr> before,
                                  ArrayRef<Expr> after) {
  TW_TRY(checkSameDtype({input, fill}));
  size_t rank = shapeOf(input).size();
  if (before.size() != rank || after.size() != rank)
    return invalid("needs two amounts for each axis of {}", typeOf(input).str());
  Shape added;
  Shape grown;
  Shape dropped;
  Shape shape;
  for (auto [size, low, high] : llvm::zip_equal(shapeOf(input), before, after)) {
    if (saturate(low) != low || saturate(high) != high)
      return invalid("cannot pad an axis by {} and {}", low.str(), high.str());
    added.push_back(max(low, 0));
    grown.push_back(added.back() + size + max(high, 0));
    dropped.push_back(added.back() - low);
    shape.push_back(low + size + high);
  }
  if (!llvm::equal(grown, shapeOf(input)))
    input = TW_TRY(create<PadOp>(dtypeOf(input), grown, input, TW_TRY(reshape(fill, {})), added));
  return slice(input, dropped, SmallVector<int64_t>(rank, 1), shape);
}

Expected<Value> GraphBuilder::window(Value input, ArrayRef<int64_t> axes, ArrayRef<int64_t> strides,
                                     ArrayRef<int64_t> dilations, ArrayRef<Expr> shape) {
  return create<WindowOp>(dtypeOf(input), shape, input, axes, strides, dilations);
}

Expected<Value> GraphBuilder::conv(Value input, Value weights, ArrayRef<int64_t> strides,
                                   ArrayRef<int64_t> dilations, int64_t groups,
                                   ArrayRef<Expr> shape) {
  TW_TRY(checkSameDtype({input, weights}));
  TW_TRY(checkDefined(Fn::Mul, input));
  return create<ConvOp>(dtypeOf(input), shape, input, weights, strides, dilations, groups);
}

Expected<Value> GraphBuilder::slice(Value input, ArrayRef<Expr> starts, ArrayRef<int64_t> steps,
                                    ArrayRef<Expr> shape) {
  if (shapeOf(input) == shape && llvm::count(starts, Expr(0)) == std::ssize(shape) &&
      llvm::count(steps, 1) == std::ssize(shape))
    return input;
  return create<SliceOp>(dtypeOf(input), shape, input, starts, steps);
}

Expected<Value> GraphBuilder::gather(Value data, ArrayRef<Value> indices, ArrayRef<int64_t> axes,
                                     ArrayRef<Expr> shape) {
  return create<GatherOp>(dtypeOf(data), shape, data, indices, axes);
}

//===------------------------------------------------------------------------------------------===//
// Work that has an order
//===------------------------------------------------------------------------------------------===//

Expected<Value> GraphBuilder::scatter(std::optional<Fn> fn, Value data, Value updates,
                                      ArrayRef<Value> indices, ArrayRef<int64_t> axes) {
  TW_TRY(checkSameDtype({data, updates}));
  if (fn)
    TW_TRY(checkDefined(*fn, data));
  SmallVector<Value> operands;
  for (Value index : indices)
    operands.push_back(TW_TRY(broadcastable(index, shapeOf(updates))));
  return create<ScatterOp>(dtypeOf(data), shapeOf(data),
                           fn ? FnAttr::get(builder.getContext(), *fn) : nullptr, data, updates,
                           operands, axes, nullptr);
}

Expected<Value> GraphBuilder::overwrite(Value data, Value rows, Value starts, int64_t axis) {
  TW_TRY(checkSameDtype({data, rows}));
  Shape shape(shapeOf(rows));
  shape[axis] = 1;
  auto axes = llvm::to_vector(llvm::seq(std::ssize(shape)));
  axes[axis] = GatherOp::indexed;
  return create<ScatterOp>(dtypeOf(data), shapeOf(data), nullptr, data, rows,
                           TW_TRY(broadcastable(starts, shape)), axes,
                           builder.getI64IntegerAttr(axis));
}

Expected<Value> GraphBuilder::scan(Value input, Fn fn, int64_t axis, bool isExclusive) {
  TW_TRY(checkDefined(fn, input));
  axis = TW_TRY(checkAxis(axis, typeOf(input).getRank()));
  return create<ScanOp>(dtypeOf(input), shapeOf(input), fn, input, axis, isExclusive);
}

Expected<Value> GraphBuilder::sort(Value input, int64_t axis, const Expr &count,
                                   bool isDescending) {
  axis = TW_TRY(checkAxis(axis, typeOf(input).getRank()));
  Shape shape(shapeOf(input));
  if (!assumptions.atMost(0, count) || !assumptions.atMost(saturate(count), shape[axis]))
    return invalid("cannot take {} elements from axis {} of {}", count.str(), axis,
                   typeOf(input).str());
  shape[axis] = count;
  return create<SortOp>(DType::I64, shape, input, axis, isDescending);
}

Expected<Value> GraphBuilder::fourier(Value input, const Expr &places, bool isInverse,
                                      bool isFromReal, bool isToReal) {
  return create<FourierOp>(dtypeOf(input), joined({shapeOf(input).drop_back(), places}), input,
                           isInverse, isFromReal, isToReal);
}

} // namespace tw
