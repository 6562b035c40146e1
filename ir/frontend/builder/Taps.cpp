// A few taps are written out one by one, so that their sum is a plain map that vectorises along the
// result. Many become an axis that is reduced.

#include "ir/frontend/builder/Taps.h"

#include "ir/frontend/builder/MathFunctions.h"

namespace tw {

/// Bicubic interpolation has this many taps.
constexpr int64_t maxUnrolledTaps = 16;

Taps Taps::clamped(const Expr &size) const { return {clamp(index, 0, size - 1), weight, counts}; }

Taps Taps::zeroOutside(const Expr &size) const {
  Formula isInside = (index >= 0) & (index < size);
  return Taps{index, weight, counts ? *counts & isInside : isInside}.clamped(size);
}

namespace {

class TapFolder {
public:
  TapFolder(Fn fn, ArrayRef<Taps> axes, TapReader read) : fn(fn), axes(axes), read(read) {}

  Formula run() {
    int64_t unrolled = 1;
    for (firstUnrolled = axes.size(); firstUnrolled > 0; --firstUnrolled) {
      std::optional<int64_t> count =
          shapeOf(TW_TRY(axes[firstUnrolled - 1].index)).front().asConstant();
      if (!count || *count < 1 || *count > maxUnrolledTaps / unrolled)
        break;
      unrolled *= *count;
    }
    return fold(0, {}, std::nullopt);
  }

private:
  using Choice = llvm::function_ref<Formula(const Formula &)>;

  /// The axes before `level` have chosen `indices`.
  Formula fold(size_t level, ArrayRef<Formula> indices, const std::optional<Formula> &counts) {
    if (level == axes.size())
      return counts ? select(*counts, read(indices), 0) : read(indices);

    const Taps &taps = axes[level];
    auto term = [&](Choice choose) {
      SmallVector<Formula> chosen(indices);
      chosen.push_back(choose(taps.index));
      std::optional<Formula> allCount = counts;
      if (taps.counts)
        allCount = counts ? *counts & choose(*taps.counts) : choose(*taps.counts);
      Formula inner = fold(level + 1, chosen, allCount);
      return taps.weight ? inner * choose(*taps.weight) : inner;
    };
    if (level < firstUnrolled) {
      // The taps of the earlier levels are axes too, and this level's go in front of them.
      auto earlier = llvm::to_vector(llvm::seq<int64_t>(1, static_cast<int64_t>(level) + 1));
      return term([&](const Formula &all) { return all.insertAxes(earlier); })
          .reduce(fn, 0)
          .dropAxes(0);
    }
    auto termAt = [&](int64_t tap) {
      return term([&](const Formula &all) { return all.at(0, tap); });
    };
    Formula total = termAt(0);
    for (int64_t tap : llvm::seq<int64_t>(1, shapeOf(TW_TRY(taps.index)).front().constantTerm()))
      total = Formula::map(fn, {total, termAt(tap)});
    return total;
  }

  Fn fn;
  ArrayRef<Taps> axes;
  TapReader read;
  size_t firstUnrolled = 0;
};

} // namespace

Formula foldTaps(Fn fn, ArrayRef<Taps> axes, TapReader read) {
  return TapFolder(fn, axes, read).run();
}

Coordinate Coordinate::of(const Formula &position) {
  constexpr double farOutside = 0x1p60; // An offset can be added to it without overflow.
  Formula near = clamp(position, -farOutside, farOutside);
  Formula whole = floor(near);
  return {whole.to(DType::I64), near - whole};
}

Filter Filter::linear() {
  return {1, [](const Formula &distance) { return clipBelow(1 - distance, 0); }};
}

Filter Filter::cubic(double slope) {
  return {2, [slope](const Formula &x) {
            Formula inner = ((slope + 2) * x - (slope + 3)) * square(x) + 1;
            Formula outer = slope * (x - 1) * square(min(x, 2) - 2);
            return select(x <= 1, inner, outer);
          }};
}

Filter Filter::widened(const Formula &factor, const Expr &newRadius) const {
  return {newRadius,
          [factor, narrow = weight](const Formula &distance) { return narrow(distance / factor); }};
}

Taps tapsAround(GraphBuilder &graph, const Coordinate &center, const Filter &filter) {
  Expected<Value> fraction = center.fraction;
  if (!fraction)
    return {fraction.takeError()};
  Formula offsets =
      positions(graph, 2 * filter.radius, typeOf(*fraction).getRank()) + (1 - filter.radius);
  // With `abs`, a position that lies on a pixel would get no gradient. This way it gets the slope
  // towards the next pixel, as in PyTorch.
  Formula ahead = offsets.to(dtypeOf(*fraction)) - *fraction;
  return {center.whole + offsets, filter.weight(select(offsets > 0, ahead, -ahead))};
}

} // namespace tw
