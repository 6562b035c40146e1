// The plain loop nest, which runs any kernel.
//
//   for row in the task's rows:              all of a part's indices but its innermost
//     for vector in the task's piece of that row:
//       evaluate and store                   each reduction is one more loop in here
//
// A task is several short rows, or one piece of a long row.

#include "codegen/cpu/Generators.h"
#include "codegen/cpu/Iteration.h"

namespace tw::cpu {

static void addPart(Frame &frame, const Part &part, TaskList &tasks, int64_t width,
                    int64_t taskSize) {
  const KernelStructure &structure = frame.structure;
  int64_t pieceSize = alignUp(taskSize, width);
  std::optional<unsigned> innermost =
      innermostIndex(StoreOp(part.stores.front()).getOffset(), part.indices);
  unsigned column = frame.orUnit(innermost);
  IndexSet outer = part.indices - IndexSet::of(column);
  Expr rows = structure.space.volume(outer);
  Expr rowsInTask = max(floorDiv(pieceSize, frame.extent(column)), 1);
  Expr pieces = ceilDiv(frame.extent(column), pieceSize);

  tasks.add(ceilDiv(rows, rowsInTask) * pieces, [&](Val task) {
    Span piece = Span::block(frame, column, takeCoordinate(frame, task, pieces), pieceSize);
    Val firstRow = task * frame.evaluate(rowsInTask);
    Point origin(frame);
    origin.hoist(part.values());
    Val endRow = minimum(firstRow + frame.evaluate(rowsInTask), frame.evaluate(rows));
    forEachPoint(frame, origin, outer, firstRow, endRow, [&](Point inRow, Val) {
      inRow.hoist(part.values());
      forEachVector(piece, innermost ? width : 1, [&](const Lanes &lanes) {
        Point point = inRow.along(column, lanes);
        for (StoreOp store : part.stores)
          point.store(store);
      });
    });
  });
}

KernelNeeds emitLoops(Frame &frame, LoopsScheduleAttr schedule) {
  TaskList tasks(frame);
  for (const Part &part : frame.structure.parts)
    addPart(frame, part, tasks, schedule.getLanes(), schedule.getTaskSize());
  return {tasks.size()};
}

void addPlainParts(Frame &frame, TaskList &tasks, int64_t lanes) {
  constexpr int64_t taskSize = 16384; // A microsecond or two of stores.
  for (const Part &part : frame.structure.parts)
    if (frame.structure.isPlain(part))
      addPart(frame, part, tasks, lanes, taskSize);
}

} // namespace tw::cpu
