// The graph's tensor ops, each as a rule for the element at one position of its result.

#include "ir/interpreter/Faults.h"
#include "ir/interpreter/Interpreter.h"
#include "ir/interpreter/OrderedOps.h"
#include "ir/interpreter/Position.h"
#include "ir/interpreter/RunFunction.h"
#include "ir/interpreter/Scalar.h"
#include "ir/support/CancellationPoint.h"
#include "ir/support/Try.h"

#include "llvm/ADT/TypeSwitch.h"

#include <numeric>

namespace tw::interpreter {

static bool isCancelled() { return llvm::errorToBool(checkNotCancelled()); }

static Scalar elementAt(const Tensor &tensor, ArrayRef<int64_t> position) {
  return readScalar(tensor, offsetOf(position, tensor.shape));
}

/// Visits the positions of `shape` in row-major order, for as long as `visit` returns true and the
/// compilation is not cancelled.
static void forEachPosition(ArrayRef<int64_t> shape,
                            llvm::function_ref<bool(const Position &)> visit) {
  Position position(shape.size());
  sweep(position, llvm::to_vector(llvm::seq<int64_t>(std::ssize(shape))), shape,
        [&, visits = 0U]() mutable {
          constexpr unsigned visitsPerPoll = 64;
          return visit(position) && (++visits % visitsPerPoll != 0 || !isCancelled());
        });
}

/// The size of the last axis. A scalar is a row of one.
static int64_t rowLength(const Tensor &tensor) {
  return tensor.shape.empty() ? 1 : tensor.shape.back();
}

/// Visits the first position of each row. Constant folding runs maps and transposes over whole
/// weights, so those find their operands once a row.
static void forEachRow(const Tensor &tensor, llvm::function_ref<bool(const Position &)> visit) {
  Position starts(tensor.shape);
  if (!starts.empty())
    starts.back() = std::min<int64_t>(starts.back(), 1);
  forEachPosition(starts, visit);
}

/// `result = lhs * rhs` for row-major matrices, a row of sums at a time.
template <typename Left, typename Right, typename T>
static void multiplyMatrices(const Left *lhs, const Right *rhs, T *result, int64_t rows,
                             int64_t columns, int64_t depth, int64_t rhsStride) {
  using Wide = std::conditional_t<FloatElement<T>, double, uint64_t>;
  std::vector<Wide> sums;
  for (int64_t row = 0; row < rows && !isCancelled(); ++row) {
    sums.assign(columns, 0);
    for (int64_t k = 0; k < depth; ++k) {
      // NOLINTNEXTLINE(bugprone-signed-char-misuse): an i8 is a number, and extends its sign.
      auto factor = static_cast<Wide>(lhs[row * depth + k]);
      for (int64_t column = 0; column < columns; ++column)
        sums[column] += factor * static_cast<Wide>(rhs[k * rhsStride + column]);
    }
    for (int64_t column = 0; column < columns; ++column)
      result[row * columns + column] = static_cast<T>(sums[column]);
  }
}

/// Calls `visit` with an element of each of a product's two operands, and one of its result.
template <typename Visit>
static void withProductTypes(DType lhs, DType rhs, DType result, Visit visit) {
  auto withByteType = [](DType dtype, auto next) {
    dtype == DType::I8 ? next(int8_t{}) : next(uint8_t{});
  };
  if (lhs == result)
    return withCppType(result, [&](auto element) { visit(element, element, element); });
  withByteType(lhs, [&](auto left) {
    withByteType(rhs, [&](auto right) { visit(left, right, int32_t{}); });
  });
}

namespace {

/// Fills `result`, which already has its type and shape.
struct TensorOpRunner {
  Error run(ConstantOp op) const;
  Error run(WeightOp op) const;
  Error run(IotaOp op) const;
  Error run(MapOp op) const;
  Error run(ApplyOp op) const;
  Error run(ReduceOp op) const;
  Error run(MatmulOp op) const;
  Error run(ReshapeOp op) const;
  Error run(TransposeOp op) const;
  Error run(BroadcastOp op) const;
  Error run(DetachOp) const { return fillInOrder(operands.front().data.get()); }
  Error run(SliceOp op) const;
  Error run(ConcatOp op) const;
  Error run(GatherOp op) const;
  Error run(UnpackOp op) const;
  Error run(PadOp op) const;
  Error run(WindowOp op) const;
  Error run(ConvOp op) const;
  Error run(ScatterOp op) const { return scatter(op, operands, result); }
  Error run(ScanOp op) const { return scan(op, operands.front(), result); }
  Error run(SortOp op) const { return sort(op, operands.front(), result); }

  Error fill(llvm::function_ref<Expected<Scalar>(const Position &)> element) const;
  Error fillInOrder(const void *elements) const;

  ArrayRef<Tensor> operands;
  const DimValues &dims;
  const Tensor &result;
};

} // namespace

Error TensorOpRunner::fill(llvm::function_ref<Expected<Scalar>(const Position &)> element) const {
  std::optional<Error> fault;
  int64_t offset = 0;
  forEachPosition(result.shape, [&](const Position &position) {
    if (Expected<Scalar> value = element(position))
      writeScalar(result, offset++, *value);
    else
      fault = value.takeError();
    return !fault;
  });
  return fault ? std::move(*fault) : Error::success();
}

Error TensorOpRunner::fillInOrder(const void *elements) const {
  const auto *bytes = static_cast<const std::byte *>(elements);
  // Any byte but zero is true.
  if (result.dtype == DType::Bool)
    std::transform(bytes, bytes + result.numElements(), result.elements<bool>().begin(),
                   [](std::byte byte) { return byte != std::byte(); });
  else
    std::copy_n(bytes, result.numBytes(), result.data.get());
  return Error::success();
}

Error TensorOpRunner::run(ConstantOp op) const {
  if (!op.isSplat())
    return fillInOrder(op.getBytes().data());
  Scalar value = readScalar(result.dtype, op.getBytes().data(), 0);
  return fill([&](const Position &) { return value; });
}

Error TensorOpRunner::run(WeightOp op) const {
  return fillInOrder(TW_TRY(op.getBlob()->read()).get());
}

Error TensorOpRunner::run(IotaOp op) const {
  Expr value = op.getValue();
  return fill(
      [&](const Position &position) { return Scalar{.integer = valueOf(value, dims, position)}; });
}

/// Constant folding changes the sign of whole weights of bytes. Such a map has only 256 results,
/// which are computed once. It returns false for any other map.
static bool mapBytes(MapOp op, ArrayRef<Tensor> operands, const Tensor &result) {
  const Tensor &bytes = operands.front();
  if (!isByte(bytes.dtype) || !isByte(result.dtype) || bytes.shape != result.shape ||
      llvm::any_of(operands.drop_front(),
                   [](const Tensor &other) { return other.numElements() != 1; }))
    return false;
  std::array<uint8_t, UINT8_MAX + 1> table{};
  std::iota(table.begin(), table.end(), 0);
  SmallVector<Scalar, 3> arguments(1);
  for (const Tensor &other : operands.drop_front())
    arguments.push_back(readScalar(other, 0));
  for (uint8_t &entry : table) {
    arguments.front() = readScalar(bytes.dtype, &entry, 0);
    std::optional<Scalar> value = apply(op.getFn(), arguments, operands.back().dtype, result.dtype);
    if (!value)
      return false;
    entry = static_cast<uint8_t>(value->integer);
  }
  llvm::transform(bytes.elements<uint8_t>(), result.elements<uint8_t>().begin(),
                  [&](uint8_t byte) { return table[byte]; });
  return true;
}

Error TensorOpRunner::run(MapOp op) const {
  if (mapBytes(op, operands, result))
    return Error::success();
  Fn fn = op.getFn();
  SmallVector<Scalar, 3> arguments(operands.size());
  SmallVector<int64_t, 3> starts(operands.size());
  int64_t length = rowLength(result);
  int64_t offset = 0;
  forEachRow(result, [&](const Position &position) {
    for (auto [start, operand] : llvm::zip_equal(starts, operands))
      start = offsetOf(position, operand.shape);
    for (int64_t column = 0; column < length; ++column) {
      for (size_t number = 0; number < operands.size(); ++number) {
        const Tensor &operand = operands[number];
        arguments[number] =
            readScalar(operand, starts[number] + (rowLength(operand) == 1 ? 0 : column));
      }
      std::optional<Scalar> value = apply(fn, arguments, operands.back().dtype, result.dtype);
      if (!value)
        return false;
      writeScalar(result, offset++, *value);
    }
    return true;
  });
  return offset == result.numElements() ? Error::success() : divisionByZero(describe(op), op);
}

Error TensorOpRunner::run(ApplyOp op) const {
  FunctionRunner function;
  return fill([&](const Position &position) -> Expected<Scalar> {
    auto arguments = llvm::map_to_vector(
        operands, [&](const Tensor &operand) { return elementAt(operand, position); });
    if (std::optional<Scalar> value = function.call(op, arguments))
      return *value;
    return divisionByZero(describe(op), function.culprit());
  });
}

Error TensorOpRunner::run(ReduceOp op) const {
  const Tensor &input = operands.front();
  return fill([&](Position position) {
    Accumulator total(op.getFn(), input.dtype);
    sweep(position, op.getAxes(), input.shape, [&] {
      total.add(elementAt(input, position));
      return true;
    });
    return total.result();
  });
}

Error TensorOpRunner::run(UnpackOp op) const {
  for (int64_t offset = 0, count = result.numElements(); offset < count; ++offset)
    writeScalar(result, offset,
                readField(operands.front(), static_cast<int64_t>(op.getBits()), offset));
  return Error::success();
}

Error TensorOpRunner::run(MatmulOp) const {
  if (result.numElements() == 0)
    return Error::success();
  const Tensor &lhs = operands.front();
  const Tensor &rhs = operands.back();
  int64_t rows = lhs.shape.end()[-2];
  int64_t depth = lhs.shape.back();
  int64_t columns = rhs.shape.back();
  forEachPosition(ArrayRef(result.shape).drop_back(2), [&](const Position &batch) {
    auto matrixOf = [&]<typename T>(const Tensor &tensor, T) {
      ArrayRef<int64_t> shape = tensor.shape;
      return tensor.elements<T>().data() +
             offsetOf(batch, shape.drop_back(2)) * shape.end()[-2] * shape.back();
    };
    withProductTypes(lhs.dtype, rhs.dtype, result.dtype, [&](auto left, auto right, auto sum) {
      multiplyMatrices(matrixOf(lhs, left), matrixOf(rhs, right), matrixOf(result, sum), rows,
                       columns, depth, columns);
    });
    return true;
  });
  return Error::success();
}

Error TensorOpRunner::run(ReshapeOp op) const {
  const Tensor &input = operands.front();
  if (input.numElements() != result.numElements())
    return makeError(ErrorKind::Input, "{}: cannot reshape [{}] to [{}]", describe(op),
                     fmt::join(input.shape, ", "), fmt::join(result.shape, ", "));
  return fillInOrder(input.data.get());
}

Error TensorOpRunner::run(TransposeOp op) const {
  ArrayRef<int64_t> permutation = op.getPermutation();
  const Tensor &input = operands.front();
  int64_t stride = 1;
  if (!permutation.empty())
    for (int64_t size : ArrayRef(input.shape).drop_front(permutation.back() + 1))
      stride *= size;
  Position source(permutation.size());
  int64_t length = rowLength(result);
  withCppType(result.dtype, [&]<typename T>(T) {
    T *next = result.elements<T>().data();
    forEachRow(result, [&](const Position &position) {
      for (size_t axis = 0; axis < position.size(); ++axis)
        source[permutation[axis]] = position[axis];
      const T *first = input.elements<T>().data() + offsetOf(source, input.shape);
      for (int64_t column = 0; column < length; ++column)
        *next++ = first[column * stride];
      return true;
    });
  });
  return Error::success();
}

Error TensorOpRunner::run(BroadcastOp) const {
  return fill([&](const Position &position) { return elementAt(operands.front(), position); });
}

Error TensorOpRunner::run(SliceOp op) const {
  const Tensor &input = operands.front();
  Position starts = valuesOf(op.getStarts(), dims);
  ArrayRef<int64_t> steps = op.getSteps();
  Position source(starts.size());
  return fill([&](const Position &position) -> Expected<Scalar> {
    for (size_t axis = 0; axis < position.size(); ++axis) {
      // The step before this one was in range, so a sum that wraps lands out of range.
      source[axis] =
          static_cast<int64_t>(starts[axis] + static_cast<uint64_t>(position[axis]) * steps[axis]);
      if (source[axis] < 0 || source[axis] >= input.shape[axis])
        return makeError(ErrorKind::Input, "{}: the slice reads position {} of an axis of size {}",
                         describe(op), source[axis], input.shape[axis]);
    }
    return elementAt(input, source);
  });
}

Error TensorOpRunner::run(ConcatOp op) const {
  uint64_t axis = op.getAxis();
  return fill([&](Position position) {
    const Tensor *part = operands.begin();
    for (; position[axis] >= part->shape[axis]; ++part)
      position[axis] -= part->shape[axis];
    return elementAt(*part, position);
  });
}

Error TensorOpRunner::run(GatherOp op) const {
  const Tensor &data = operands.front();
  ArrayRef<int64_t> axes = op.getAxes();
  return fill([&](const Position &position) -> Expected<Scalar> {
    Position source;
    const Tensor *indices = &operands[1];
    for (auto [axis, size] : llvm::zip_equal(axes, data.shape)) {
      int64_t index =
          axis == GatherOp::indexed ? elementAt(*indices++, position).integer : position[axis];
      std::optional<int64_t> coordinate = coordinateOf(index, size);
      if (!coordinate)
        return indexOutOfRange(describe(op), index, size);
      source.push_back(*coordinate);
    }
    return elementAt(data, source);
  });
}

Error TensorOpRunner::run(PadOp op) const {
  const Tensor &input = operands.front();
  Position before = valuesOf(op.getBefore(), dims);
  for (auto [start, size, limit] : llvm::zip_equal(before, input.shape, result.shape))
    if (start < 0 || start > limit - size)
      return makeError(ErrorKind::Input, "{}: cannot fit {} elements from position {} into {}",
                       describe(op), size, start, limit);
  return fill([&](Position position) {
    for (auto [coordinate, start, size] : llvm::zip_equal(position, before, input.shape)) {
      coordinate -= start;
      if (coordinate < 0 || coordinate >= size)
        return readScalar(operands.back(), 0);
    }
    return elementAt(input, position);
  });
}

static Error checkWindows(Operation *op, int64_t size, int64_t windows, int64_t taps,
                          int64_t stride, int64_t dilation) {
  int64_t last = (windows - 1) * stride + (taps - 1) * dilation;
  if (windows == 0 || taps == 0 || last < size)
    return Error::success();
  return makeError(ErrorKind::Input, "{}: a window reads position {} of an axis of size {}",
                   describe(op), last, size);
}

Error TensorOpRunner::run(WindowOp op) const {
  const Tensor &input = operands.front();
  size_t rank = input.shape.size();
  auto slides = llvm::enumerate(op.getAxes(), op.getStrides(), op.getDilations());
  for (auto [number, axis, stride, dilation] : slides)
    TW_TRY(checkWindows(op, input.shape[axis], result.shape[axis], result.shape[rank + number],
                        stride, dilation));
  return fill([&](Position position) {
    for (auto [number, axis, stride, dilation] : slides)
      position[axis] = position[axis] * stride + position[rank + number] * dilation;
    return elementAt(input, ArrayRef(position).take_front(rank));
  });
}

Error TensorOpRunner::run(ConvOp op) const {
  const Tensor &input = operands.front();
  const Tensor &weights = operands.back();
  auto slides = llvm::enumerate(op.getStrides(), op.getDilations());
  for (auto [axis, stride, dilation] : slides)
    TW_TRY(checkWindows(op, input.shape[axis + 1], result.shape[axis + 1], weights.shape[axis],
                        stride, dilation));
  if (result.numElements() == 0)
    return Error::success();
  // Where each term of a sum lies in the input, from the start of its window and its group.
  std::vector<int64_t> terms;
  Position source(input.shape.size());
  forEachPosition(ArrayRef(weights.shape).drop_back(), [&](const Position &term) {
    for (auto [axis, stride, dilation] : slides)
      source[axis + 1] = term[axis] * dilation;
    source.back() = term.back();
    terms.push_back(offsetOf(source, input.shape));
    return true;
  });
  int64_t results = weights.shape.back();
  int64_t columns = results / static_cast<int64_t>(op.getGroups());
  withProductTypes(
      input.dtype, weights.dtype, result.dtype, [&]<typename L, typename R, typename T>(L, R, T) {
        SmallVector<L> window(terms.size());
        forEachRow(result, [&](const Position &pixel) {
          source = pixel;
          for (auto [axis, stride, dilation] : slides)
            source[axis + 1] *= stride;
          for (int64_t first = 0; first < results; first += columns) {
            source.back() = first / columns * weights.shape.end()[-2];
            int64_t start = offsetOf(source, input.shape);
            for (auto [element, term] : llvm::zip_equal(window, terms))
              element = input.elements<L>()[start + term];
            multiplyMatrices(window.data(), weights.elements<R>().data() + first,
                             result.elements<T>().data() + offsetOf(pixel, result.shape) + first, 1,
                             columns, std::ssize(terms), results);
          }
          return true;
        });
      });
  return Error::success();
}

} // namespace tw::interpreter

namespace tw {

Expected<Tensor> evaluate(Operation *op, ArrayRef<Tensor> operands, const DimValues &dims) {
  using namespace interpreter;
  Value value = op->getResult(0);
  Position shape = valuesOf(shapeOf(value), dims);
  if (llvm::any_of(shape, [](int64_t size) { return size < 0; }))
    return makeError(ErrorKind::Input, "{}: the result would have the shape [{}]", describe(op),
                     fmt::join(shape, ", "));
  Tensor result = TW_TRY(Tensor::zeros(dtypeOf(value), shape));
  TensorOpRunner runner{operands, dims, result};
  Error error = llvm::TypeSwitch<Operation *, Error>(op)
                    .Case<ConstantOp, WeightOp, IotaOp, MapOp, ApplyOp, ReduceOp, MatmulOp,
                          ReshapeOp, TransposeOp, BroadcastOp, DetachOp, SliceOp, ConcatOp,
                          GatherOp, UnpackOp, PadOp, WindowOp, ConvOp, ScatterOp, ScanOp, SortOp>(
                        [&](auto typed) { return runner.run(typed); })
                    .Default([](Operation *other) {
                      return makeError(ErrorKind::Internal, "{} is not a tensor op",
                                       other->getName().getStringRef());
                    });
  // An op that is cancelled stops early, with only a part of its result.
  TW_TRY(llvm::joinErrors(std::move(error), checkNotCancelled()));
  return result;
}

} // namespace tw
