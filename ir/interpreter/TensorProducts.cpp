#include "ir/interpreter/TensorProducts.h"

#include "ir/interpreter/Position.h"

namespace tw::interpreter {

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

void multiply(const Tensor &lhs, const Tensor &rhs, const Tensor &result) {
  if (result.numElements() == 0)
    return;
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
}

void convolve(ConvOp op, const Tensor &input, const Tensor &weights, const Tensor &result) {
  auto slides = llvm::enumerate(op.getStrides(), op.getDilations());
  if (result.numElements() == 0)
    return;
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
}

} // namespace tw::interpreter
