// What a graph's scatters, scans, sorts and Fourier transforms must satisfy.

#include "ir/dialect/Dialect.h"

using mlir::success;

namespace tw {

/// Where the forms do not decide it, fusion adds a guard.
static bool isLonger(const Expr &size, const Expr &limit) {
  return provablyAtMost(limit + 1, size);
}

LogicalResult ScatterOp::verify() {
  DType dtype = getType().getDtype();
  ArrayRef<Expr> shape = shapeOf(getUpdates());
  if (dtypeOf(getUpdates()) != dtype)
    return emitOpError() << "cannot write " << nameOf(dtypeOf(getUpdates())) << " to "
                         << nameOf(dtype);
  if (std::optional<Fn> fn = getFn(); fn && (!isReduction(*fn) || !isDefinedOn(*fn, dtype)))
    return emitOpError() << "cannot combine " << nameOf(dtype) << " with " << stringifyFn(*fn);
  if (getAxes().size() != shapeOf(getData()).size() || getIndices().empty() ||
      llvm::count(getAxes(), GatherOp::indexed) != std::ssize(getIndices()))
    return emitOpError() << "needs an entry for each axis of the data, and a -1 for each index";
  for (auto [axis, size] : llvm::zip_equal(getAxes(), shapeOf(getData())))
    if (axis != GatherOp::indexed &&
        (axis < 0 || axis >= std::ssize(shape) || isLonger(shape[axis], size)))
      return emitOpError() << "needs axis " << axis << " of its updates to have at most size "
                           << size.str();
  for (Value index : getIndices())
    if (dtypeOf(index) != DType::I64 || !broadcastsTo(shapeOf(index), shape))
      return emitOpError() << "needs i64 indices that broadcast to " << toString(shape);
  if (std::optional<uint64_t> run = getAlong()) {
    ArrayRef<Expr> starts = shapeOf(getIndices().front());
    bool fits = getIndices().size() == 1 && *run < shape.size() && starts.size() == shape.size() &&
                getAxes().size() == shape.size() && starts[*run] == 1;
    for (auto [place, axis] : llvm::enumerate(getAxes()))
      fits &= place == *run ? axis == GatherOp::indexed : std::cmp_equal(axis, place);
    if (!fits)
      return emitOpError() << "needs one start for each run along axis " << *run;
  }
  return success();
}

LogicalResult ScanOp::verify() {
  if (!isReduction(getFn()) || !isDefinedOn(getFn(), getType().getDtype()))
    return emitOpError() << "cannot scan " << nameOf(getType().getDtype()) << " with "
                         << stringifyFn(getFn());
  if (getAxis() >= getType().getShape().size())
    return emitOpError() << "needs an axis below " << getType().getRank();
  return success();
}

LogicalResult SortOp::verify() {
  Shape shape(shapeOf(getInput()));
  ArrayRef<Expr> given = getType().getShape();
  if (getAxis() >= shape.size())
    return emitOpError() << "needs an axis below " << shape.size();
  if (given.size() == shape.size() && !isLonger(given[getAxis()], shape[getAxis()]))
    shape[getAxis()] = given[getAxis()];
  if (TensorType expected = TensorType::get(getContext(), DType::I64, shape); getType() != expected)
    return emitOpError() << "gives " << expected.str() << ", not " << getType().str();
  return success();
}

LogicalResult FourierOp::verify() {
  TensorType input = typeOf(getInput());
  if (input.getDtype() != DType::F32 && input.getDtype() != DType::F64)
    return emitOpError() << "needs f32 or f64, not " << input.str();
  if (input.getRank() == 0 || getType().getRank() == 0 ||
      getType().getDtype() != input.getDtype() ||
      getType().getShape().drop_back() != input.getShape().drop_back())
    return emitOpError() << "needs a row of " << getType().str() << " for each of " << input.str();
  if (!getFromReal() && !exactDiv(input.getShape().back(), 2))
    return emitOpError() << "needs pairs of parts along the last axis of " << input.str();
  return success();
}

} // namespace tw
