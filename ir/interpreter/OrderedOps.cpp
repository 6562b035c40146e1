#include "ir/interpreter/OrderedOps.h"

#include "ir/interpreter/Faults.h"
#include "ir/interpreter/Position.h"

#include <cmath>
#include <numbers>

namespace tw::interpreter {

Scalar update(std::optional<Fn> fn, Scalar old, Scalar value, DType dtype) {
  return fn ? apply(*fn, {old, value}, dtype, dtype).value_or(value) : value;
}

SmallVector<int64_t> sortedPositions(ArrayRef<Scalar> keys, DType dtype, bool descending) {
  auto isLess = [&](Scalar lhs, Scalar rhs) {
    if (isFloat(dtype))
      return !std::isnan(lhs.real) && (std::isnan(rhs.real) || lhs.real < rhs.real);
    return dtype == DType::U64
               ? static_cast<uint64_t>(lhs.integer) < static_cast<uint64_t>(rhs.integer)
               : lhs.integer < rhs.integer;
  };
  auto positions = llvm::to_vector(llvm::seq<int64_t>(std::ssize(keys)));
  llvm::sort(positions, [&](int64_t lhs, int64_t rhs) {
    if (isLess(keys[lhs], keys[rhs]))
      return !descending;
    return isLess(keys[rhs], keys[lhs]) ? descending : lhs < rhs;
  });
  return positions;
}

SmallVector<Scalar, 0> spectrumOf(ArrayRef<Scalar> row, DType dtype, int64_t places, bool isInverse,
                                  bool isFromReal, bool isToReal) {
  int64_t parts = isFromReal ? 1 : 2;
  int64_t length = std::ssize(row) / parts;
  // Angles count in quarters of `1 / length` turns. The sine of a folded angle has exact zeros.
  auto cosines = llvm::map_to_vector<0>(llvm::seq(4 * length), [&](int64_t angle) {
    return std::sin(std::numbers::pi_v<long double> / 2 * (std::abs(angle - 2 * length) - length) /
                    length);
  });
  SmallVector<Scalar, 0> spectrum(places, Scalar{.real = 0});
  for (int64_t place = 0; place < std::min(places, isToReal ? length : 2 * length); ++place) {
    int64_t frequency = isToReal ? place : place / 2;
    int64_t resultPart = isToReal ? 0 : place % 2;
    long double sum = 0;
    for (int64_t element = 0; element < length * parts; ++element) {
      int64_t turned = (isInverse ? 4 : -4) * (element / parts) * frequency;
      sum += row[element].real *
             cosines[llvm::mod(turned + (element % parts - resultPart) * length, 4 * length)];
    }
    spectrum[place] = narrowTo(dtype, {.real = static_cast<double>(sum)});
  }
  return spectrum;
}

Error scatter(ScatterOp op, ArrayRef<Tensor> operands, const Tensor &result) {
  std::copy_n(operands[0].data.get(), result.numBytes(), result.data.get());
  const Tensor &updates = operands[1];
  std::optional<Error> fault;
  Position position(updates.shape.size());
  sweep(position, llvm::to_vector(llvm::seq<int64_t>(std::ssize(position))), updates.shape, [&] {
    Position target;
    const Tensor *indices = &operands[2];
    for (auto [axis, size] : llvm::zip_equal(op.getAxes(), result.shape)) {
      int64_t index = axis == GatherOp::indexed
                          ? readScalar(*indices, offsetOf(position, indices->shape)).integer
                          : position[axis];
      indices += axis == GatherOp::indexed ? 1 : 0;
      bool isRun = op.getAlong() == target.size();
      int64_t limit = isRun ? size - updates.shape[target.size()] + 1 : size;
      std::optional<int64_t> coordinate = coordinateOf(index, limit);
      if (!coordinate) {
        fault = indexOutOfRange(describe(op), index, limit);
        return false;
      }
      target.push_back(*coordinate + (isRun ? position[target.size()] : 0));
    }
    int64_t offset = offsetOf(target, result.shape);
    writeScalar(result, offset,
                update(op.getFn(), readScalar(result, offset),
                       readScalar(updates, offsetOf(position, updates.shape)), result.dtype));
    return true;
  });
  return fault ? std::move(*fault) : Error::success();
}

/// Calls `visit` for each line of `shape` along `axis`, with a position on it.
static void forEachLine(ArrayRef<int64_t> shape, int64_t axis,
                        llvm::function_ref<void(Position)> visit) {
  auto others = llvm::to_vector(llvm::seq<int64_t>(std::ssize(shape)));
  llvm::erase(others, axis);
  Position position(shape.size());
  sweep(position, others, shape, [&] {
    visit(position);
    return true;
  });
}

Error scan(ScanOp op, const Tensor &input, const Tensor &result) {
  auto axis = static_cast<int64_t>(op.getAxis());
  forEachLine(input.shape, axis, [&](Position position) {
    Accumulator total(op.getFn(), input.dtype);
    for (; position[axis] < input.shape[axis]; ++position[axis]) {
      int64_t offset = offsetOf(position, input.shape);
      Scalar before = total.result();
      total.add(readScalar(input, offset));
      writeScalar(result, offset, op.getExclusive() ? before : total.result());
    }
  });
  return Error::success();
}

Error sort(SortOp op, const Tensor &input, const Tensor &result) {
  auto axis = static_cast<int64_t>(op.getAxis());
  if (result.shape[axis] > input.shape[axis])
    return makeError(ErrorKind::Input, "{}: cannot take {} of {} elements", describe(op),
                     result.shape[axis], input.shape[axis]);
  forEachLine(input.shape, axis, [&](Position position) {
    SmallVector<Scalar> keys;
    for (; position[axis] < input.shape[axis]; ++position[axis])
      keys.push_back(readScalar(input, offsetOf(position, input.shape)));
    SmallVector<int64_t> sorted = sortedPositions(keys, input.dtype, op.getDescending());
    for (position[axis] = 0; position[axis] < result.shape[axis]; ++position[axis])
      writeScalar(result, offsetOf(position, result.shape), {.integer = sorted[position[axis]]});
  });
  return Error::success();
}

Error fourier(FourierOp op, const Tensor &input, const Tensor &result) {
  int64_t length = input.shape.back();
  int64_t places = result.shape.back();
  for (int64_t row = 0; row * places < result.numElements(); ++row) {
    auto elements = llvm::map_to_vector<0>(llvm::seq(length), [&](int64_t element) {
      return readScalar(input, row * length + element);
    });
    for (auto [place, value] : llvm::enumerate(spectrumOf(
             elements, input.dtype, places, op.getInverse(), op.getFromReal(), op.getToReal())))
      writeScalar(result, row * places + static_cast<int64_t>(place), value);
  }
  return Error::success();
}

} // namespace tw::interpreter
