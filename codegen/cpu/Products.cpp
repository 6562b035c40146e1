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
// A product with siblings adds the sums of each of them before its epilogue.
//
// With AMX, a `MatrixTile` takes 32 packed rows through all strips, unless the call has few rows.
//
// The depth is counted in the tile's steps, which take one float, two bf16 or four bytes each.
//
// Each sum runs along the depth in an order that depends on the schedule alone.

#include "codegen/cpu/DeepSums.h"
#include "codegen/cpu/Epilogue.h"
#include "codegen/cpu/LeftOperand.h"
#include "codegen/cpu/MatrixTile.h"
#include "codegen/cpu/Panels.h"

#include <numeric>

namespace tw::cpu {
namespace {

/// Scratch memory that all of a kernel's products share, since a task runs only one of them.
struct Buffers {
  LeftOperand::Buffers lhs;
  Ptr rhs, staging, sums, lastSteps;
};

using Operands = TileFunction::Arguments;
/// The bytes that an unrolled group of steps reads from one panel.
constexpr int64_t groupBytes = RegisterTile::unroll * rt::panelBytes;

class ProductGenerator {
public:
  ProductGenerator(Frame &frame, const Product &product, ProductScheduleAttr schedule, Memo memo)
      : frame(frame), memo(memo), structure(frame.structure), product(product), schedule(schedule),
        e(frame.emitter), step(MultiplyStep::of(product, schedule)), lanes(schedule.getLanes()),
        tileM(schedule.getTileM()), tileN(schedule.getTileN()),
        hasMatrix(schedule.getMatrixTiles()),
        rowsAtOnce(hasMatrix ? MatrixTile::maxRows : rowsOfTile()),
        blockM(alignUp(schedule.getBlockM(), hasMatrix ? rowsAtOnce : tileM)),
        blockN(alignUp(schedule.getBlockN(), tileN)),
        blockK(alignUp(schedule.getBlockK(), step.depth() > 1 ? LeftOperand::narrowLanes : 1)),
        paddedK(alignUp(blockK / step.depth(), lanes) + lanes),
        panelWidth(rt::panelBytes / sizeOf(step.panelType())), m(frame.join(product.rows)),
        run(frame.join(product.taps)), stepsInRun(ceilDiv(frame.extent(product.k), step.depth())),
        fullDepth(frame.extent(run) * stepsInRun), tile{step, lanes, rowsOfTile(), tileN / lanes},
        lhs(frame, product, step, lanes, blockK, hasMatrix), epilogue(frame, product, blockM),
        deepSums(frame, product, blockM * blockN, lanes) {}

  bool packsLhs() const { return lhs.isPacked(); }

  Buffers allocate(bool packsLhs) const {
    int64_t columns = schedule.getPrepacked() ? 0 : alignUp(blockN, panelWidth);
    return {lhs.allocate(frame, blockM, packsLhs),
            frame.allocate(step.panelType(), columns * paddedK),
            frame.allocate(DType::U8, product.isInteger() ? columns * alignUp(blockK, lanes) : 0),
            frame.allocate(step.sums, blockM * blockN * (1 + std::ssize(product.siblings))),
            frame.allocate(step.panelType(), hasMatrix ? blockN * MatrixTile::side : 0)};
  }

  void emit(const Buffers &shared, TaskList &tasks, KernelNeeds &needs) {
    Expr isThin = schedule.getPrepacked() ? 0 : addThinProduct(frame, product, tasks, lanes);
    if (isThin == 1)
      return;
    buffers = shared;
    if (hasMatrix)
      needs.share(MatrixTile{step});
    if (usesMatrix() != 1 && !isShallow())
      needs.share(tile);
    if (usesMatrix() != 1 && hasTail())
      needs.share(tailTile());
    if (usesMatrix() != 1 && hasUnknownTail())
      needs.share(narrowTile());
    if (schedule.getPrepacked()) {
      weights = prepack(frame, product, needs, step.depth()).as(step.panelType());
      for (const Product &sibling : product.withSiblings())
        if (sibling.dot != product.dot)
          siblingWeights.push_back(
              prepack(frame, sibling, needs, step.depth()).as(step.panelType()));
    }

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
      lhsKey = firstTask + task * frame.evaluate(rowBlocks) + rowBlock;
      lhsPiece = cut;
      if (keepsLhs())
        buffers.lhs = lhs.from(shared.lhs, rows.begin - rowsOf(rowBlock, rowBlocks).begin);
      Point point = Point(frame).at(product.batch, task);
      point.hoist(product.part->values(), product.sum());
      locateRows(point, rows);
      when(usesMatrix(), [&] { MatrixTile::reserveRegisters(e); });
      forEachDepthBlock(rows, [&](const DepthBlock &depth) {
        if (lhs.isPacked())
          packLhs(point, rows, depth);
        if (!weights)
          packRhs(point, columns, depth);
        when(usesMatrix(), [&] { emitMatrixBlock(point, rows, columns, depth); });
        when(1 - usesMatrix(), [&] { emitBlock(point, rows, columns, depth); });
      });
      when(usesMatrix(), [&] { MatrixTile::releaseRegisters(e); });
    });
  }

private:
  int64_t rowsOfTile() const { return product.rows.empty() ? 1 : tileM; }

  /// 1 in the calls that take the matrix registers, and 0 in the others.
  Expr usesMatrix() const { return hasMatrix ? 1 - isAtMost(frame.extent(m), tileM) : 0; }

  /// Emits no branch, or nothing, if `flag` is known.
  void when(const Expr &flag, llvm::function_ref<void()> body) const {
    if (flag == 1)
      body();
    else if (flag != 0)
      e.when(ne(frame.evaluate(flag), 0), body);
  }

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
    int64_t resultSize = sizeOf(dtypeOf(product.part->values().front()));
    Val sharesRows =
        frame.lengthOf(m) * resultSize >= frame.evaluate(fullDepth * sizeOf(step.panelType()));
    Val number = columnBlock * pieces + cut;
    Val column = takeCoordinate(frame, number, columnBlocks);
    piece = select(sharesRows, 0, piece);
    pieces = select(sharesRows, 1, pieces);
    return {select(sharesRows, number, cut), select(sharesRows, column, columnBlock)};
  }

  /// The `number`th of `count` runs of whole tiles, which are as even as can be.
  Span rowsOf(Val number, const Expr &count) const {
    Expr tiles = ceilDiv(frame.extent(m), rowsAtOnce);
    auto start = [&](Val position) {
      Val tileNumber = frame.evaluate(floorDiv(Expr::index(0) * tiles, count),
                                      [&](unsigned) { return position; });
      return minimum(tileNumber * rowsAtOnce, frame.lengthOf(m));
    };
    return {m, start(number), start(number + 1)};
  }

  /// Where there are few blocks, each one's rows are cut into pieces for different tasks. Those
  /// that one thread runs in a row share the right operand, so cutting costs little.
  Expr piecesOfBlock(const Expr &blocks, const Expr &rows) const {
    constexpr int64_t wantedTasks = Memo::mostPieces;  // A few for each of many threads.
    int64_t leastWork = hasMatrix ? 1 << 19 : 1 << 16; // Multiply-adds, in about two microseconds.
    // What each piece does with the right operand takes this many tiles to repay.
    constexpr int64_t forFetching = 4;
    constexpr int64_t forPacking = 16;
    int64_t fewestRows = alignUp(
        (weights || hasOneDepthBlock() ? forFetching : forPacking) * tile.maxRows, rowsAtOnce);
    Expr work = rows * min(frame.extent(product.n), blockN) * fullDepth;
    return max(min(ceilDiv(wantedTasks, blocks),
                   min(floorDiv(rows, fewestRows), floorDiv(work, leastWork))),
               1);
  }

  bool hasOneDepthBlock() const {
    return provablyAtMost(fullDepth, blockK / step.depth()) &&
           (product.taps.empty() || fullDepth.asConstant());
  }

  /// True if a thread packs a block of rows once, for all the blocks of columns that it runs.
  bool keepsLhs() const {
    return weights && lhs.isPacked() && lhs.packsRowByRow() && hasOneDepthBlock() &&
           product.isDeep(structure) == 0;
  }

  bool hasTail() const { return !exactDiv(frame.extent(product.n), tileN); }

  /// The tile for the last strip. If the width is known, it has only the vectors that are needed.
  TileFunction tailTile() const {
    TileFunction tail = tile;
    if (int64_t rest = mod(frame.extent(product.n), tileN).asConstant().value_or(0))
      tail.vectors = llvm::divideCeilSigned(rest, lanes);
    return tail;
  }

  /// True if only the call knows how many vectors the last strip has, and they may be far fewer.
  bool hasUnknownTail() const {
    return tile.vectors > 2 && !mod(frame.extent(product.n), tileN).asConstant();
  }

  TileFunction narrowTile() const {
    TileFunction narrow = tile;
    narrow.vectors = 1;
    return narrow;
  }

  /// True if calling the tile and passing its sums through memory would rival the arithmetic.
  bool isShallow() const {
    // Here the call and the epilogue cost about a twentieth.
    constexpr int64_t shallow = 256;
    // An inline tile always has all of its rows, so a deeper one pays only where the missing rows
    // are known to be a small share.
    constexpr int64_t deeper = 1024;
    constexpr int64_t manyRows = 256;
    bool hasManyRows = frame.extent(m).asConstant().value_or(0) >= manyRows;
    int64_t deepest = hasManyRows ? deeper * step.depth() / step.halves() : shallow;
    return fullDepth.asConstant().value_or(INT64_MAX) <= std::min(deepest, blockK) / step.depth() &&
           !hasMatrix && !product.rows.empty() && product.siblings.empty() && epilogue.isCheap();
  }

  /// True if each block of the depth has all taps of some channels, because the right operand is
  /// packed in the call and lies that way. A run then has at least a vector of channels.
  bool blocksByChannels() const {
    int64_t taps = countInnermostTaps(frame, product);
    return taps > 1 && !schedule.getPrepacked() && !lhs.isPacked() && step.depth() == 1 &&
           step.panelType() == dtypeOf(product.rhs) &&
           provablyAtMost(taps * lanes, deepSums.blockSize(blockK));
  }

  /// There is one block even for a depth of zero, whose sums are zeros.
  void forEachDepthBlock(const Span &rows,
                         llvm::function_ref<void(const DepthBlock &)> body) const {
    Expr length = frame.extent(product.k);
    Expr size = deepSums.blockSize(blockK);
    Expr runsInBlock = length.asConstant() ? max(floorDiv(size, stepsInRun * step.depth()), 1) : 1;
    if (blocksByChannels()) {
      runsInBlock = frame.extent(run);
      size = floorDiv(size, runsInBlock);
    }
    Expr pieces = max(ceilDiv(length, size), 1);
    Val blocks = frame.evaluate(max(ceilDiv(frame.extent(run), runsInBlock), 1) * pieces);
    e.loop(0, blocks, 1, [&](Val block) {
      deepSums.beforeBlock(block, blocks, buffers.sums, rows.size() * blockN);
      Span along = Span::block(frame, product.k, takeCoordinate(frame, block, pieces), size);
      Span runs = Span::block(frame, run, block, runsInBlock);
      Val steps = (along.size() + (step.depth() - 1)) / step.depth();
      Val begin = blocksByChannels()
                      ? along.begin * runs.size()
                      : runs.begin * frame.evaluate(stepsInRun) + along.begin / step.depth();
      body({runs, along, steps, begin, begin + runs.size() * steps});
    });
  }

  void locateRows(const Point &point, const Span &rows) const {
    Point start = point.at(run, e.constant(0)).at(product.k, e.constant(0));
    forEachPoint(frame, start, product.rows, rows.begin, rows.end,
                 [&](const Point &here, Val number) {
                   Val row = number - rows.begin;
                   lhs.noteRow(buffers.lhs, here, row);
                   epilogue.noteRow(here, row);
                 });
  }

  /// The packed weights of the matrix at `point`, from row `k` on.
  Ptr weightsAt(Ptr packed, const Point &point, Val k) const {
    Expr matrix = 0;
    for (unsigned index : (product.batch & structure.indicesOf(product.rhs)).list())
      matrix = matrix * frame.extent(index) + Expr::index(index);
    Expr matrixSize = roundUp(frame.extent(product.n), panelWidth) * fullDepth;
    return packed + (point.scalar(matrix * matrixSize) + k * panelWidth);
  }

  void packLhs(const Point &point, const Span &rows, const DepthBlock &depth) const {
    auto pack = [&] { lhs.pack(buffers.lhs, point, rows, depth); };
    if (keepsLhs())
      return memo.unlessHeld(lhsKey, lhsPiece, pack);
    if (weights)
      memo.forget();
    pack();
  }

  void packRhs(const Point &point, const Span &columns, const DepthBlock &depth) const {
    auto placeOf = [&](Val k, Val column) {
      return inPanels(buffers.rhs, column, paddedK) + k * panelWidth;
    };
    auto pack = [&] {
      if (blocksByChannels())
        return packInnermostTaps(frame, point, product, depth.along, columns, lanes, placeOf);
      depth.forEachRun(point, [&](const Point &inRun, Val number) {
        packRun(frame, inRun, product, depth.along, columns, lanes, buffers.staging, blockN,
                [&](Val k, Val column) { return placeOf(number * depth.steps + k, column); });
      });
    };
    if (hasOneDepthBlock())
      return memo.unlessHeld(rhsKey, pack);
    memo.forget();
    pack();
  }

  /// The bytes from a block of weights to the one that comes next: these columns' next block, or
  /// the next task's first.
  Val toNextBlock(const DepthBlock &depth) const {
    Val nextColumns =
        panelDepth() * (blockN * sizeOf(step.panelType())) - depth.begin * rt::panelBytes;
    return select(isLast(depth), nextColumns, (depth.end - depth.begin) * rt::panelBytes);
  }

  Val isLast(const DepthBlock &depth) const { return depth.end >= frame.evaluate(fullDepth); }

  Ptr sumsFrom(Val row) const {
    return hasOneDepthBlock() ? buffers.sums : buffers.sums + row * blockN;
  }

  void emitMatrixBlock(const Point &point, const Span &rows, const Span &columns,
                       const DepthBlock &depth) const {
    constexpr int64_t side = MatrixTile::side;
    Val steps = depth.end - depth.begin;
    MatrixTile::Panels rhs{
        weights ? inPanels(weightsAt(weights, point, depth.begin), columns.begin, panelDepth())
                : buffers.rhs,
        panelDepth() * panelWidth};
    MatrixTile::Panels last = MatrixTile::lastSteps(rhs, columns.size(), steps, buffers.lastSteps);
    // Each tile of rows, in this task and in the block's other pieces, fetches a share of the next
    // block of weights.
    Val tiles = (rows.size() + (rowsAtOnce - 1)) / rowsAtOnce;
    Val share = (tiles * pieces + (side - 1)) / maximum(tiles * pieces, 1);
    e.loop(0, tiles, 1, [&](Val number) {
      Val row = number * rowsAtOnce;
      Val count = minimum(rows.size() - row, rowsAtOnce);
      Val firstLine = (piece * tiles + number) * share;
      MatrixTile{step}.call(
          {.rows = count,
           .columns = columns.size(),
           .steps = steps,
           .lhs = buffers.lhs.packed.as(step.lhs) + row * lhs.stride(),
           .lhsStride = e.constant(lhs.stride()),
           .rhs = rhs,
           .last = last,
           .sums = sumsFrom(row),
           .sumStride = e.constant(blockN),
           .resumes = depth.begin > 0,
           .ahead = toNextBlock(depth) + firstLine * rt::panelBytes,
           .aheadLines = weights ? minimum(share, side - firstLine) : e.constant(0)});
      e.when(isLast(depth), [&] {
        epilogue.finishRows(point, row, count, columns, lanes, sumsFrom(row), blockN);
      });
    });
  }

  void emitBlock(const Point &point, const Span &rows, const Span &columns,
                 const DepthBlock &depth) const {
    Operands operands{.runs = depth.runs.size(),
                      .depth = depth.steps,
                      .lhs = lhs.noteRuns(buffers.lhs, point, depth),
                      .runOffsets = buffers.lhs.runOffsets,
                      .sumStride = e.constant(blockN),
                      .resumes = depth.begin > 0,
                      .ahead = e.constant(0),
                      .aheadStep = e.constant(0)};
    // An inline tile unrolls the last steps of a depth that it can see.
    if (std::optional<int64_t> length = stepsInRun.asConstant(); length && isShallow())
      operands.depth = e.constant(*length);
    if (product.taps.empty())
      operands.runs = e.constant(1);
    Val tiles = (rows.size() + (tile.maxRows - 1)) / tile.maxRows;
    int64_t panels = llvm::divideCeilSigned(tileN, panelWidth);
    if (weights) {
      // Each tile of rows, in this task and in the block's other pieces, fetches a share of one
      // panel in each strip.
      operands.ahead = toNextBlock(depth);
      Val shares = maximum(tiles * pieces / panels, 1);
      operands.aheadStep = (shares + (groupBytes - 1)) / shares;
    }

    forEachEvenTile(rows.size(), tile.maxRows, [&](Val number, Val row, Val count) {
      Operands ofTile = operands;
      ofTile.rows = count;
      ofTile.rowOffsets = buffers.lhs.rowOffsets + row;
      ofTile.sums = sumsFrom(row);
      Val share = operands.aheadStep;
      Val turn = piece * tiles + number;
      ofTile.ahead = ofTile.ahead + turn % panels * panelDepth() * rt::panelBytes +
                     minimum(turn / panels * share, groupBytes - share) *
                         ((depth.end - depth.begin) / RegisterTile::unroll);
      if (weights) // The next strip is far enough ahead, and near enough to stay in L2.
        ofTile.ahead = select(count <= TileFunction::fewRows,
                              panels * panelDepth() * rt::panelBytes, ofTile.ahead);
      emitTileOfRows(point, row, columns, depth, ofTile);
    });
  }

  Val panelDepth() const { return frame.evaluate(weights ? fullDepth : paddedK); }

  /// `operands` are those of the first strip, without its right operand.
  void emitTileOfRows(const Point &point, Val firstRow, const Span &columns,
                      const DepthBlock &depth, const Operands &operands) const {
    Ptr panels = weights ? weightsAt(weights, point, depth.begin) : buffers.rhs;
    Ptr sumsOfPanels = operands.sums;
    auto stripAt = [&](Val column) {
      Operands strip = operands;
      Val within = column - columns.begin;
      strip.sums = sumsOfPanels + within;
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

    Val isLastBlock = isLast(depth);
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
      RegisterTile sums =
          tile.multiply(stripAt(column), tileM, [&](int64_t row) { return rowOffsets[row]; });
      for (int64_t row = 0; row < tile.maxRows; ++row) {
        auto finish = [&] {
          if (epilogue.narrowsInPairs() && llvm::isPowerOf2_64(tile.vectors))
            return results[row].finish({column, tileN, {}}, sums.sumsOf(row));
          for (int64_t vector = 0; vector < tile.vectors; ++vector)
            results[row].finish({column + vector * lanes, lanes, {}}, sums.at(row, vector));
        };
        if (row > 0 && epilogue.mayWorkInPlace())
          e.when(operands.rows > row, finish);
        else
          finish();
      }
    });
    auto addTail = [&] {
      e.when(rest.size() > (hasUnknownTail() ? lanes : 0),
             [&] { tailTile().call(stripAt(rest.begin)); });
    };
    if (hasTail())
      addTail();
    if (hasUnknownTail())
      e.when((rest.size() > 0) & (rest.size() <= lanes),
             [&] { narrowTile().call(stripAt(rest.begin)); });
    for (Ptr packed : siblingWeights) {
      panels = weightsAt(packed, point, depth.begin);
      sumsOfPanels = sumsOfPanels + blockM * blockN;
      e.loop(columns.begin, rest.begin, tileN, [&](Val column) { tile.call(stripAt(column)); });
      if (hasTail())
        addTail();
    }
    if (isShallow() && !hasTail())
      return;
    const Span &unfinished = isShallow() ? rest : columns;
    e.when(isLastBlock & (unfinished.size() > 0), [&] {
      epilogue.finishRows(point, firstRow, operands.rows, unfinished, lanes,
                          operands.sums + (unfinished.begin - columns.begin), blockN);
    });
  }

  Frame &frame;
  Memo memo;
  const KernelStructure &structure;
  const Product &product;
  ProductScheduleAttr schedule;
  Emitter &e;
  MultiplyStep step;
  int64_t lanes, tileM, tileN;
  bool hasMatrix;
  /// The rows of the tile that most calls use.
  int64_t rowsAtOnce;
  int64_t blockM, blockN, blockK;
  /// The steps in a panel that a task packs. Its spare vector takes a run's tail.
  int64_t paddedK;
  int64_t panelWidth;
  unsigned m, run;
  Expr stepsInRun, fullDepth;
  TileFunction tile;
  LeftOperand lhs;
  Epilogue epilogue;
  DeepSums deepSums;
  Buffers buffers;
  Ptr weights;
  SmallVector<Ptr, 0> siblingWeights;
  /// Equal for the tasks that have the same right operand, and for those with the same block of
  /// rows. `lhsPiece` says which piece of that block this task has.
  Val rhsKey, lhsKey, lhsPiece;
  /// This task's position among the neighbouring tasks that share its columns, and their number.
  Val piece, pieces;
};

} // namespace

KernelNeeds emitProducts(Frame &frame, ArrayRef<Product> products, ProductScheduleAttr schedule) {
  KernelNeeds needs;
  TaskList tasks(frame);
  Memo memo(frame);
  auto generators = llvm::map_to_vector<0>(products, [&](const Product &product) {
    return ProductGenerator(frame, product, schedule, memo);
  });
  Buffers buffers = generators.front().allocate(
      llvm::any_of(generators, std::mem_fn(&ProductGenerator::packsLhs)));
  for (ProductGenerator &generator : generators)
    generator.emit(buffers, tasks, needs);
  addPlainParts(frame, tasks, schedule.getLanes());
  needs.tasks = tasks.size();
  return needs;
}

} // namespace tw::cpu
