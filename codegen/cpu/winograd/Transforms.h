// The transforms of Winograd's F(4×4, 3×3), along one line of a patch.

#pragma once

#include "codegen/emit/Emitter.h"

#include <array>

namespace tw::cpu::winograd {

constexpr int64_t taps = 3;
constexpr int64_t patchSide = 4;
constexpr int64_t side = patchSide + taps - 1;
constexpr int64_t points = side * side;

// The polynomials are evaluated at 0, infinity, ±a and ±b, in that order. These two have a third of
// the largest error of the usual 1 and 2.
constexpr double a = 0.625;
constexpr double b = 1.5;
/// How the variance of a rounding at each of those points reaches a result: the sum of the squares
/// of the point's factors in `transformWeights`, times their mean in `transformSums`.
constexpr std::array<float, side> amplification{0.324F, 0.25F, 0.293F, 0.293F, 0.585F, 0.585F};

using Line = SmallVector<emit::Val, side>;

Line transformInputs(ArrayRef<emit::Val> d);
/// The values at `point` and at its negative.
std::array<emit::Val, 2> evaluateWeights(ArrayRef<emit::Val> g, const emit::Operand &point,
                                         const emit::Operand &square);
Line transformWeights(ArrayRef<emit::Val> g);
/// It also applies the factors of Lagrange's formula, which the other two leave out.
Line transformSums(ArrayRef<emit::Val> m);

/// Applies `transform` down the columns of a 6 by 6 square of vectors, and then along its rows.
void transformSquare(emit::Emitter &e, DType dtype, int64_t lanes,
                     Line (*transform)(ArrayRef<emit::Val>),
                     llvm::function_ref<emit::Val(int64_t row, emit::Val column)> read,
                     llvm::function_ref<void(emit::Val row, const Line &)> write);

} // namespace tw::cpu::winograd
