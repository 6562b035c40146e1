// The generator is SplitMix64 (Steele, Lea and Flood, 2014), whose n-th number is a hash of
// `start + n * gamma`. It passes BigCrush, and takes only three multiplications.

#include "ir/frontend/builder/Random.h"

#include <numbers>

namespace tw {
namespace {

Formula constant(GraphBuilder &graph, uint64_t value) {
  return {graph, graph.constant(TW_TRY(Tensor::copyOf(DType::U64, {}, &value)))};
}

Formula hash(GraphBuilder &graph, Formula x) {
  x = (x ^ (x >> 30)) * constant(graph, 0xbf58476d1ce4e5b9);
  x = (x ^ (x >> 27)) * constant(graph, 0x94d049bb133111eb);
  return x ^ (x >> 31);
}

Formula bitsFor(GraphBuilder &graph, const Expr &key, uint64_t stream, ArrayRef<Expr> shape) {
  Formula gamma = constant(graph, 0x9e3779b97f4a7c15);
  Formula call = hash(graph, Formula(graph, graph.iota(DType::U64, key, {})) + gamma);
  Formula start = hash(graph, call + constant(graph, stream) * gamma);
  return hash(graph, start + elementOffsets(graph, shape).to(DType::U64) * gamma);
}

/// The `count` bits below bit `top`, as a fraction.
Formula fraction(const Formula &bits, int top, int count, DType dtype) {
  Formula field = (bits << (64 - top)) >> (64 - count);
  // Most processors convert only narrow signed integers in one instruction.
  return field.to(count < 32 ? DType::I32 : DType::I64).to(dtype) * std::ldexp(1.0, -count);
}

} // namespace

RandomBits::RandomBits(GraphBuilder &graph, const Expr &key, uint64_t stream, ArrayRef<Expr> shape)
    : bits(bitsFor(graph, key, stream, shape)) {}

Formula RandomBits::uniform(DType dtype) const {
  return fraction(bits, 64, dtype == DType::F64 ? 53 : 24, dtype);
}

// Box and Muller's transform. Its radius has 31 bits, so the tails reach 6.6 deviations.
Formula RandomBits::normal(DType dtype) const {
  constexpr int radiusBits = 31;
  Formula aboveZero = fraction(bits, 64, radiusBits, dtype) + std::ldexp(0.5, -radiusBits);
  Formula angle = fraction(bits, 32, dtype == DType::F64 ? 32 : 24, dtype) * (2 * std::numbers::pi);
  return sqrt(-2 * log(aboveZero)) * cos(angle);
}

} // namespace tw
