#include "codegen/emit/WindowReduction.h"

#include "codegen/emit/Total.h"

#include <map>

namespace tw::emit {

/// Adds the taps along the last axis, unrolled, to `totals`. These belong to the windows from
/// `first` on along `across`.
static void addRowOfTaps(const Frame &frame, FoldOp fold, const Point &point, unsigned across,
                         Val first, ArrayRef<Total> totals, FoldTap special) {
  llvm::DenseMap<Value, std::map<Expr, Val, Expr::Less>> loaded;
  SmallVector<Operation *> ops = frame.structure.slice(fold.getInput());
  unsigned lastTap = fold.getOver().back();
  int64_t taps = frame.extent(lastTap).constantTerm();
  auto foldTap = [&](int64_t number, int64_t tap, Val total) {
    Point here = point.at(across, first + number).at(lastTap, frame.emitter.constant(tap));
    for (Operation *op : ops)
      if (auto load = dyn_cast<LoadOp>(op)) {
        Expr moved = Expr::index(across) + number;
        Val &known =
            loaded[load][load.getOffset().withIndex(lastTap, tap).withIndex(across, moved)];
        known = known ? known : here.get(load);
        here.set(load, known);
      }
    Val folded = special ? special(here, total) : Val();
    return folded ? folded : here.foldInto(fold, total);
  };
  for (int64_t number = 0; number < std::ssize(totals); ++number)
    totals[number].add(
        [&](Val total) {
          for (int64_t tap = 0; tap < taps; ++tap)
            total = foldTap(number, tap, total);
          return total;
        },
        taps);
}

void storeWindows(const Frame &frame, const Window &window, Point point, Val first, int64_t count,
                  FoldTap special) {
  FoldOp fold = window.fold;
  unsigned across = frame.orUnit(window.across);
  point.hoist(window.part->values(), fold.getResult());
  point.hoist(fold.getInput());
  Val identity = frame.emitter.identityFor(fold);
  SmallVector<Total, 0> totals;
  for (int64_t number = 0; number < count; ++number)
    totals.emplace_back(fold.getFn(), broadcast(identity, point.laneCount()),
                        frame.structure.space.volume(reducedIndices(fold)));
  point.loopOver(llvm::to_vector_of<unsigned>(fold.getOver().drop_back()), [&](const Point &row) {
    addRowOfTaps(frame, fold, row, across, first, totals, special);
  });
  for (auto [number, total] : llvm::enumerate(totals))
    point.at(across, first + number).with(fold, total.get()).store(window.part->stores);
}

} // namespace tw::emit
