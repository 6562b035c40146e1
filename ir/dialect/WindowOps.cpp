// What padding, windows and convolution must satisfy, and where they read.

#include "ir/dialect/Dialect.h"

using mlir::failure;
using mlir::success;

namespace tw {

LogicalResult PadOp::verify() {
  ArrayRef<Expr> shape = getType().getShape();
  if (getBefore().size() != shape.size() || shapeOf(getInput()).size() != shape.size())
    return emitOpError() << "needs a start and a size for each axis";
  if (dtypeOf(getFill()) != dtypeOf(getInput()) || dtypeOf(getResult()) != dtypeOf(getInput()))
    return emitOpError() << "needs one element type";
  for (auto [before, size, limit] : llvm::zip_equal(getBefore(), shapeOf(getInput()), shape))
    if (provablyAtMost(before, -1) || provablyAtMost(limit + 1, before + size))
      return emitOpError() << "cannot fit " << size.str() << " elements from position "
                           << before.str() << " into " << limit.str();
  return success();
}

/// For one axis. What the forms leave open, fusion guards.
static LogicalResult verifyWindows(Operation *op, const Expr &size, const Expr &windows,
                                   const Expr &taps, int64_t stride, int64_t dilation) {
  constexpr int64_t maxStep = int64_t{1} << 31;
  if (std::min(stride, dilation) < 1 || std::max(stride, dilation) > maxStep)
    return op->emitOpError() << "needs strides and dilations between 1 and " << maxStep;
  Expr last = (windows - 1) * stride + (taps - 1) * dilation;
  if (provablyAtMost(1, windows) && provablyAtMost(1, taps) && provablyAtMost(size, last))
    return op->emitOpError() << "reads position " << last.str() << " of an axis of size "
                             << size.str();
  return success();
}

LogicalResult WindowOp::verify() {
  ArrayRef<Expr> input = shapeOf(getInput());
  ArrayRef<Expr> shape = getType().getShape();
  size_t count = getAxes().size();
  if (getStrides().size() != count || getDilations().size() != count ||
      shape.size() != input.size() + count)
    return emitOpError() << "needs a stride, a dilation and an axis of taps for each of its axes";
  Shape expected(input);
  int64_t previous = -1;
  for (auto [axis, taps, stride, dilation] :
       llvm::zip_equal(getAxes(), shape.take_back(count), getStrides(), getDilations())) {
    if (axis <= previous || axis >= std::ssize(input))
      return emitOpError() << "needs ascending axes below " << input.size();
    if (failed(verifyWindows(*this, input[axis], shape[axis], taps, stride, dilation)))
      return failure();
    expected[axis] = shape[axis];
    expected.push_back(taps);
    previous = axis;
  }
  if (TensorType type = getInput().getType().withShape(expected); type != getType())
    return emitOpError() << "gives " << type.str() << ", not " << getType().str();
  return success();
}

Shape WindowOp::getInputPosition(ArrayRef<Expr> position) {
  Shape result(position.drop_back(getAxes().size()));
  for (auto [axis, tap, stride, dilation] : llvm::zip_equal(
           getAxes(), position.take_back(getAxes().size()), getStrides(), getDilations()))
    result[axis] = result[axis] * stride + tap * dilation;
  return result;
}

LogicalResult ConvOp::verify() {
  ArrayRef<Expr> input = shapeOf(getInput());
  ArrayRef<Expr> weights = shapeOf(getWeights());
  ArrayRef<Expr> shape = getType().getShape();
  size_t rank = getStrides().size() + 2;
  if (!llvm::all_equal(
          {rank, input.size(), weights.size(), shape.size(), getDilations().size() + 2}))
    return emitOpError() << "needs a stride and a dilation for all but two axes of each tensor";
  auto groups = static_cast<int64_t>(getGroups());
  if (!multipliesInto(dtypeOf(getInput()), dtypeOf(getWeights()), dtypeOf(*this)) || groups < 1 ||
      input.back() != weights[rank - 2] * groups || !exactDiv(shape.back(), groups) ||
      shape.back() != weights.back() || shape.front() != input.front())
    return emitOpError() << "cannot convolve " << getInput().getType().str() << " with "
                         << getWeights().getType().str() << " in " << groups << " groups into "
                         << getType().str();
  for (size_t axis = 0; axis + 2 < rank; ++axis)
    if (failed(verifyWindows(*this, input[axis + 1], shape[axis + 1], weights[axis],
                             getStrides()[axis], getDilations()[axis])))
      return failure();
  return success();
}

Expr ConvOp::getResultsInGroup() {
  return floorDiv(getType().getShape().back(), static_cast<int64_t>(getGroups()));
}

Shape ConvOp::getInputPosition(ArrayRef<Expr> position, ArrayRef<Expr> term) {
  Shape result{position.front()};
  for (auto [window, tap, stride, dilation] : llvm::zip_equal(
           position.drop_front().drop_back(), term.drop_back(), getStrides(), getDilations()))
    result.push_back(window * stride + tap * dilation);
  Expr group = getGroups() == 1 ? 0 : floorDiv(position.back(), getResultsInGroup());
  result.push_back(group * shapeOf(getWeights()).drop_back().back() + term.back());
  return result;
}

} // namespace tw
