#include "codegen/gpu/cuda/CoarseMath.h"

#include "codegen/emit/MathSupport.h"
#include "codegen/emit/MathTables.h"
#include "codegen/gpu/cuda/Ptx.h"

#include <numbers>

namespace tw::gpu {

using std::numbers::log2e;

static Val inEachLane(StringRef instruction, Val x) {
  auto &e = static_cast<GpuEmitter &>(x.emitter());
  return emit::fromLanes(x.lanes(), [&](int64_t lane) {
    return ptx::compute(e, instruction, DType::F32, {laneOf(x, lane)}).front();
  });
}

Val hardwareExp2(Val x) { return inEachLane("ex2.approx.ftz.f32 $0, $1;", x); }
Val hardwareReciprocal(Val x) { return inEachLane("rcp.approx.ftz.f32 $0, $1;", x); }

/// An odd function that is a difference from 1 cancels near zero, where its tangent does better.
static Val withTangent(Val x, double slope, Val difference) {
  constexpr double nearZero = 0x1p-7;
  return select(abs(x) < nearZero, x * slope, difference);
}

Val coarseFunction(Fn fn, Val x) {
  switch (fn) {
  case Fn::Exp: {
    Val root = hardwareExp2(x * (log2e / 2));
    return root * root;
  }
  case Fn::Sigmoid: {
    // Both parts of the quotient are scaled down, so that its divisor stays finite for long enough.
    constexpr int shift = 16;
    constexpr double one = 1.0 / (1 << shift);
    return hardwareReciprocal(hardwareExp2(mulAdd(x, -log2e, -shift)) + one) * one;
  }
  case Fn::Tanh:
    return withTangent(x, 1, mulAdd(hardwareReciprocal(hardwareExp2(x * (2 * log2e)) + 1), -2, 1));
  case Fn::Erf: {
    Val rest = hardwareExp2(abs(x) * emit::polynomial(abs(x), emit::tables::coarseErf));
    return withTangent(x, 2 * std::numbers::inv_sqrtpi, emit::flipSign(1 - rest, emit::signOf(x)));
  }
  default:
    return {};
  }
}

} // namespace tw::gpu
