// A short transform is one real product, in which each complex factor is a 2 x 2 rotation. Any
// other is a `tw.fourier`. That gives a whole row to one task, so a very long one is first split
// into many rows, as Cooley and Tukey do, if its length is a constant with factors.

#include "ir/frontend/builder/Fourier.h"

#include <cmath>
#include <numbers>

namespace tw {

/// Up to this length, a product takes less time than the passes of an FFT.
constexpr int64_t longestProduct = 32;
/// Up to this length, a vector of rows stays in the second-level cache.
constexpr int64_t longestWholeRow = 8192;

/// `[rows, inParts, columns, form.parts]`: the share of each part of a number in each part of its
/// product with `exp(sign * 2 pi i * row * column / length)`.
static Formula rotations(GraphBuilder &graph, DType dtype, const Fourier &form, const Expr &rows,
                         int64_t inParts, const Expr &columns) {
  // A share is the cosine of an angle that counts in quarters of `1 / length` turns. Integers fold
  // it into the sine of less than a right angle, so that zeros and symmetries are exact.
  Expr quarter = max(form.length, 1);
  Formula angle = positions(graph, rows, 3) * positions(graph, columns, 1) * (4 * form.sign) +
                  (positions(graph, inParts, 2) - positions(graph, form.parts)) * quarter;
  Formula folded = abs(angle % (4 * quarter) - 2 * quarter) - quarter;
  return sin(folded.to(dtype) / quarter * (std::numbers::pi / 2));
}

/// The factor of a long `length` that is nearest to its square root, or 1.
static int64_t splitOf(const Expr &length) {
  constexpr int64_t longestSplit = int64_t{1} << 40; // Bounds the search.
  int64_t size = length.asConstant().value_or(0);
  if (size <= longestWholeRow || size > longestSplit)
    return 1;
  auto factor = static_cast<int64_t>(std::sqrt(static_cast<double>(size)));
  while (size % factor != 0)
    --factor;
  return factor;
}

/// The signal is a matrix of `rows`. Its columns are transformed, rotated, and transposed, and the
/// new columns are transformed.
static Formula splitTransform(GraphBuilder &graph, Value signal, const Fourier &form,
                              int64_t rows) {
  const Expr &batch = shapeOf(signal)[0];
  const Expr &inParts = shapeOf(signal)[2];
  Expr columns = floorDiv(form.length, rows);
  Expr wanted = ceilDiv(form.count, rows);
  DType dtype = dtypeOf(signal);
  Formula inner = Formula(graph, signal)
                      .reshape({batch, rows, columns, inParts})
                      .transpose({0, 2, 1, 3})
                      .then(fourierTransform, Fourier{rows, rows, form.sign});
  Formula twiddles =
      rotations(graph, dtype, {form.length, form.length, form.sign}, columns, 2, rows);
  auto share = [&](int64_t part) { return inner.slice(3, part, 1) * twiddles.at(1, part); };
  return (share(0) + share(1))
      .transpose({0, 2, 1, 3})
      .then(fourierTransform, Fourier{columns, wanted, form.sign, form.parts})
      .transpose({0, 2, 1, 3})
      .reshape({batch, wanted * rows, form.parts})
      .slice(1, 0, form.count);
}

Expected<Value> fourierTransform(GraphBuilder &graph, Value signal, const Fourier &form) {
  Shape shape(shapeOf(signal).drop_back(2));
  Expr batch = product(shape);
  Expr samples = min(shapeOf(signal)[shape.size()], form.length);
  int64_t inParts = shapeOf(signal).back().constantTerm();
  shape.append({form.count, form.parts});
  Formula used = Formula(graph, signal).slice(-2, 0, samples);
  if (provablyAtMost(form.length, longestProduct)) {
    Formula matrix = rotations(graph, dtypeOf(signal), form, samples, inParts, form.count);
    return used.reshape({batch, samples * inParts})
        .times(matrix.reshape({samples * inParts, form.count * form.parts}))
        .reshape(shape);
  }
  Shape before(shape.size(), 0);
  Shape after = before;
  after[shape.size() - 2] = form.length - samples;
  if (samples != form.length)
    used = used.then(&GraphBuilder::pad, graph.scalar(dtypeOf(signal), 0), before, after);
  if (int64_t rows = splitOf(form.length); rows > 1)
    return splitTransform(graph, TW_TRY(used.reshape({batch, form.length, inParts})), form, rows)
        .reshape(shape);
  return used.reshape(joined({ArrayRef(shape).drop_back(2), form.length * inParts}))
      .then(&GraphBuilder::fourier, form.count * form.parts, form.sign > 0, inParts == 1,
            form.parts == 1)
      .reshape(shape);
}

} // namespace tw
