// Matrix products and convolutions.
//
//   a task is one block of columns, and some rows
//   for each block of the depth:
//     pack the left operand, unless its rows are contiguous as they are
//     pack the right operand, unless it is a weight that was packed ahead
//     for each tile of rows:           these stay in L1
//       for each strip of columns:     these stream from L2, and the next block is prefetched
//         add the tile's sums
//       after the last block of the depth, run the epilogue on the rows
//
// A convolution's row is one window, which lies in memory as one run for each tap. The tile reads
// the runs where they are, through a table of offsets for the rows and another for the runs.
//
// Each sum runs along the depth in an order that depends on the schedule alone.

#include "codegen/cpu/DeepSums.h"
#include "codegen/cpu/Epilogue.h"
#include "codegen/cpu/Panels.h"
#include "codegen/cpu/Transposition.h"

#include <numeric>

namespace tw::cpu {
namespace {

/// Scratch memory that all of a kernel's products share, since a task runs only one of them.
struct Buffers {
  Ptr lhs, rhs, sums, rowOffsets, runOffsets;
};

using Operands = TileFunction::Arguments;
/// The bytes that an unrolled group of steps reads from one panel.
constexpr int64_t groupBytes = RegisterTile::unroll * rt::panelBytes;

class ProductGenerator {
public:
  ProductGenerator(Frame &frame, const Product &product, ProductScheduleAttr schedule, Memo memo)
      : frame(frame), memo(memo), structure(frame.structure), product(product), schedule(schedule),
        e(frame.emitter), dtype(dtypeOf(product.lhs)),
        rhsType(schedule.getPrepacked() ? dtypeOf(product.packableRhs(structure)) : dtype),
        lanes(schedule.getLanes()), tileM(schedule.getTileM()), tileN(schedule.getTileN()),
        blockM(alignUp(schedule.getBlockM(), tileM)), blockN(alignUp(schedule.getBlockN(), tileN)),
        blockK(schedule.getBlockK()), paddedK(alignUp(blockK, lanes) + lanes),
        panelWidth(rt::panelBytes / sizeOf(rhsType)), m(frame.join(product.rows)),
        run(frame.join(product.taps)), fullDepth(frame.extent(run) * frame.extent(product.k)),
        tile{dtype, rhsType, lanes, product.rows.empty() ? 1 : tileM, tileN / lanes},
        epilogue(frame, product, blockM), deepSums(frame, product, blockM * blockN, lanes) {}

  Buffers allocate(bool packsLhs) const {
    return {
        frame.allocate(dtype, packsLhs ? alignUp(blockM, lanes) * paddedK : 0),
        frame.allocate(dtype, schedule.getPrepacked() ? 0 : alignUp(blockN, panelWidth) * paddedK),
        frame.allocate(dtype, blockM * blockN), frame.allocate(DType::I64, blockM),
        frame.allocate(DType::I64, blockK)};
  }

  void emit(const Buffers &shared, TaskList &tasks, KernelNeeds &needs) {
    Expr isThin = schedule.getPrepacked() ? 0 : addThinProduct(frame, product, tasks, lanes);
    if (isThin == 1)
      return;
    buffers = shared;
    if (!isShallow())
      needs.share(tile);
    if (hasTail())
      needs.share(tailTile());
    if (schedule.getPrepacked())
      weights = prepack(frame, product, needs);

    Expr rowBlocks = ceilDiv(frame.extent(m), blockM);
    Expr columnBlocks = ceilDiv(frame.extent(product.n), blockN);
    Expr blocks = structure.space.volume(product.batch) * rowBlocks * columnBlocks;
    Expr cuts = piecesOfBlock(blocks, ceilDiv(frame.extent(m), rowBlocks));
    Val firstTask = frame.evaluate(tasks.size());
    tasks.add((1 - isThin) * blocks * cuts, [&](Val task) {
      auto [cut, columnBlock] = decodeTask(task, cuts, columnBlocks);
      Val rowBlock = takeCoordinate(frame, task, rowBlocks);
      rhsKey = firstTask + task * frame.evaluate(columnBlocks) + columnBlock;
      Span columns = Span::block(frame, product.n, columnBlock, blockN);
      Span rows = rowsOf(rowBlock * frame.evaluate(cuts) + cut, rowBlocks * cuts);
      Point point = Point(frame).at(product.batch, task);
      point.hoist(product.part->values(), product.sum());
      locateRows(point, rows);
      forEachDepthBlock(rows, [&](const Depth &depth) { emitBlock(point, rows, columns, depth); });
    });
  }

private:
  /// One block of the depth: several whole runs, or a piece of one.
  struct Depth {
    Span runs, along;
    /// Counted over all runs.
    Val begin, end;
  };

  /// Decodes a task index into its piece of a row block and its column block, and leaves the rest
  /// of the index in `task`. A thread runs neighbouring tasks, which share their columns. If the
  /// results are larger than the weights, the tasks share their rows instead, so that the next
  /// layer finds those rows in the same core's cache.
  std::pair<Val, Val> decodeTask(Val &task, const Expr &cuts, const Expr &columnBlocks) {
    Val cut = takeCoordinate(frame, task, cuts);
    Val columnBlock = takeCoordinate(frame, task, columnBlocks);
    piece = cut;
    pieces = frame.evaluate(cuts);
    if (!weights || columnBlocks == 1)
      return {cut, columnBlock};
    Val sharesRows = frame.lengthOf(m) >= frame.evaluate(fullDepth);
    Val number = columnBlock * pieces + cut;
    Val column = takeCoordinate(frame, number, columnBlocks);
    piece = select(sharesRows, 0, piece);
    pieces = select(sharesRows, 1, pieces);
    return {select(sharesRows, number, cut), select(sharesRows, column, columnBlock)};
  }

  /// The `number`th of `count` runs of whole tiles, which are as even as can be.
  Span rowsOf(Val number, const Expr &count) const {
    Expr tiles = ceilDiv(frame.extent(m), tile.maxRows);
    auto start = [&](Val position) {
      Val tileNumber = frame.evaluate(floorDiv(Expr::index(0) * tiles, count),
                                      [&](unsigned) { return position; });
      return minimum(tileNumber * tile.maxRows, frame.lengthOf(m));
    };
    return {m, start(number), start(number + 1)};
  }

  /// Where there are few blocks, each one's rows are cut into pieces for different tasks. Those
  /// that one thread runs in a row share the right operand, so cutting costs little.
  Expr piecesOfBlock(const Expr &blocks, const Expr &rows) const {
    constexpr int64_t wantedTasks = 32;    // A few for each of many threads.
    constexpr int64_t leastWork = 1 << 16; // Multiply-adds, in about two microseconds.
    // What each piece does with the right operand takes this many tiles to repay.
    constexpr int64_t forFetching = 4;
    constexpr int64_t forPacking = 16;
    int64_t fewestRows = (weights || hasOneDepthBlock() ? forFetching : forPacking) * tile.maxRows;
    Expr work = rows * min(frame.extent(product.n), blockN) * fullDepth;
    return max(min(ceilDiv(wantedTasks, blocks),
                   min(floorDiv(rows, fewestRows), floorDiv(work, leastWork))),
               1);
  }

  bool hasOneDepthBlock() const {
    return provablyAtMost(fullDepth, blockK) && (product.taps.empty() || fullDepth.asConstant());
  }

  bool hasTail() const { return !exactDiv(frame.extent(product.n), tileN); }

  /// The tile for the last strip. If the width is known, it has only the vectors that are needed.
  TileFunction tailTile() const {
    TileFunction tail = tile;
    if (int64_t rest = mod(frame.extent(product.n), tileN).asConstant().value_or(0))
      tail.vectors = llvm::divideCeilSigned(rest, lanes);
    return tail;
  }

  /// True if calling the tile and passing its sums through memory would rival the arithmetic.
  bool isShallow() const {
    // Here the call and the epilogue cost about a twentieth.
    constexpr int64_t shallow = 256;
    // An inline tile always has all of its rows, so a deeper one pays only where the missing rows
    // are known to be a small share.
    constexpr int64_t deeper = 1024;
    constexpr int64_t manyRows = 256;
    int64_t deepest = frame.extent(m).asConstant().value_or(0) >= manyRows ? deeper : shallow;
    return fullDepth.asConstant().value_or(INT64_MAX) <= std::min(deepest, blockK) &&
           !product.rows.empty() && epilogue.isCheap();
  }

  /// There is one block even for a depth of zero, whose sums are zeros.
  void forEachDepthBlock(const Span &rows, llvm::function_ref<void(const Depth &)> body) const {
    Expr length = frame.extent(product.k);
    Expr size = deepSums.blockSize(blockK);
    Expr runsInBlock = length.asConstant() ? max(floorDiv(size, length), 1) : 1;
    Expr pieces = max(ceilDiv(length, size), 1);
    Val blocks = frame.evaluate(max(ceilDiv(frame.extent(run), runsInBlock), 1) * pieces);
    e.loop(0, blocks, 1, [&](Val block) {
      deepSums.beforeBlock(block, blocks, buffers.sums, rows.size() * blockN);
      Span along = Span::block(frame, product.k, takeCoordinate(frame, block, pieces), size);
      Span runs = Span::block(frame, run, block, runsInBlock);
      Val begin = runs.begin * frame.evaluate(length) + along.begin;
      body({runs, along, begin, begin + runs.size() * along.size()});
    });
  }

  void locateRows(const Point &point, const Span &rows) const {
    LoadOp load = product.directLhs();
    Point start = point.at(run, e.constant(0)).at(product.k, e.constant(0));
    forEachPoint(
        frame, start, product.rows, rows.begin, rows.end, [&](const Point &here, Val number) {
          Val row = number - rows.begin;
          (buffers.rowOffsets + row).store(load ? here.scalar(load.getOffset()) : row * paddedK);
          epilogue.noteRow(here, row);
        });
  }

  /// Calls `body` at each run of the block, with how deep in the block that starts.
  void forEachRun(const Point &point, const Depth &depth,
                  llvm::function_ref<void(const Point &, Val number, Val done)> body) const {
    e.loop(0, depth.runs.size(), 1, [&](Val number) {
      body(point.at(run, depth.runs.begin + number), number, number * depth.along.size());
    });
  }

  /// Returns what the rows' and the runs' offsets count from.
  Ptr prepareLhs(const Point &point, const Span &rows, const Depth &depth) const {
    LoadOp load = product.directLhs();
    forEachRun(point, depth, [&](const Point &inRun, Val number, Val done) {
      if (load) {
        Expr offset = 0;
        for (unsigned tap : product.taps.list())
          offset += load.getOffset().strideOf(tap).value_or(0) * Expr::index(tap);
        return (buffers.runOffsets + number).store(inRun.scalar(offset));
      }
      (buffers.runOffsets + number).store(done);
      copyBlock(frame, inRun, product.lhs, rows, depth.along, lanes,
                [&](Val row, Val k) { return buffers.lhs + (row * paddedK + done + k); });
    });
    return load ? frame.buffer(load.getBuffer()) + depth.along.begin : buffers.lhs;
  }

  /// The packed weights of the matrix at `point`, from row `k` on.
  Ptr weightsAt(const Point &point, Val k) const {
    Expr matrix = 0;
    for (unsigned index : (product.batch & structure.indicesOf(product.rhs)).list())
      matrix = matrix * frame.extent(index) + Expr::index(index);
    Expr matrixSize = roundUp(frame.extent(product.n), panelWidth) * fullDepth;
    return weights + (point.scalar(matrix * matrixSize) + k * panelWidth);
  }

  void packRhs(const Point &point, const Span &columns, const Depth &depth) const {
    auto pack = [&] {
      forEachRun(point, depth, [&](const Point &inRun, Val, Val done) {
        copyBlock(frame, inRun, product.rhs, depth.along, columns, lanes, [&](Val k, Val column) {
          return inPanels(buffers.rhs, column, paddedK) + (done + k) * panelWidth;
        });
      });
    };
    if (hasOneDepthBlock())
      return memo.unlessHeld(rhsKey, pack);
    memo.forget();
    pack();
  }

  void emitBlock(const Point &point, const Span &rows, const Span &columns, const Depth &depth) {
    Operands operands{.runs = depth.runs.size(),
                      .depth = depth.along.size(),
                      .lhs = prepareLhs(point, rows, depth),
                      .runOffsets = buffers.runOffsets,
                      .sumStride = e.constant(blockN),
                      .resumes = depth.begin > 0,
                      .ahead = e.constant(0),
                      .aheadStep = e.constant(0)};
    // An inline tile unrolls the last steps of a depth that it can see.
    if (std::optional<int64_t> length = frame.extent(product.k).asConstant(); length && isShallow())
      operands.depth = e.constant(*length);
    Val isLastBlock = depth.end >= frame.evaluate(fullDepth);
    Val tiles = (rows.size() + (tile.maxRows - 1)) / tile.maxRows;
    int64_t panels = llvm::divideCeilSigned(tileN, panelWidth);
    if (weights) {
      // What comes next is these columns' next block, or the next task's first. Each tile of rows,
      // in this task and in the block's other pieces, fetches a share of one panel in each strip.
      Val nextColumns = panelDepth() * (blockN * sizeOf(rhsType)) - depth.begin * rt::panelBytes;
      operands.ahead = select(isLastBlock, nextColumns, (depth.end - depth.begin) * rt::panelBytes);
      Val shares = maximum(tiles * pieces / panels, 1);
      operands.aheadStep = (shares + (groupBytes - 1)) / shares;
    } else {
      packRhs(point, columns, depth);
    }

    forEachEvenTile(rows.size(), tile.maxRows, [&](Val number, Val row, Val count) {
      Operands ofTile = operands;
      ofTile.rows = count;
      ofTile.rowOffsets = buffers.rowOffsets + row;
      ofTile.sums = hasOneDepthBlock() ? buffers.sums : buffers.sums + row * blockN;
      Val step = operands.aheadStep;
      Val turn = piece * tiles + number;
      ofTile.ahead = ofTile.ahead + turn % panels * panelDepth() * rt::panelBytes +
                     minimum(turn / panels * step, groupBytes - step) *
                         ((depth.end - depth.begin) / RegisterTile::unroll);
      emitTileOfRows(point, row, columns, depth, ofTile);
    });
  }

  Val panelDepth() const { return frame.evaluate(weights ? fullDepth : paddedK); }

  /// `operands` are those of the first strip, without its right operand.
  void emitTileOfRows(const Point &point, Val firstRow, const Span &columns, const Depth &depth,
                      const Operands &operands) const {
    Ptr panels = weights ? weightsAt(point, depth.begin) : buffers.rhs;
    auto stripAt = [&](Val column) {
      Operands strip = operands;
      Val within = column - columns.begin;
      strip.sums = strip.sums + within;
      // Past the last column a vector repeats an earlier one, and its sums are not used.
      for (int64_t offset = 0; offset < tileN; offset += lanes) {
        Val first = weights ? column : within;
        bool mayBePast = !frame.extent(product.n).asConstant();
        first = mayBePast ? select(column + offset < columns.end, first + offset, first)
                          : first + offset;
        strip.rhs.push_back(inPanels(panels, first, panelDepth()));
      }
      return strip;
    };
    // Missing rows repeat the last.
    SmallVector<Epilogue::Row, 0> results;
    SmallVector<Val> rowOffsets;
    for (int64_t row = 0; row < tile.maxRows; ++row) {
      Val number = minimum(operands.rows - 1, row);
      results.push_back(epilogue.row(point, firstRow + number));
      rowOffsets.push_back((operands.rowOffsets + number).load());
    }

    Val isLastBlock = depth.end >= frame.evaluate(fullDepth);
    Span rest = columns;
    rest.multipleOf = std::gcd(columns.multipleOf, tileN);
    rest.begin = hasTail() ? columns.end - columns.size() % tileN : columns.end;
    e.loop(columns.begin, rest.begin, tileN, [&](Val column) {
      e.when(isLastBlock, [&] {
        for (const Epilogue::Row &row : results)
          row.prefetch(column, tileN);
      });
      if (!isShallow())
        return tile.call(stripAt(column));
      tile.multiply(stripAt(column), tileM, [&](int64_t row) { return rowOffsets[row]; })
          .forEach([&](int64_t row, int64_t vector, Val sum) {
            results[row].finish({column + vector * lanes, lanes, {}}, sum);
          });
    });
    if (hasTail())
      e.when(rest.size() > 0, [&] { tailTile().call(stripAt(rest.begin)); });
    if (isShallow() && !hasTail())
      return;
    const Span &unfinished = isShallow() ? rest : columns;
    e.when(isLastBlock & (unfinished.size() > 0), [&] {
      finishRows(point, firstRow, operands.rows, unfinished,
                 operands.sums + (unfinished.begin - columns.begin));
    });
  }

  void finishRows(const Point &point, Val firstRow, Val count, const Span &columns,
                  Ptr sums) const {
    e.loop(0, count, 1, [&](Val number) {
      Epilogue::Row row = epilogue.row(point, firstRow + number);
      forEachWideVector(columns, lanes, epilogue.vectorsAtOnce(), [&](const Lanes &range) {
        row.finish(range,
                   (sums + (number * blockN + range.first - columns.begin)).load(range.count));
      });
    });
  }

  Frame &frame;
  Memo memo;
  const KernelStructure &structure;
  const Product &product;
  ProductScheduleAttr schedule;
  Emitter &e;
  DType dtype, rhsType;
  int64_t lanes, tileM, tileN, blockM, blockN, blockK;
  /// A packed block's depth. Its spare vector takes a run's tail, and spreads rows over L1's sets.
  int64_t paddedK;
  int64_t panelWidth;
  unsigned m, run;
  Expr fullDepth;
  TileFunction tile;
  Epilogue epilogue;
  DeepSums deepSums;
  Buffers buffers;
  Ptr weights;
  /// Equal for the tasks that have the same right operand.
  Val rhsKey;
  /// This task's position among the neighbouring tasks that share its columns, and their number.
  Val piece, pieces;
};

} // namespace

KernelNeeds emitProducts(Frame &frame, ArrayRef<Product> products, ProductScheduleAttr schedule) {
  KernelNeeds needs;
  TaskList tasks(frame);
  Memo memo(frame);
  Buffers buffers = ProductGenerator(frame, products.front(), schedule, memo)
                        .allocate(!llvm::all_of(products, std::mem_fn(&Product::directLhs)));
  for (const Product &product : products)
    ProductGenerator(frame, product, schedule, memo).emit(buffers, tasks, needs);
  addPlainParts(frame, tasks, schedule.getLanes());
  needs.tasks = tasks.size();
  return needs;
}

} // namespace tw::cpu
