#include "codegen/emit/WindowReduction.h"

#include "codegen/emit/Total.h"

#include <map>

namespace tw::emit {
namespace {

class WindowTile {
public:
  WindowTile(const Frame &frame, const Window &window, Val first, int64_t count)
      : frame(frame), fold(window.fold), across(frame.orUnit(window.across)),
        lastTap(fold.getOver().back()), first(first), count(count) {}

  void emit(const Part &part, Point point) {
    point.hoist(part.values(), fold.getResult());
    point.hoist(fold.getInput());
    Val identity = frame.emitter.identityFor(fold);
    for (int64_t number = 0; number < count; ++number)
      totals.emplace_back(fold.getFn(), broadcast(identity, point.laneCount()),
                          frame.structure.space.volume(reducedIndices(fold)));
    reduce(point, fold.getOver().drop_back());
    for (auto [number, total] : llvm::enumerate(totals)) {
      Point here = point.at(across, first + number);
      here.set(fold, total.get());
      here.store(part.stores);
    }
  }

private:
  void reduce(const Point &point, ArrayRef<int64_t> outerTaps) {
    if (outerTaps.empty())
      return reduceRow(point);
    frame.emitter.loop(0, frame.evaluate(frame.extent(outerTaps.front())), 1, [&](Val tap) {
      reduce(point.at(outerTaps.front(), tap), outerTaps.drop_front());
    });
  }

  /// The taps along the last axis, unrolled.
  void reduceRow(const Point &point) {
    llvm::DenseMap<Value, std::map<Expr, Val, Expr::Less>> loaded;
    SmallVector<Operation *> ops = frame.structure.slice(fold.getInput());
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
      return here.foldInto(fold, total);
    };
    for (int64_t number = 0; number < count; ++number)
      totals[number].add(
          [&](Val total) {
            for (int64_t tap = 0; tap < taps; ++tap)
              total = foldTap(number, tap, total);
            return total;
          },
          taps);
  }

  const Frame &frame;
  FoldOp fold;
  unsigned across, lastTap;
  Val first;
  int64_t count;
  SmallVector<Total, 0> totals;
};

} // namespace

void storeWindows(const Frame &frame, const Window &window, const Point &point, Val first,
                  int64_t count) {
  WindowTile(frame, window, first, count).emit(*window.part, point);
}

} // namespace tw::emit
