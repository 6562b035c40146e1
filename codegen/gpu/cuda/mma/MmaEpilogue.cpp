#include "codegen/gpu/cuda/mma/MmaEpilogue.h"

#include "codegen/gpu/cuda/Ptx.h"
#include "ir/analysis/Quantizer.h"

#include <cmath>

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
SmallVector<Epilogue::Vector, 0> Epilogue::locateRound(const Block &block, Val firstRow,
                                                       Val round) const {
  SmallVector<Vector, 0> vectors;
  for (int64_t number = 0; number < vectorsInRound; ++number) {
    Val turn = round * vectorsInRound + number;
    Val element = narrow(turn) * (warpThreads * lanes) | lane * lanes;
    Val row = firstRow + widen(element / patchColumns);
    Point point = block.point.at(blocks.m, minimum(row, blocks.frame.evaluate(blocks.rows - 1)));
    vectors.push_back({point, row, {}, element / patchColumns, element % patchColumns, turn});
  }
  return vectors;
}

void Epilogue::startLoads(Vector &vector, Val firstColumn) const {
  const Frame &frame = blocks.frame;
  const MmaProduct &product = blocks.product;
  vector.column = firstColumn + widen(vector.patchColumn);
  vector.point = vector.point.along(
      product.n, {minimum(vector.column, frame.evaluate(blocks.columns - lanes)), lanes, {}});
  for (Operation *op : frame.structure.slice(product.part->values(), product.sum()))
    if (auto load = dyn_cast<LoadOp>(op))
      vector.point.get(load);
}

void Epilogue::run(const Block &block, const Strips &strips, Visit finish, Synchronize synchronize,
                   Visit start) const {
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

  auto runRound = [&](Val strip, Val panel, Val round, SmallVector<Vector, 0> vectors) {
    Rows own = strips.rowsOf(strip);
    if (vectors.empty())
      vectors = locateRound(block, own.first, round);
    for (Vector &vector : vectors)
      startLoads(vector, strips.column + panel * patchColumns);
    e.when(eq(round, 0), [&] {
      // Registers cannot be chosen at run time.
      for (int64_t number = 0; number < patches; ++number)
        e.when(eq(strip * across + panel, number),
               [&] { write(ArrayRef(sums).slice(number * sumsInPatch, sumsInPatch)); });
      synchronize(/*isWritten=*/true);
    });
    if (start)
      llvm::for_each(vectors, start);
    for (Vector &vector : vectors)
      e.when((vector.row >= own.lowest) & (vector.row < rows) & (vector.column < columns),
             [&] { finish(vector); });
  };
  int64_t rounds = sumsInPatch / lanes / vectorsInRound;
  repeat(e, std::ssize(strips.sums), [&](Val strip) {
    // Finding a row's pixel may take divisions, so the strip's patches share that where they can.
    SmallVector<Vector, 0> located;
    if (rounds == 1)
      located = locateRound(block, strips.rowsOf(strip).first, e.constant(0));
    repeat(e, across, [&](Val panel) {
      repeat(e, rounds, [&](Val round) { runRound(strip, panel, round, located); });
      synchronize(/*isWritten=*/false);
    });
  });
}

/// `round(steps) + zero`, where that is small. Adding and subtracting a number with no bits after
/// the point rounds to even, and is four times as fast as the instruction that does.
static Val roundAndShift(Val steps, double zero) {
  constexpr double shifter = 0x1.8p23;
  return steps + shifter + (zero - shifter);
}

/// Sets the product's dot, and then each cast of f32 to bytes. Requantising can take longer than
/// the product itself, so those get CUDA's own instruction.
static void setSums(const Blocks &blocks, Point &point, Val sums) {
  const Product &product = blocks.product;
  point.set(product.sum(), sums);
  for (Operation *op : blocks.frame.structure.slice(product.part->values(), product.sum())) {
    MapOp cast = definedByMap(op->getResult(0), Fn::Cast);
    if (!cast || !isByte(dtypeOf(cast)) || dtypeOf(op->getOperand(0)) != DType::F32)
      continue;
    std::optional<Quantizer> quantizer = Quantizer::match(cast);
    double zero = quantizer && quantizer->zero ? splatOf(quantizer->zero).value_or(infinity) : 0;
    Val floats = quantizer && std::abs(zero) <= UINT8_MAX && std::trunc(zero) == zero
                     ? roundAndShift(point.get(quantizer->steps), zero)
                     : point.get(op->getOperand(0));
    if (floats.lanes() % 4 == 0)
      point.set(cast, ptx::saturateToBytes(floats, dtypeOf(cast)));
  }
}

void Epilogue::prefetch(const Block &block, Val row, int64_t width) const {
  constexpr int64_t lineBytes = 128;
  constexpr int64_t threadsInRow = warpThreads / patchRows;
  const Frame &frame = blocks.frame;
  const MmaProduct &product = blocks.product;
  Point point = block.point.at(
      blocks.m, minimum(row + widen(lane % patchRows), frame.evaluate(blocks.rows - 1)));
  for (Operation *op : frame.structure.slice(product.part->values(), product.sum())) {
    auto load = dyn_cast<LoadOp>(op);
    if (!load || load.getOffset().strideOf(product.n) != 1 ||
        (load.getOffset().indices() & product.rows).empty())
      continue;
    int64_t line = lineBytes / sizeOf(dtypeOf(load));
    for (int64_t first = 0; first < width; first += threadsInRow * line) {
      Val column =
          minimum(block.column + minimum(first + widen(lane / patchRows) * line, width - 1),
                  frame.evaluate(blocks.columns - 1));
      ptx::prefetch(frame.buffer(load.getBuffer()) +
                    point.at(product.n, column).scalar(load.getOffset()));
    }
  }
}

void Epilogue::store(const Block &block, const Strips &strips) const {
  const Product &product = blocks.product;
  auto isHarmless = [](Operation *op) {
    auto map = dyn_cast<MapOp>(op);
    return isa<LoadOp, ConstantOp>(op) || (map && !map.canFail());
  };
  // Products of bytes spend much of their time here. With no branch between a round's vectors, the
  // arithmetic of each hides the latency of the others.
  if (product.isInteger() &&
      llvm::all_of(blocks.frame.structure.slice(product.part->values(), product.sum()), isHarmless))
    return run(
        block, strips, [&](Vector &vector) { vector.point.store(product.part->stores); }, nullptr,
        [&](Vector &vector) { setSums(blocks, vector.point, read(vector)); });
  run(block, strips, [&](Vector &vector) { storeResults(blocks, vector.point, read(vector)); });
}

void storeResults(const Blocks &blocks, Point &point, Val sums) {
  setSums(blocks, point, sums);
  point.store(blocks.product.part->stores);
}

} // namespace tw::gpu
