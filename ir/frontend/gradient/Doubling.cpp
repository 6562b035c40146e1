// Each element starts with what it knows of its neighbour. A round joins that with what the element
// at the edge of its reach knows, so the reach doubles, and log2(n) rounds cover n elements.

#include "ir/frontend/gradient/Doubling.h"

namespace tw::gradient {
namespace {

/// For each element along an axis, the one at some distance from it.
class Neighbours {
public:
  Neighbours(GraphBuilder &graph, ArrayRef<Expr> shape, int64_t axis, const Formula &distance)
      : axis(axis), size(shape[axis]),
        position(positions(graph, size, std::ssize(shape) - 1 - axis) + distance) {}

  Formula exist() const { return (position >= 0) & (position < size); }
  /// Where there is no neighbour, the element at that end.
  Formula of(const Formula &x) const {
    return x.take(clamp(position, 0, size - 1).reshape(size), axis);
  }

private:
  int64_t axis;
  Expr size;
  Formula position;
};

using Pair = std::array<Formula, 2>;
using Round = llvm::function_ref<Pair(const Pair &state, const Formula &reach)>;

} // namespace

/// An upper bound of log2(count), which an `Expr` cannot state. Extra rounds change nothing.
static Expr enoughRounds(const Expr &count) {
  Expr rounds = 48; // No memory holds more elements.
  for (int64_t bits : {4, 12, 20, 28})
    rounds = min(rounds, bits + floorDiv(count, int64_t{1} << bits));
  return rounds;
}

/// Loops do not nest, so the rounds are written out where their number is known.
static Expected<Pair> byDoubling(GraphBuilder &graph, const Expr &count, Pair state, Round round) {
  if (std::optional<int64_t> size = count.asConstant()) {
    for (int64_t reach = 1; reach < *size; reach *= 2)
      state = round(state, {graph, graph.iota(DType::I64, reach, {})});
    return state;
  }
  auto step = [&](const Expr &, ArrayRef<Value> carried) -> Expected<GraphBuilder::Step> {
    Formula reach(graph, carried[2]);
    Pair next = round({Formula(graph, carried[0]), Formula(graph, carried[1])}, reach);
    return GraphBuilder::Step{TW_TRY(valuesOf({next[0], next[1], reach * 2})), {}};
  };
  SmallVector<Value> initial = TW_TRY(valuesOf({state[0], state[1], filled(graph, DType::I64, 1)}));
  SmallVector<Value> last = TW_TRY(graph.loop(enoughRounds(count), initial, step));
  return Pair{Formula(graph, last[0]), Formula(graph, last[1])};
}

Formula joinParts(const Formula &lhs, const Formula &rhs) {
  auto besideZero = [](const Formula &x, const Formula &other) {
    return select((other == 0) & (abs(x) == infinity), 0, x);
  };
  return besideZero(lhs, rhs) * besideZero(rhs, lhs);
}

Formula sumsOfLaterProducts(GraphBuilder &graph, const Formula &terms, const Formula &factors,
                            int64_t axis, bool isExclusive) {
  TensorType type = typeOf(TW_TRY(factors));
  ArrayRef<Expr> shape = type.getShape();
  Neighbours next(graph, shape, axis, filled(graph, DType::I64, 1));
  auto following = [&](const Formula &x) { return select(next.exist(), next.of(x), 0); };

  auto round = [&](const Pair &state, const Formula &reach) -> Pair {
    const auto &[sums, products] = state;
    Neighbours later(graph, shape, axis, reach);
    return {select(later.exist(), sums + joinParts(products, later.of(sums)), sums),
            joinParts(products, later.of(products))};
  };
  Pair first{(isExclusive ? following(terms) : terms).real(), following(factors).real()};
  return TW_TRY(byDoubling(graph, shape[axis], first, round))[0];
}

Formula productsOfOthersByKey(GraphBuilder &graph, const Formula &factors, const Formula &keys) {
  TensorType type = typeOf(TW_TRY(factors));
  Expr count = type.getNumElements();
  auto orderOf = [&](const Formula &x) {
    return x.then(&GraphBuilder::sort, 0, count, /*isDescending=*/false);
  };
  Formula order = orderOf(keys.reshape(count));
  Formula sortedKeys = keys.reshape(count).take(order, 0);
  auto ofSameKey = [&](const Formula &x, const Formula &distance) {
    Neighbours other(graph, count, 0, distance);
    return select(other.exist() & (other.of(sortedKeys) == sortedKeys), other.of(x), 1);
  };

  auto round = [&](const Pair &state, const Formula &reach) -> Pair {
    const auto &[before, after] = state;
    return {joinParts(before, ofSameKey(before, -reach)),
            joinParts(after, ofSameKey(after, reach))};
  };
  Formula sorted = factors.reshape(count).take(order, 0).real();
  Formula one = filled(graph, DType::I64, 1);
  Pair sides =
      TW_TRY(byDoubling(graph, count, {ofSameKey(sorted, -one), ofSameKey(sorted, one)}, round));
  return joinParts(sides[0], sides[1]).take(orderOf(order), 0).reshape(type.getShape());
}

} // namespace tw::gradient
