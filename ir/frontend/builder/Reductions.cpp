#include "ir/frontend/builder/Reductions.h"

namespace tw {

Formula logSumExp(const Formula &x, ArrayRef<int64_t> axes) {
  Formula highest = x.reduce(Fn::Max, axes);
  // An infinity less itself would be NaN.
  Formula shift = select(abs(highest) < infinity, highest, 0);
  return log(exp(x - shift).sum(axes)) + shift;
}

Formula squaredDistances(const Formula &points, const Formula &others) {
  return square(points.insertAxes(1) - others).sum(2).dropAxes(2);
}

Expected<Value> positionOfExtreme(GraphBuilder &graph, Value input, Fn fn, int64_t axis, Tie tie) {
  int64_t rank = typeOf(input).getRank();
  axis = TW_TRY(checkAxis(axis, rank));
  const Expr &size = shapeOf(input)[axis];
  Formula x(graph, input);
  Formula isExtreme = x == x.reduce(fn, axis);
  if (isFloat(dtypeOf(input)))
    isExtreme = isExtreme | (x != x);
  Formula position = positions(graph, size, rank - 1 - axis);
  return tie == Tie::First ? select(isExtreme, position, size).reduce(Fn::Min, axis)
                           : select(isExtreme, position, 0).reduce(Fn::Max, axis);
}

} // namespace tw
