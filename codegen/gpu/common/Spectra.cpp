// Fourier transforms. A group takes one row at a time, and its threads share the butterflies of
// each pass. The planes are in scratch memory, where a row of any length fits.

#include "codegen/emit/FourierTransform.h"
#include "codegen/gpu/common/GpuGenerators.h"

namespace tw::gpu {

using emit::FourierTransform;

static FourierTransform::Team teamOf(ThreadGroup &group) {
  auto sweep = [&group](Val outer, Val inner, llvm::function_ref<void(Val, Val)> body) {
    group.e.loop(group.thread, outer * inner, group.size, [&](Val number) {
      Val quotient = number / inner;
      body(quotient, number - quotient * inner);
    });
  };
  return {1, sweep, [&group] { group.e.globalBarrier(); }};
}

Expr emitSpectra(ThreadGroup &group, const Walk &walk) {
  // More groups than fill a large GPU would only take more memory, which the second limit bounds.
  constexpr int64_t mostGroups = 1024;
  constexpr int64_t mostElements = int64_t{1} << 25;
  Frame &frame = group.frame;
  GpuEmitter &e = group.e;
  auto op = cast<SpectrumOp>(walk.op);
  const IndexSpace &space = frame.structure.space;
  int64_t inParts = op.getFromReal() ? 1 : 2;
  int64_t outParts = op.getToReal() ? 1 : 2;
  Expr length = floorDiv(space.volume(walk.over), inParts);
  Expr rows = space.volume(walk.rows);
  Expr elements = FourierTransform::elementsFor(length, 1, 1);
  Expr groups = min(min(rows, mostGroups), max(floorDiv(mostElements, elements), 1));
  Ptr memory =
      frame.allocate(dtypeOf(op), groups * elements) + frame.task() * frame.evaluate(elements);
  FourierTransform transform(frame, teamOf(group), memory, length, 1, op.getInverse());
  transform.prepare();

  Val points = frame.evaluate(length);
  e.loop(frame.task(), frame.evaluate(rows), frame.evaluate(groups), [&](Val number) {
    Point row = Point(frame).at(walk.rows, number);
    e.loop(group.thread, points, group.size, [&](Val k) {
      auto part = [&](int64_t which) {
        return row.at(walk.over, k * inParts + which).get(op.getInput());
      };
      (transform.rows().real + k).store(part(0));
      (transform.rows().imaginary + k).store(inParts == 1 ? e.constant(0, dtypeOf(op)) : part(1));
    });
    e.globalBarrier();
    transform.run();
    e.loop(group.thread, frame.evaluate(space.volume(walk.stored)), group.size, [&](Val place) {
      Val k = place / outParts;
      auto part = [&](Ptr plane) { return (plane + k).load(1, k < points); };
      Val value = select(eq(place, k * outParts), part(transform.rows().real),
                         part(transform.rows().imaginary));
      row.at(walk.stored, place).with(op, value).store(walk.stores);
    });
    e.globalBarrier();
  });
  return groups;
}

} // namespace tw::gpu
