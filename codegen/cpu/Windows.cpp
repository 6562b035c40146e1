// Pooling and depthwise convolution.
//
//   for row in the task's rows:              all indices but the two innermost
//     for each tile of windows in the row, and then for each window that is left:
//       for vector of channels:
//         reduce the windows in registers, and run the epilogue

#include "codegen/cpu/Generators.h"
#include "codegen/cpu/Iteration.h"
#include "codegen/emit/WindowReduction.h"

namespace tw::cpu {

KernelNeeds emitWindows(Frame &frame, const Window &window, WindowScheduleAttr schedule) {
  Emitter &e = frame.emitter;
  int64_t tile = schedule.getTile();
  unsigned across = frame.orUnit(window.across);
  IndexSet outer = window.part->indices - IndexSet::of(window.column) - IndexSet::of(across);
  Expr pieceSize =
      roundUp(ceilDiv(schedule.getTaskSize(), max(frame.extent(window.column), 1)), tile);
  RowTasks rows{frame, outer, across, pieceSize, max(floorDiv(pieceSize, frame.extent(across)), 1)};

  TaskList tasks(frame);
  tasks.add(rows.count(), [&](Val task) {
    auto [piece, firstRow, endRow] = rows.shareOf(task);
    e.loop(firstRow, endRow, 1, [&](Val row) {
      Point inRow = Point(frame).at(outer, row);
      auto sweep = [&](Val begin, Val end, int64_t count) {
        e.loop(begin, end, count, [&](Val first) {
          forEachVector(
              Span::whole(frame, window.column), schedule.getLanes(), [&](const Lanes &lanes) {
                storeWindows(frame, window, inRow.along(window.column, lanes), first, count);
              });
        });
      };
      Val rest = piece.end - piece.size() % tile;
      sweep(piece.begin, rest, tile);
      if (!exactDiv(frame.extent(across), tile))
        sweep(rest, piece.end, 1);
    });
  });
  addPlainParts(frame, tasks, schedule.getLanes());
  return {tasks.size()};
}

} // namespace tw::cpu
