#include "codegen/gpu/cuda/mma/MmaEpilogue.h"

#include "codegen/gpu/cuda/Ptx.h"

namespace tw::gpu {

using ptx::warpThreads;

/// The sums that a thread holds of one patch.
constexpr int64_t sumsInPatch = Epilogue::patchElements / warpThreads;
/// The sums in one access to shared memory.
constexpr int64_t widestAccess = 4;

/// A loop, unless it has one step.
static void repeat(GpuEmitter &e, int64_t count, llvm::function_ref<void(Val)> body) {
  if (count == 1)
    body(e.constant(0));
  else
    e.loop(0, count, 1, body);
}

Epilogue::Epilogue(ThreadGroup &group, const Blocks &blocks, Ptr patches)
    : e(group.e), blocks(blocks), lanes(blocks.lanes()), lane(narrow(group.thread) % warpThreads),
      patch(patches + narrow(group.thread) / warpThreads * patchElements) {}

// Four rows of pairs are written at once, and eight sums apart are read at once. The two swizzles
// keep each from meeting in a bank.
Ptr Epilogue::addressOf(Val row, Val column) const {
  return patch + (column ^ (column >> 5 << 2) ^ (row & 3) << 3) + row * patchColumns;
}

void Epilogue::write(ArrayRef<Val> sums) const {
  for (int64_t first = 0; first < sumsInPatch; first += 2) {
    Ptr upper = addressOf(lane / 4, lane % 4 * 2 | first / 4 * 8);
    (upper + first % 4 / 2 * 8 * patchColumns)
        .aligned(2 * sizeOf(patch.dtype()))
        .store(vectorOf(sums.slice(first, 2)));
  }
}

Val Epilogue::read(const Vector &vector, Load load) const {
  int64_t width = std::min(lanes, widestAccess);
  SmallVector<Val, 2> pieces;
  for (int64_t first = 0; first < lanes; first += width) {
    Ptr address = addressOf(vector.patchRow, vector.patchColumn | first)
                      .aligned(width * sizeOf(patch.dtype()));
    pieces.push_back(load ? load(address, width) : address.load(width));
  }
  return emit::fromLanes(
      lanes, [&](int64_t number) { return laneOf(pieces[number / width], number % width); });
}

// A vector outside the product loads what the nearest one inside does, so no load needs a branch.
Epilogue::Vector Epilogue::prepare(const Block &block, Val row, Val column, Val turn) const {
  const Frame &frame = blocks.frame;
  const MmaProduct &product = blocks.product;
  Val element = narrow(turn) * (warpThreads * lanes) | lane * lanes;
  Val patchRow = element / patchColumns;
  Val patchColumn = element % patchColumns;
  row = row + widen(patchRow);
  column = column + widen(patchColumn);
  Point point =
      block.point.at(blocks.m, minimum(row, frame.evaluate(blocks.rows - 1)))
          .along(product.n, {minimum(column, frame.evaluate(blocks.columns - lanes)), lanes, {}});
  for (Operation *op : frame.structure.slice(product.part->values(), product.sum()))
    if (auto load = dyn_cast<LoadOp>(op))
      point.get(load);
  return {point, row, column, patchRow, patchColumn, turn};
}

void Epilogue::run(const Block &block, const Strips &strips,
                   llvm::function_ref<void(Vector &)> finish, Synchronize synchronize) const {
  auto syncWarp = [&](bool) { ptx::syncWarp(e); };
  if (!synchronize)
    synchronize = syncWarp;
  SmallVector<Val> sums;
  for (const Registers &strip : strips.sums) {
    sums.append(strip.get());
    sums.resize(alignUp(std::ssize(sums), sumsInPatch), sums.back());
  }
  int64_t patches = std::ssize(sums) / sumsInPatch;
  int64_t across = patches / std::ssize(strips.sums);
  Val rows = blocks.frame.evaluate(blocks.rows);
  Val columns = blocks.frame.evaluate(blocks.columns);
  if (int64_t width = strips.sums.front().width(); width % patchColumns != 0)
    columns = minimum(columns, strips.column + width);

  auto runRound = [&](Val strip, Val panel, Val round) {
    Rows own = strips.rowsOf(strip);
    SmallVector<Vector, 0> vectors;
    for (int64_t number = 0; number < vectorsInRound; ++number)
      vectors.push_back(prepare(block, own.first, strips.column + panel * patchColumns,
                                round * vectorsInRound + number));
    e.when(eq(round, 0), [&] {
      // Registers cannot be chosen at run time.
      for (int64_t number = 0; number < patches; ++number)
        e.when(eq(strip * across + panel, number),
               [&] { write(ArrayRef(sums).slice(number * sumsInPatch, sumsInPatch)); });
      synchronize(/*isWritten=*/true);
    });
    for (Vector &vector : vectors)
      e.when((vector.row >= own.lowest) & (vector.row < rows) & (vector.column < columns),
             [&] { finish(vector); });
  };
  repeat(e, std::ssize(strips.sums), [&](Val strip) {
    repeat(e, across, [&](Val panel) {
      repeat(e, sumsInPatch / lanes / vectorsInRound,
             [&](Val round) { runRound(strip, panel, round); });
      synchronize(/*isWritten=*/false);
    });
  });
}

void storeResults(const Blocks &blocks, Point &point, Val sums) {
  const Product &product = blocks.product;
  point.set(product.sum(), sums);
  // Requantising can take longer than the product itself, so its cast gets CUDA's own instruction.
  for (Operation *op : blocks.frame.structure.slice(product.part->values(), product.sum()))
    if (MapOp cast = definedByMap(op->getResult(0), Fn::Cast);
        cast && isByte(dtypeOf(cast)) && dtypeOf(op->getOperand(0)) == DType::F32)
      if (Val floats = point.get(op->getOperand(0)); floats.lanes() % 4 == 0)
        point.set(cast, ptx::saturateToBytes(floats, dtypeOf(cast)));
  point.store(product.part->stores);
}

} // namespace tw::gpu
