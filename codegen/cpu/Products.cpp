// Matrix products and convolutions.
//
//   a task is one block of rows and one block of columns
//   for each block of the depth:
//     pack the left operand, unless its rows are contiguous as they are
//     pack the right operand, unless it is a weight that was packed ahead
//     for each strip of columns:       its panels stay in L1, and the next strip is prefetched
//       for each tile of rows:         these stream from L2
//         add the tile's sums, and after the last block run the epilogue on them
//
// A convolution's row is one window, which lies in memory as one run for each tap. The tile reads
// the runs where they are, through a table of offsets for the rows and another for the runs.
//
// Each sum runs along the depth in an order that depends on the schedule alone.

#include "codegen/cpu/Epilogue.h"
#include "codegen/cpu/Generators.h"

#include <numeric>

namespace tw::cpu {
namespace {

int64_t constantOf(const std::optional<Expr> &expr) { return expr.value_or(0).constantTerm(); }

/// Scratch memory that all of a kernel's products share, since a task runs only one of them.
struct Buffers {
  Ptr lhs, rhs, sums, rowOffsets, runOffsets;
};

class ProductGenerator {
public:
  ProductGenerator(Frame &frame, const Product &product, ProductScheduleAttr schedule)
      : frame(frame), structure(frame.structure), product(product), schedule(schedule),
        e(frame.emitter), dtype(dtypeOf(product.lhs)),
        rhsType(schedule.getPrepacked() ? dtypeOf(product.packableRhs(structure)) : dtype),
        lanes(schedule.getLanes()), tileM(schedule.getTileM()), tileN(schedule.getTileN()),
        blockN(alignUp(schedule.getBlockN(), tileN)), blockK(schedule.getBlockK()),
        paddedK(alignUp(blockK, lanes) + (product.taps.empty() ? 0 : lanes)),
        panelWidth(rt::panelBytes / sizeOf(rhsType)), m(frame.join(product.rows)),
        run(frame.join(product.taps)), fullDepth(frame.extent(run) * frame.extent(product.k)),
        tile{dtype, rhsType, lanes, product.rows.empty() ? 1 : tileM, tileN / lanes},
        epilogue(frame, product, schedule.getBlockM()) {}

  Buffers allocate() const {
    int64_t blockM = alignUp(schedule.getBlockM(), lanes);
    return {
        frame.allocate(dtype, blockM * paddedK),
        frame.allocate(dtype, schedule.getPrepacked() ? 0 : alignUp(blockN, panelWidth) * paddedK),
        frame.allocate(dtype, blockM * blockN), frame.allocate(DType::I64, blockM),
        frame.allocate(DType::I64, blockK)};
  }

  void emit(const Buffers &shared, TaskList &tasks, KernelNeeds &needs) {
    buffers = shared;
    if (!isShallow() && !llvm::is_contained(needs.tileFunctions, tile))
      needs.tileFunctions.push_back(tile);
    if (schedule.getPrepacked()) {
      weights = frame.extraBuffer(std::ssize(needs.packedInputs), rhsType);
      needs.packedInputs.push_back(describeWeights());
      LoadOp load = product.packableRhs(structure);
      if (product.rhs.hasOneUse() && load->hasOneUse() && load.getBuffer().hasOneUse())
        needs.unreadInputs.push_back(needs.packedInputs.back().input);
    }

    // Blocks of rows are even, so that none is left with a sliver.
    Expr rowBlocks = ceilDiv(frame.extent(m), schedule.getBlockM());
    Expr rowsInBlock = ceilDiv(frame.extent(m), rowBlocks);
    Expr columnBlocks = ceilDiv(frame.extent(product.n), blockN);
    tasks.add(structure.space.volume(product.batch) * rowBlocks * columnBlocks, [&](Val task) {
      Span columns =
          Span::block(frame, product.n, takeCoordinate(frame, task, columnBlocks), blockN);
      Span rows = Span::block(frame, m, takeCoordinate(frame, task, rowBlocks), rowsInBlock);
      Point point = Point(frame).at(product.batch, task);
      point.hoist(product.part->values(), DotOp(product.dot).getResult());
      locateRows(point, rows);
      forEachDepthBlock([&](const Depth &depth) { emitBlock(point, rows, columns, depth); });
    });
  }

private:
  /// One block of the depth: several whole runs, or a piece of one.
  struct Depth {
    Span runs, along;
    /// Counted over all runs.
    Val begin, end;
  };

  /// True if calling the tile and passing its sums through memory would rival the arithmetic.
  bool isShallow() const {
    constexpr int64_t deepest = 256; // There the call and the epilogue cost about a tenth.
    return fullDepth.asConstant().value_or(INT64_MAX) <= std::min(deepest, blockK) &&
           !product.rows.empty() && schedule.getPrepacked() && epilogue.isLight();
  }

  /// There is one block even for a depth of zero, whose sums are zeros.
  void forEachDepthBlock(llvm::function_ref<void(const Depth &)> body) const {
    Expr length = frame.extent(product.k);
    int64_t runsInBlock =
        std::max<int64_t>(blockK / std::max<int64_t>(length.asConstant().value_or(blockK), 1), 1);
    Expr pieces = max(ceilDiv(length, blockK), 1);
    e.loop(0, frame.evaluate(max(ceilDiv(frame.extent(run), runsInBlock), 1) * pieces), 1,
           [&](Val block) {
             Span along =
                 Span::block(frame, product.k, takeCoordinate(frame, block, pieces), blockK);
             Span runs = Span::block(frame, run, block, runsInBlock);
             Val begin = runs.begin * frame.evaluate(length) + along.begin;
             body({runs, along, begin, begin + runs.size() * along.size()});
           });
  }

  KernelPlan::PackedInput describeWeights() const {
    LoadOp load = product.packableRhs(structure);
    auto axis = [&](unsigned index) {
      return rt::PackLayout::Axis{frame.extent(index).constantTerm(),
                                  constantOf(load.getOffset().strideOf(index))};
    };
    rt::PackLayout layout{
        sizeOf(rhsType), load.getOffset().constantTerm(), {}, axis(product.k), axis(product.n)};
    layout.k.size = fullDepth.constantTerm();
    for (unsigned index : (product.batch & load.getOffset().indices()).list())
      layout.batch.push_back(axis(index));
    return {cast<mlir::BlockArgument>(load.getBuffer()).getArgNumber(), layout};
  }

  /// The left operand's load, if the tile can read its runs where they are.
  LoadOp directLhs() const {
    auto load = product.lhs.getDefiningOp<LoadOp>();
    auto stepsEvenly = [&](unsigned tap) {
      std::optional<Expr> stride = load.getOffset().strideOf(tap);
      return stride && stride->indices().empty();
    };
    return load && load.getOffset().strideOf(product.k) == 1 &&
                   llvm::all_of(product.taps.list(), stepsEvenly)
               ? load
               : nullptr;
  }

  void locateRows(const Point &point, const Span &rows) const {
    LoadOp load = directLhs();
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
    LoadOp load = directLhs();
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

  /// Where a column starts among panels that are `panelDepth` deep.
  Ptr inPanels(Ptr panels, Val column, const emit::Operand &panelDepth) const {
    return panels + ((column & -panelWidth) * panelDepth + (column & (panelWidth - 1)));
  }

  /// The packed weights of the matrix at `point`, from row `k` on.
  Ptr weightsAt(const Point &point, Val k) const {
    Expr matrix = 0;
    for (unsigned index : (product.batch & structure.indicesOf(product.rhs)).list())
      matrix = matrix * frame.extent(index) + Expr::index(index);
    Expr matrixSize = roundUp(frame.extent(product.n), panelWidth) * fullDepth;
    return weights + (point.scalar(matrix * matrixSize) + k * panelWidth);
  }

  void emitBlock(const Point &point, const Span &rows, const Span &columns, const Depth &depth) {
    Ptr lhs = prepareLhs(point, rows, depth);
    if (!weights)
      forEachRun(point, depth, [&](const Point &inRun, Val, Val done) {
        copyBlock(frame, inRun, product.rhs, depth.along, columns, lanes, [&](Val k, Val column) {
          return inPanels(buffers.rhs, column, paddedK) + (done + k) * panelWidth;
        });
      });
    Val deepest = frame.evaluate(fullDepth);
    auto rhsAt = [&](Val column, Val k) {
      return weights ? inPanels(weightsAt(point, k), column, deepest)
                     : inPanels(buffers.rhs, column - columns.begin, paddedK);
    };

    // Tiles of rows are even too: 16 rows are 6, 5 and 5, and each has sums enough to stay busy.
    Val tiles = (rows.size() + (tile.maxRows - 1)) / tile.maxRows;
    Val fewestRows = rows.size() / maximum(tiles, 1);
    Val longerTiles = rows.size() - fewestRows * tiles;
    Val isLastBlock = depth.end >= deepest;
    bool keepsSums =
        !provablyAtMost(fullDepth, blockK) || !(product.taps.empty() || fullDepth.asConstant());

    e.loop(columns.begin, columns.end, tileN, [&](Val column) {
      Span strip{product.n, column, minimum(column + tileN, columns.end),
                 std::gcd(columns.multipleOf, tileN)};
      // Past the last column a vector repeats an earlier one, and its sums are not used.
      SmallVector<Ptr> rhs;
      for (int64_t offset = 0; offset < tileN; offset += lanes)
        rhs.push_back(
            rhsAt(select(column + offset < strip.end, column + offset, column), depth.begin));
      if (isShallow())
        return e.loop(0, rows.size(), tileM, [&](Val row) {
          emitInlineTile(point, row, rows.size() - 1, strip, depth, lhs, rhs);
        });
      // What comes next is this block's next strip, the next block's first, or the next task's.
      Val continues = strip.end < columns.end;
      Ptr next = rhsAt(select(continues | isLastBlock, strip.end, columns.begin),
                       select(continues, depth.begin, select(isLastBlock, 0, depth.end)));

      e.loop(0, tiles, 1, [&](Val number) {
        Val row = number * fewestRows + minimum(number, longerTiles);
        Val count = fewestRows + convert(number < longerTiles, DType::I64);
        Ptr sums = buffers.sums;
        if (keepsSums)
          sums = sums + ((column - columns.begin) * schedule.getBlockM() + row * tileN);
        tile.call({count, depth.runs.size(), depth.along.size(), lhs, buffers.rowOffsets + row,
                   buffers.runOffsets, rhs, sums, depth.begin > 0,
                   sharePrefetch(next, number, depth.end - depth.begin)});
        e.when(isLastBlock, [&] { emitEpilogue(point, row, count, strip, sums); });
      });
    });
  }

  /// The first tiles of a strip each fetch a share of the panels at `next`, and later ones repeat
  /// the last share, which costs nothing.
  Ptr sharePrefetch(Ptr next, Val tileNumber, Val depth) const {
    int64_t panels = llvm::divideCeilSigned(tileN, panelWidth);
    Val share = minimum(tileNumber, RegisterTile::unroll - 1) * tile.prefetchBytes(depth);
    if (panels == 1 || !weights)
      return next.as(DType::U8) + share;
    Val panelBytes = maximum(depth, 1) * rt::panelBytes;
    return next.as(DType::U8) +
           (share / panelBytes * frame.evaluate(fullDepth) * rt::panelBytes + share % panelBytes);
  }

  void emitEpilogue(const Point &point, Val firstRow, Val count, const Span &strip, Ptr sums) {
    e.loop(0, count, 1, [&](Val number) {
      Epilogue::Row row = epilogue.row(point, firstRow + number);
      row.prefetch(strip.end, tileN);
      auto finish = [&](const Lanes &range) {
        row.finish(range, (sums + (number * tileN + range.first - strip.begin)).load(lanes));
      };
      if (!exactDiv(frame.extent(product.n), tileN))
        return forEachVector(strip, lanes, finish);
      for (int64_t offset = 0; offset < tileN; offset += lanes)
        finish({strip.begin + offset, lanes, {}});
    });
  }

  /// The whole depth, and the epilogue straight from the registers. Rows past `lastRow` repeat it.
  void emitInlineTile(const Point &point, Val firstRow, Val lastRow, const Span &strip,
                      const Depth &depth, Ptr lhs, ArrayRef<Ptr> rhs) {
    auto rowAt = [&](int64_t row) { return minimum(firstRow + row, lastRow); };
    RegisterTile sums(tileM, tile.vectors,
                      [&](int64_t, int64_t) { return e.constant(0, dtype, lanes); });
    e.loop(0, depth.runs.size(), 1, [&](Val number) {
      auto starts = llvm::map_to_vector(llvm::seq(tileM), [&](int64_t row) {
        return lhs + (buffers.runOffsets + number).load() +
               (buffers.rowOffsets + rowAt(row)).load();
      });
      sums.accumulate(
          depth.along.size(), [&](int64_t row, Val k) { return (starts[row] + k).load(); },
          [&](Val k, int64_t vector) {
            Ptr start = rhs[vector] + number * depth.along.size() * panelWidth;
            return convert((start + k * panelWidth).load(lanes), dtype);
          });
    });
    Expr columns = frame.extent(product.n);
    sums.forEach([&](int64_t number, int64_t vector, Val sum) {
      Val column = strip.begin + vector * lanes;
      e.when(
          vector == 0 || exactDiv(columns, tileN) ? e.constant(1, DType::Bool) : column < strip.end,
          [&] {
            Epilogue::Row row = epilogue.row(point, rowAt(number));
            if (vector == 0)
              row.prefetch(strip.end, tileN);
            row.finish({column, lanes,
                        exactDiv(columns, lanes) ? Val() : firstLanes(strip.end - column, lanes)},
                       sum);
          });
    });
  }

  Frame &frame;
  const KernelStructure &structure;
  const Product &product;
  ProductScheduleAttr schedule;
  Emitter &e;
  DType dtype, rhsType;
  int64_t lanes, tileM, tileN, blockN, blockK, paddedK, panelWidth;
  unsigned m, run;
  Expr fullDepth;
  TileFunction tile;
  Epilogue epilogue;
  Buffers buffers;
  Ptr weights;
};

} // namespace

KernelNeeds emitProducts(Frame &frame, ArrayRef<Product> products, ProductScheduleAttr schedule) {
  KernelNeeds needs;
  TaskList tasks(frame);
  const Product *roomiest = llvm::max_element(
      products, [](const Product &a, const Product &b) { return a.taps.size() < b.taps.size(); });
  Buffers buffers = ProductGenerator(frame, *roomiest, schedule).allocate();
  for (const Product &product : products)
    ProductGenerator(frame, product, schedule).emit(buffers, tasks, needs);
  addPlainParts(frame, tasks, schedule.getLanes());
  needs.tasks = tasks.size();
  return needs;
}

} // namespace tw::cpu
