// Products with quantised weights, which stay as small in memory as they came.
//
//   a task is one block of columns, and some rows
//   prepare the rows, unless the thread's last task had the same
//   evaluate the scales and zero points of the columns
//   with quantised activations, or with few rows:
//     for each tile of rows:
//       for each strip of columns:     the codes stream from memory, and are decoded in registers
//         sum each group of the depth, and add it times its scale
//       run the epilogue on the rows
//   otherwise, for each block of the depth:
//     decode the columns' weights into scratch memory
//     multiply by those as Products.cpp does
//
// Each sum runs along the depth in an order that depends on the schedule and the number of rows.

#include "codegen/cpu/lowbit/LowBitProducts.h"

#include "codegen/cpu/Epilogue.h"
#include "codegen/cpu/Panels.h"
#include "codegen/cpu/lowbit/Operands.h"

#include <deque>
#include <numeric>

namespace tw::cpu {
namespace {

/// The most rows of a tile that is one panel wide. There is a function for each number of rows.
constexpr int64_t mostNarrowRows = 4;

/// Scratch memory that all of a kernel's products share, since a task runs only one of them.
struct Buffers {
  LowBitRows::Buffers lhs;
  Ptr sums, decoded, runOffset;
};

class LowBitGenerator {
public:
  LowBitGenerator(Frame &frame, const LowBitProduct &product, LowBitScheduleAttr schedule,
                  KernelNeeds &needs)
      : frame(frame), e(frame.emitter), product(product), schedule(schedule), needs(needs),
        m(frame.join(product.rows)), tileM(schedule.getTileM()),
        tileN(alignUp(schedule.getTileN(), product.activations ? panelColumns : 1)),
        blockM(alignUp(schedule.getBlockM(), tileM)),
        blockN(alignUp(schedule.getBlockN(), std::lcm(tileN, panelColumns))),
        blockK(schedule.getBlockK()), fewN(std::min(schedule.getFewN(), blockN)),
        hasFewRows(isAtMost(frame.extent(m), schedule.getFewRows())),
        weight(frame, product, blockN, needs),
        lhs(frame, product, weight.format, schedule, hasFewRows), epilogue(frame, product, blockM) {
  }

  Expr lhsBytes() const { return lhs.bytesFor(min(frame.extent(m), blockM)); }
  bool isPreparedLike(const LowBitGenerator &other) const { return lhs.isPreparedLike(other.lhs); }

  Buffers allocate(const Expr &lhsBytes) const {
    Expr decodes = product.activations ? 0 : 1 - hasFewRows;
    return {{frame.allocate(DType::U8, lhsBytes), frame.allocate(DType::I64, blockM)},
            frame.allocate(DType::F32, max(decodes * blockM, tileM) * blockN),
            frame.allocate(DType::F32, decodes * blockK * blockN),
            frame.allocate(DType::I64, 1)};
  }

  /// The tasks for each block of rows.
  Expr blocksAcross() const { return frame.structure.space.volume(product.batch) * columnBlocks(); }

  /// `kind` is one of `kinds` numbers, and equal for the products that are prepared alike. Those
  /// must cut their rows alike too, so `allAcross` sums `blocksAcross` over the whole kernel.
  void emit(const Buffers &shared, TaskList &tasks, Memo memo, int64_t kind, int64_t kinds,
            const Expr &allAcross) {
    buffers = shared;
    const KernelStructure &structure = frame.structure;
    Expr rowsInBlock = roundUp(ceilDiv(frame.extent(m), max(rowBlocksBeside(allAcross), 1)), tileM);
    Expr rowBlocks = ceilDiv(frame.extent(m), max(rowsInBlock, 1));

    // A thread runs neighbouring tasks, so those share their rows.
    IndexSet ofRows = product.batch & structure.indicesOf(product.lhs);
    Expr matrices = structure.space.volume(product.batch - ofRows);
    tasks.add(rowBlocks * blocksAcross(), [&](Val task) {
      Span columns = Span::block(frame, product.n, takeCoordinate(frame, task, columnBlocks()),
                                 choose(fewN, blockN));
      Point point = Point(frame).at(product.batch - ofRows, takeCoordinate(frame, task, matrices));
      Val key = task * kinds + kind;
      Span rows = Span::block(frame, m, takeCoordinate(frame, task, rowBlocks), rowsInBlock);
      for (unsigned index : ofRows.list())
        point = point.at(index, takeCoordinate(frame, task, frame.extent(index)));
      point.hoist(product.part->values(), product.sum());
      memo.unlessHeld(key, [&] {
        // No task before this one has asked for its first weights.
        weight.prefetchStart(point, columns.begin);
        lhs.prepare(point, rows, buffers.lhs);
      });
      forEachPoint(
          frame, point, product.rows, rows.begin, rows.end,
          [&](const Point &row, Val number) { epilogue.noteRow(row, number - rows.begin); });
      multiply({point, rows.size(), columns, weight.prepare(point, columns)});
    });
  }

private:
  struct Block {
    Point point;
    Val rows;
    Span columns;
    WeightPanel weights;
  };

  Expr choose(const Expr &forFewRows, const Expr &forMany) const {
    return hasFewRows * forFewRows + (1 - hasFewRows) * forMany;
  }

  Expr columnBlocks() const {
    return choose(ceilDiv(frame.extent(product.n), fewN), ceilDiv(frame.extent(product.n), blockN));
  }

  /// Where there are few other tasks, the rows are cut more finely than they need be.
  Expr rowBlocksBeside(const Expr &others) const {
    constexpr int64_t wantedTasks = 8; // A few for each of two or more threads.
    constexpr int64_t fewestRows = 24; // Decoding the weights again adds a sixth to these.
    return max(ceilDiv(frame.extent(m), blockM),
               min(ceilDiv(wantedTasks, others), floorDiv(frame.extent(m), fewestRows)));
  }

  void multiply(const Block &block) const {
    if (product.activations || hasFewRows == 1)
      return decodeInRegisters(block);
    if (hasFewRows == 0)
      return decodeIntoScratch(block);
    e.when(
        ne(frame.evaluate(hasFewRows), 0), [&] { decodeInRegisters(block); },
        [&] { decodeIntoScratch(block); });
  }

  /// `column` counts from the block's first.
  WeightPanel panelAt(const Block &block, Val column, const emit::Operand &group = 0) const {
    return weight.format.advance(block.weights, column / panelColumns * product.groups() + group);
  }

  void decodeInRegisters(const Block &block) const {
    int64_t mostRows = frame.extent(m).asConstant().value_or(INT64_MAX);
    int64_t narrowRows = std::max<int64_t>(std::min({mostNarrowRows, tileM, mostRows}), 1);
    int64_t step = product.activations ? tileM : narrowRows;
    Val width = block.columns.size();
    e.loop(0, block.rows, step, [&](Val first) {
      auto callTile = [&](Val row, int64_t rows, Val column, int64_t columns) {
        LowBitTile tile{weight.format,
                        schedule.getLanes(),
                        rows,
                        columns / panelColumns,
                        blockN,
                        product.activations ? tileM : 0,
                        schedule.getDotProduct()};
        needs.share(tile);
        tile.call(e.constant(product.groups()), panelAt(block, column),
                  buffers.sums + (row * blockN + column),
                  lhs.forTile(buffers.lhs, first, row, rows));
      };
      // Tiles of one panel take the rows and the columns that do not fill a whole tile.
      Val count = minimum(block.rows - first, step);
      Val rest = e.constant(0);
      if (product.activations && mostRows >= tileM) {
        rest = select(eq(count, tileM), width - width % tileN, 0);
        e.loop(0, rest, tileN, [&](Val column) { callTile(e.constant(0), tileM, column, tileN); });
      }
      e.loop(rest, width, panelColumns, [&](Val column) {
        e.loop(0, count, narrowRows, [&](Val row) {
          forKnownCount(minimum(count - row, narrowRows), narrowRows,
                        [&](int64_t rows) { callTile(row, rows, column, panelColumns); });
        });
      });
      finishRows(block, first, count, buffers.sums);
    });
  }

  void decodeIntoScratch(const Block &block) const {
    int64_t lanes = schedule.getLanes();
    int64_t depth = product.weight.depth;
    DecodeFunction decode{weight.format, lanes};
    needs.share(decode);
    Val width = block.columns.size();
    e.loop(0, depth, blockK, [&](Val k) {
      Val length = minimum(depth - k, blockK);
      e.loop(0, width, panelColumns, [&](Val column) {
        decode.call((length + (product.group - 1)) / product.group,
                    panelAt(block, column, k / product.group), buffers.decoded + column * blockK);
      });
      buffers.runOffset.store(k);
      forEachEvenTile(block.rows, tileM, [&](Val, Val first, Val count) {
        Ptr sums = blockK < depth ? buffers.sums + first * blockN : buffers.sums;
        auto callTile = [&](Val column, int64_t columns) {
          TileFunction tile{MultiplyStep::ofFloats(DType::F32, DType::F32), lanes, tileM,
                            llvm::divideCeilSigned(columns, lanes)};
          TileFunction::Arguments arguments{.rows = count,
                                            .runs = e.constant(1),
                                            .depth = length,
                                            .lhs = lhs.floatsIn(buffers.lhs, /*areFew=*/false),
                                            .rowOffsets = buffers.lhs.rowOffsets + first,
                                            .runOffsets = buffers.runOffset,
                                            .sums = sums + column,
                                            .sumStride = e.constant(blockN),
                                            .resumes = k > 0,
                                            .ahead = e.constant(0),
                                            .aheadStep = e.constant(0)};
          for (int64_t offset = 0; offset < columns; offset += lanes)
            arguments.rhs.push_back(inPanels(buffers.decoded, column + offset, blockK));
          needs.share(tile);
          tile.call(arguments);
        };
        Val rest = width - width % tileN;
        e.loop(0, rest, tileN, [&](Val column) { callTile(column, tileN); });
        if (int64_t tail = product.weight.view.n.size % tileN)
          e.when(rest < width, [&] { callTile(rest, tail); });
        e.when(k + length >= depth, [&] { finishRows(block, first, count, sums); });
      });
    });
  }

  void finishRows(const Block &block, Val first, Val count, Ptr sums) const {
    epilogue.finishRows(block.point, first, count, block.columns, schedule.getLanes(), sums,
                        blockN);
  }

  Frame &frame;
  Emitter &e;
  const LowBitProduct &product;
  LowBitScheduleAttr schedule;
  KernelNeeds &needs;
  unsigned m;
  int64_t tileM, tileN, blockM, blockN, blockK, fewN;
  /// 1 or 0.
  Expr hasFewRows;
  PackedWeight weight;
  LowBitRows lhs;
  Epilogue epilogue;
  Buffers buffers;
};

} // namespace

KernelNeeds emitLowBitProducts(Frame &frame, LowBitScheduleAttr schedule) {
  SmallVector<LowBitProduct, 1> products = LowBitProduct::match(frame.structure);
  KernelNeeds needs;
  TaskList tasks(frame);
  Memo memo(frame);
  std::deque<LowBitGenerator> generators;
  Expr lhsBytes = 0;
  Expr allAcross = 0;
  for (const LowBitProduct &product : products) {
    lhsBytes = max(lhsBytes, generators.emplace_back(frame, product, schedule, needs).lhsBytes());
    allAcross += generators.back().blocksAcross();
  }
  Buffers buffers = generators.front().allocate(lhsBytes);
  for (LowBitGenerator &generator : generators) {
    auto alike = llvm::find_if(generators, [&](const LowBitGenerator &other) {
      return &other == &generator || generator.isPreparedLike(other);
    });
    generator.emit(buffers, tasks, memo, alike - generators.begin(), std::ssize(generators),
                   allAcross);
  }
  addPlainParts(frame, tasks, schedule.getLanes());
  needs.tasks = tasks.size();
  return needs;
}

} // namespace tw::cpu
