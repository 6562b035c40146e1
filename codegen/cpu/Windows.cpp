// Pooling and depthwise convolution.
//
//   for row in the task's rows:              all indices but the two innermost
//     for each tile of windows in the row:   the last may overlap the one before
//       for vector of channels:
//         reduce the windows in registers, and run the epilogue

#include "codegen/cpu/DotProducts.h"
#include "codegen/cpu/Generators.h"
#include "codegen/cpu/Iteration.h"
#include "codegen/emit/WindowReduction.h"

namespace tw::cpu {

/// With VNNI, one instruction adds a product of u8 and i8. The u8 has zeros in the other three
/// bytes of its lane, so those add nothing. It gives null for any other sum.
static Val addByteProduct(FoldOp fold, Point &point, Val total) {
  const emit::Conventions &cpu = total.emitter().conventions;
  MapOp product = definedByMap(fold.getInput(), Fn::Mul);
  if (!cpu.hasByteDot || cpu.isArm || !product || fold.getFn() != Fn::Add || total.lanes() == 1 ||
      dtypeOf(product) != DType::I32 ||
      dtypeOf(narrowBehind(product.getInputs()[0])) != DType::U8 ||
      dtypeOf(narrowBehind(product.getInputs()[1])) != DType::I8)
    return {};
  auto bytesOf = [&](Value factor) {
    return reinterpret(broadcast(point.get(factor), total.lanes()), dtypeOf(narrowBehind(factor)));
  };
  return addByteDots(total, bytesOf(product.getInputs()[0]), bytesOf(product.getInputs()[1]));
}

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
    // No two tasks may store the same window, so a row's rest joins the piece before it.
    Val width = frame.lengthOf(across);
    piece.end = select((piece.begin > 0) & (width - piece.begin < tile), piece.begin,
                       select(width - piece.end < tile, width, piece.end));
    e.loop(firstRow, endRow, 1, [&](Val row) {
      Point inRow = Point(frame).at(outer, row);
      auto sweep = [&](int64_t count) {
        e.loop(piece.begin, piece.end, count, [&](Val next) {
          Val first = minimum(next, piece.end - count);
          forEachVector(Span::whole(frame, window.column), schedule.getLanes(),
                        [&](const Lanes &lanes) {
                          storeWindows(frame, window, inRow.along(window.column, lanes), first,
                                       count, [&](Point &point, Val total) {
                                         return addByteProduct(window.fold, point, total);
                                       });
                        });
        });
      };
      if (tile == 1 || provablyAtMost(tile, frame.extent(across)))
        sweep(tile);
      else
        e.when(frame.lengthOf(across) >= tile, [&] { sweep(tile); }, [&] { sweep(1); });
    });
  });
  addPlainParts(frame, tasks, schedule.getLanes());
  return {tasks.size()};
}

} // namespace tw::cpu
