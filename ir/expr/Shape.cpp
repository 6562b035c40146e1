// Sizes, strides and offsets of dense tensors.

#include "ir/expr/Expr.h"

#include "llvm/ADT/STLExtras.h"

#include <numeric>

namespace tw {

Expr product(llvm::ArrayRef<Expr> values) {
  return std::accumulate(values.begin(), values.end(), Expr(1), std::multiplies<>());
}

Shape stridesOf(llvm::ArrayRef<Expr> shape) {
  Shape strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 1;)
    strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

Expr linearize(llvm::ArrayRef<Expr> position, llvm::ArrayRef<Expr> shape) {
  Expr offset = 0;
  for (auto [coordinate, size] : llvm::zip_equal(position, shape))
    offset = offset * size + coordinate;
  return offset;
}

Shape delinearize(const Expr &offset, llvm::ArrayRef<Expr> shape) {
  Shape position;
  bool isOutermost = true;
  for (auto [stride, size] : llvm::zip_equal(stridesOf(shape), shape)) {
    if (size == 1) {
      position.push_back(0);
      continue;
    }
    Expr coordinate = floorDiv(offset, stride);
    position.push_back(isOutermost ? coordinate : mod(coordinate, size));
    isOutermost = false;
  }
  return position;
}

} // namespace tw
