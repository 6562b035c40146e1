#include "codegen/gpu/cuda/mma/Blocks.h"

namespace tw::gpu {

Blocks::Blocks(Frame &frame, const MmaProduct &product, int64_t height, int64_t width)
    : frame(frame), product(product), m(frame.join(product.rows)),
      matrices(frame.structure.space.volume(product.batch)), rows(frame.extent(m)),
      columns(frame.extent(product.n)), height(height), width(width),
      rowBlocks(ceilDiv(rows, height)), columnBlocks(ceilDiv(columns, width)) {}

// Blocks are numbered down the columns of a band of rows. Those that run at once then form a rough
// square, whose operands stay in the L2 cache.
Block Blocks::locate(Val number) const {
  constexpr int64_t bandRows = 2048;
  int64_t band = bandRows / height;
  auto narrowSize = [&](const Expr &expr) { return narrow(frame.evaluate(expr)); };
  Val rest = narrow(number);
  Val matrix = constantLike(rest, 0);
  if (matrices != 1) {
    matrix = rest / narrowSize(rowBlocks * columnBlocks);
    rest = rest - matrix * narrowSize(rowBlocks * columnBlocks);
  }
  Val top = rest / narrowSize(band * columnBlocks) * band;
  rest = rest - top * narrowSize(columnBlocks);
  Val down = minimum(narrowSize(rowBlocks) - top, band);
  return {widen(matrix), Point(frame).at(product.batch, widen(matrix)),
          widen(top + rest % down) * height, widen(rest / down) * width};
}

int64_t Blocks::lanes() const {
  constexpr int64_t mostLanes = 8;
  int64_t lanes = mostLanes;
  for (StoreOp store : product.part->stores)
    lanes = std::min(lanes, StridedView::alignment / sizeOf(dtypeOf(store.getValue())));
  while (!exactDiv(columns, lanes))
    lanes /= 2;
  return lanes;
}

Expr countPieces(const Expr &blocks, const Expr &steps, const GpuTarget &target, int64_t limit) {
  // On an H100, adding the pieces up takes about as long as this many steps.
  constexpr int64_t fewestSteps = 8;
  // Powers of two, since clusters of other sizes leave multiprocessors over. A second group on each
  // multiprocessor would cost more than it gains.
  Expr wanted = min(floorDiv(target.multiprocessors, max(blocks, 1)), floorDiv(steps, fewestSteps));
  Expr pieces = 1;
  limit = std::min(limit, steps.asConstant().value_or(INT64_MAX) / fewestSteps);
  for (int64_t power = 2; power <= limit; power *= 2)
    pieces += power / 2 * min(floorDiv(wanted, power), 1);
  return pieces;
}

} // namespace tw::gpu
