#include "codegen/emit/Windows.h"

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
      totals.emplace_back(broadcast(identity, point.laneCount()));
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
    for (auto [number, total] : llvm::enumerate(totals))
      for (int64_t tap = 0; tap < frame.extent(lastTap).constantTerm(); ++tap) {
        Point here = point.at(across, first + number).at(lastTap, frame.emitter.constant(tap));
        for (Operation *op : ops)
          if (auto load = dyn_cast<LoadOp>(op)) {
            Expr moved = Expr::index(across) + static_cast<int64_t>(number);
            Val &known =
                loaded[load][load.getOffset().withIndex(lastTap, tap).withIndex(across, moved)];
            known = known ? known : here.get(load);
            here.set(load, known);
          }
        total.set(here.foldInto(fold, total.get()));
      }
  }

  const Frame &frame;
  FoldOp fold;
  unsigned across, lastTap;
  Val first;
  int64_t count;
  SmallVector<Var> totals;
};

} // namespace

void storeWindows(const Frame &frame, const Window &window, const Point &point, Val first,
                  int64_t count) {
  WindowTile(frame, window, first, count).emit(*window.part, point);
}

} // namespace tw::emit
