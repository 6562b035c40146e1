#include "codegen/cpu/winograd/Transforms.h"

namespace tw::cpu::winograd {

using emit::Emitter;
using emit::Ptr;
using emit::Val;

Line transformInputs(ArrayRef<Val> d) {
  auto outer = [&](int first) {
    return mulAdd(d[first], a * a * b * b, mulAdd(d[first + 2], -(a * a + b * b), d[first + 4]));
  };
  Line line{outer(0), outer(1)};
  for (auto [here, other] : {std::pair{a, b}, {b, a}}) {
    Val even = mulAdd(d[2], -other * other, d[4]);
    Val odd = mulAdd(d[1], -other * other, d[3]);
    line.append({mulAdd(odd, here, even), mulAdd(odd, -here, even)});
  }
  return line;
}

std::array<Val, 2> evaluateWeights(ArrayRef<Val> g, const emit::Operand &point,
                                   const emit::Operand &square) {
  Val even = mulAdd(g[2], square, g[0]);
  return {mulAdd(g[1], point, even), mulAdd(-g[1], point, even)};
}

Line transformWeights(ArrayRef<Val> g) {
  Line line{g[0], g[2]};
  for (double point : {a, b})
    llvm::append_range(line, evaluateWeights(g, point, point * point));
  return line;
}

Line transformSums(ArrayRef<Val> m) {
  constexpr double ofA = 1 / (2 * a * a * (a * a - b * b));
  constexpr double ofB = 1 / (2 * b * b * (b * b - a * a));
  Val evenA = m[2] + m[3];
  Val oddA = m[2] - m[3];
  Val evenB = m[4] + m[5];
  Val oddB = m[4] - m[5];
  return {mulAdd(evenA, ofA, mulAdd(evenB, ofB, m[0] * (1 / (a * a * b * b)))),
          mulAdd(oddA, ofA * a, oddB * (ofB * b)),
          mulAdd(evenA, ofA * a * a, evenB * (ofB * b * b)),
          mulAdd(oddA, ofA * a * a * a, mulAdd(oddB, ofB * b * b * b, m[1]))};
}

void transformSquare(Emitter &e, DType dtype, int64_t lanes, Line (*transform)(ArrayRef<Val>),
                     llvm::function_ref<Val(int64_t row, Val column)> read,
                     llvm::function_ref<void(Val row, const Line &)> write) {
  Ptr half = e.stackArray(dtype, points * lanes);
  int64_t rows = 0;
  e.loop(0, side, 1, [&](Val column) {
    Line line = transform(
        llvm::map_to_vector(llvm::seq(side), [&](int64_t row) { return read(row, column); }));
    for (auto [row, value] : llvm::enumerate(line))
      (half + column * lanes + row * side * lanes).store(value);
    rows = std::ssize(line);
  });
  e.loop(0, rows, 1, [&](Val row) {
    Line line = transform(llvm::map_to_vector(llvm::seq(side), [&](int64_t column) {
      return (half + row * (side * lanes) + column * lanes).load(lanes);
    }));
    write(row, line);
  });
}

} // namespace tw::cpu::winograd
