// Fourier transforms.
//
//   fill the tables, once for each thread
//   for each vector of the task's rows, or for each row if they are few or long:
//     evaluate the rows into scratch memory, and transpose them into the transform's planes
//     transform them
//     transpose the results back, and run the epilogue along each row

#include "codegen/cpu/Generators.h"
#include "codegen/cpu/Transposition.h"
#include "codegen/emit/FourierTransform.h"

namespace tw::cpu {
namespace {

using emit::FourierTransform;

/// A vector of longer rows would leave the second-level cache.
constexpr int64_t longestAcrossLanes = 4096;

FourierTransform::Team oneThread(Emitter &e, int64_t lanes) {
  auto sweep = [&e, lanes](Val outer, Val inner, llvm::function_ref<void(Val, Val)> body) {
    Val last = maximum(inner - lanes, 0);
    e.loop(0, outer, 1,
           [&](Val o) { e.loop(0, inner, lanes, [&](Val i) { body(o, minimum(i, last)); }); });
  };
  return {lanes, sweep, [] {}};
}

/// Moves elements between a transform's planes and its spare memory, where each row has `pitch`.
struct Staging {
  Ptr planeOf(FourierTransform::Planes planes, int64_t element) const {
    return element % parts == 0 ? planes.real : planes.imaginary;
  }

  void toPlanes(Val rows) const {
    FourierTransform::Planes planes = transform.rows();
    Ptr staged = transform.spare();
    Val zeros = e.constant(0, staged.dtype(), lanes);
    auto acrossRows = [&] {
      e.loop(0, elements, lanes, [&](Val first) {
        auto square = llvm::map_to_vector(llvm::seq(lanes), [&](int64_t row) {
          return (staged + (minimum(rows - 1, row) * pitch + first)).load(lanes);
        });
        for (auto [element, vector] : llvm::enumerate(transpose(square))) {
          Val offset = (first / parts + element / parts) * lanes;
          (planeOf(planes, static_cast<int64_t>(element)) + offset).store(vector);
          if (parts == 1)
            (planes.imaginary + offset).store(zeros);
        }
      });
    };
    auto alongRow = [&] {
      e.loop(0, elements / parts, lanes, [&](Val first) {
        Val both = (staged + first * parts).load(lanes * parts);
        auto part = [&](int64_t which) {
          return permute(both, both, llvm::map_to_vector(llvm::seq(lanes), [&](int64_t lane) {
                           return static_cast<int32_t>(lane * parts + which);
                         }));
        };
        (planes.real + first).store(part(0));
        (planes.imaginary + first).store(parts == 1 ? zeros : part(1));
      });
    };
    e.when(width > 1, acrossRows, alongRow);
  }

  void fromPlanes() const {
    FourierTransform::Planes planes = transform.rows();
    Ptr staged = transform.spare();
    auto acrossRows = [&] {
      e.loop(0, elements, lanes, [&](Val first) {
        auto square = llvm::map_to_vector(llvm::seq(lanes), [&](int64_t element) {
          return (planeOf(planes, element) + (first / parts + element / parts) * lanes).load(lanes);
        });
        for (auto [row, vector] : llvm::enumerate(transpose(square)))
          (staged + (row * pitch + first)).store(vector);
      });
    };
    auto alongRow = [&] {
      e.loop(0, (elements + (parts - 1)) / parts, lanes, [&](Val first) {
        auto picks = llvm::map_to_vector(llvm::seq(lanes * parts), [&](int64_t place) {
          return static_cast<int32_t>(place % parts * lanes + place / parts);
        });
        (staged + first * parts)
            .store(permute((planes.real + first).load(lanes),
                           (planes.imaginary + first).load(lanes), picks));
      });
    };
    e.when(width > 1, acrossRows, alongRow);
  }

  Emitter &e;
  const FourierTransform &transform;
  int64_t lanes;
  Val width, pitch;
  /// 1 for real numbers and 2 for complex ones, and the elements that they make in a row.
  int64_t parts;
  Val elements;
};

} // namespace

KernelNeeds emitSpectra(Frame &frame, const Walk &walk, WalkScheduleAttr schedule) {
  Emitter &e = frame.emitter;
  auto op = cast<SpectrumOp>(walk.op);
  // A complex number must fit into a vector.
  int64_t lanes = std::max<int64_t>(schedule.getLanes(), 2);
  int64_t inParts = op.getFromReal() ? 1 : 2;
  int64_t outParts = op.getToReal() ? 1 : 2;
  unsigned along = frame.join(walk.over);
  unsigned place = frame.join(walk.stored);
  Expr length = floorDiv(frame.extent(along), inParts);
  Expr rows = frame.structure.space.volume(walk.rows);
  Expr width =
      1 + (lanes - 1) * isAtMost(length, longestAcrossLanes) * (1 - isAtMost(rows, lanes / 4));
  Expr rowsInTask = roundUp(ceilDiv(schedule.getTaskSize(), max(2 * length, 1)), width);

  Memo memo(frame);
  Ptr memory = frame.allocate(dtypeOf(op), FourierTransform::elementsFor(length, width, lanes));
  FourierTransform transform(frame, oneThread(e, lanes), memory, length, width, op.getInverse());
  memo.unlessHeld(e.constant(0), [&] { transform.prepare(); });

  Val step = frame.evaluate(width);
  Val pitch = frame.evaluate(roundUp(2 * length, lanes) + lanes);
  Val results = frame.evaluate(min(frame.extent(place), length * outParts));
  Val begin = frame.task() * frame.evaluate(rowsInTask);
  Val end = minimum(begin + frame.evaluate(rowsInTask), frame.evaluate(rows));
  e.loop(begin, end, step, [&](Val first) {
    Val stop = minimum(first + step, end);
    auto forEachStaged = [&](unsigned index,
                             llvm::function_ref<void(Point, Ptr, const Lanes &)> body) {
      forEachPoint(frame, Point(frame), walk.rows, first, stop, [&](const Point &row, Val number) {
        Ptr staged = transform.spare() + (number - first) * pitch;
        forEachVector(Span::whole(frame, index), lanes, [&](const Lanes &range) {
          body(row.along(index, range), staged + range.first, range);
        });
      });
    };
    forEachStaged(along, [&](Point point, Ptr staged, const Lanes &) {
      staged.store(broadcast(point.get(op.getInput()), lanes));
    });
    Staging{e, transform, lanes, step, pitch, inParts, frame.evaluate(length * inParts)}.toPlanes(
        stop - first);
    transform.run();
    Staging{e, transform, lanes, step, pitch, outParts, results}.fromPlanes();
    forEachStaged(place, [&](Point point, Ptr staged, const Lanes &range) {
      Val isWithin = provablyAtMost(frame.extent(place), length * outParts)
                         ? Val()
                         : emit::firstLanes(maximum(results - range.first, 0), lanes);
      point.set(op, staged.load(lanes, isWithin));
      point.store(walk.stores);
    });
  });
  return {ceilDiv(rows, rowsInTask)};
}

} // namespace tw::cpu
