// The graph's tensor ops, each as a rule for the element at one position of its result.

#include "ir/interpreter/Faults.h"
#include "ir/interpreter/Interpreter.h"
#include "ir/interpreter/OrderedOps.h"
#include "ir/interpreter/Position.h"
#include "ir/interpreter/RunFunction.h"
#include "ir/interpreter/Scalar.h"
#include "ir/interpreter/TensorProducts.h"
#include "ir/support/CancellationPoint.h"
#include "ir/support/Try.h"

#include "llvm/ADT/TypeSwitch.h"

#include <numeric>

namespace tw::interpreter {

static Scalar elementAt(const Tensor &tensor, ArrayRef<int64_t> position) {
  return readScalar(tensor, offsetOf(position, tensor.shape));
}

/// The size of the last axis. A scalar is a row of one.
static int64_t rowLength(const Tensor &tensor) {
  return tensor.shape.empty() ? 1 : tensor.shape.back();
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
  Error run(FourierOp op) const { return fourier(op, operands.front(), result); }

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
  multiply(operands.front(), operands.back(), result);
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
  for (auto [axis, stride, dilation] : llvm::enumerate(op.getStrides(), op.getDilations()))
    TW_TRY(checkWindows(op, input.shape[axis + 1], result.shape[axis + 1], weights.shape[axis],
                        stride, dilation));
  convolve(op, input, weights, result);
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
  Error error =
      llvm::TypeSwitch<Operation *, Error>(op)
          .Case<ConstantOp, WeightOp, IotaOp, MapOp, ApplyOp, ReduceOp, MatmulOp, ReshapeOp,
                TransposeOp, BroadcastOp, DetachOp, SliceOp, ConcatOp, GatherOp, UnpackOp, PadOp,
                WindowOp, ConvOp, ScatterOp, ScanOp, SortOp, FourierOp>(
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
