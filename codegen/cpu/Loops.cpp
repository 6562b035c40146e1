// The plain loop nest, which runs any kernel.
//
//   for row in the task's rows:              all of a part's indices but its innermost
//     for vector in the task's piece of that row:
//       evaluate and store                   each reduction is one more loop in here
//
// A task is several short rows, or one piece of a long row. Where an input runs across the rows, a
// task is a block of rows and columns instead, and first transposes that input's block into L1.
// Where the rows are only two or three elements long, a vector takes that many whole rows.
// Where lookups are contiguous along another index, the rows run along that, and stores scatter.

#include "codegen/cpu/Generators.h"
#include "codegen/cpu/Transposition.h"
#include "ir/analysis/Interleaving.h"

#include "llvm/ADT/MapVector.h"

namespace tw::cpu {
namespace {

/// The longest side of a transposed block: four cache lines of floats.
constexpr int64_t blockSide = 64;

/// Emits `body` for task numbers below `count`.
using AddTasks = llvm::function_ref<void(const Expr &count, llvm::function_ref<void(Val)> body)>;

class PartGenerator {
public:
  PartGenerator(Frame &frame, const Part &part, int64_t lanes, const Expr &taskSize)
      : frame(frame), structure(frame.structure), part(part), taskSize(roundUp(taskSize, lanes)),
        alongLookups(structure.indexAlongLookups(part)),
        innermost(alongLookups
                      ? alongLookups
                      : innermostIndex(StoreOp(part.stores.front()).getOffset(), part.indices)),
        column(frame.orUnit(innermost)), outer(part.indices - IndexSet::of(column)),
        lanes(innermost ? lanes : 1) {}

  void emit(AddTasks addTasks) {
    if (alongLookups)
      return addRows(addTasks);
    if (std::optional<unsigned> pixel =
            lanes > 1 ? interleavedIndex(structure, part) : std::nullopt)
      return addInterleaved(addTasks, *pixel);
    // A masked gather costs far more than a few single loads.
    if (provablyAtMost(frame.extent(column), shortestVector - 1) &&
        structure.contiguityOf(part.values().front(), column) < 0)
      lanes = 1;
    if (lanes > 1 && structure.isPlain(part))
      for (unsigned across : outer.list())
        if (SmallVector<Value> loads = loadsAlong(across); !loads.empty())
          return addBlocks(addTasks, across, loads);
    addRows(addTasks);
  }

private:
  struct Block {
    Point origin;
    Span rows, columns;
  };
  /// Where each transposed input's block is.
  using Staged = llvm::MapVector<Value, Ptr>;

  /// Those that are contiguous along `across`, and far from it along the column.
  SmallVector<Value> loadsAlong(unsigned across) const {
    constexpr int64_t fewestRows = 5; // With fewer, strided loads waste less than a transposition.
    SmallVector<Value> loads;
    for (Operation *op : structure.slice(part.values()))
      if (isa<LoadOp>(op) && dtypeOf(op->getResult(0)) != DType::Bool &&
          structure.contiguityOf(op->getResult(0), across) > 0 &&
          structure.contiguityOf(op->getResult(0), column) < 0 &&
          frame.extent(across).asConstant().value_or(INT64_MAX) >= fewestRows)
        loads.push_back(op->getResult(0));
    return loads;
  }

  void storeRow(Point row, const Span &piece, ArrayRef<Value> given = {},
                llvm::function_ref<void(Point &, const Lanes &)> give = nullptr) const {
    row.hoist(part.values(), given);
    SmallVector<Operation *> formula = structure.slice(part.values());
    // A lookup that reads runs along the column is no longer than a load.
    llvm::erase_if(formula, [&](Operation *op) {
      auto lookup = dyn_cast<LookupOp>(op);
      return lookup && !structure.isPlain(part) && lookup.getOffset().strideOf(column) == 1 &&
             llvm::none_of(lookup.getIndices(), [&](Value index) {
               return structure.indicesOf(index).contains(column);
             });
    });
    int64_t vectors = lanes > 1 ? vectorsToInterleave(formula) : 1;
    forEachWideVector(piece, lanes, vectors, [&](const Lanes &range) {
      Point point = row.along(column, range);
      if (give)
        give(point, range);
      point.store(part.stores);
    });
  }

  void addRows(AddTasks addTasks) const {
    RowTasks rows{frame, outer, column, taskSize, max(ceilDiv(taskSize, frame.extent(column)), 1)};
    // Where all rows read the same long row, as in a softmax across them, a thread keeps to its
    // columns. It has computed those of the shared row, too.
    rows.sharesColumns = llvm::any_of(structure.slice(part.values()), [&](Operation *op) {
      IndexSet indices = structure.indicesOf(op->getResult(0));
      return isa<LoadOp>(op) && indices.contains(column) && !indices.includes(outer);
    });
    addTasks(rows.count(), [&](Val task) {
      auto [piece, firstRow, endRow] = rows.shareOf(task);
      Point origin(frame);
      origin.hoist(part.values());
      forEachPoint(frame, origin, outer, firstRow, endRow,
                   [&](Point row, Val) { storeRow(std::move(row), piece); });
    });
  }

  void addInterleaved(AddTasks addTasks, unsigned pixel) const {
    Expr pixels = roundUp(ceilDiv(taskSize, frame.extent(column)), lanes);
    IndexSet others = outer - IndexSet::of(pixel);
    RowTasks rows{frame, others, pixel, pixels, max(ceilDiv(pixels, frame.extent(pixel)), 1)};
    addTasks(rows.count(), [&](Val task) {
      auto [piece, firstRow, endRow] = rows.shareOf(task);
      forEachPoint(frame, Point(frame), others, firstRow, endRow, [&](Point row, Val) {
        row.hoist(part.values());
        forEachVector(piece, lanes, [&](const Lanes &range) {
          storeInterleaved(row.along(pixel, range), range.mask);
        });
      });
    });
  }

  void storeInterleaved(Point pixels, Val mask) const {
    pixels.hoist(part.values());
    auto width = static_cast<int32_t>(frame.extent(column).constantTerm());
    auto count = static_cast<int32_t>(lanes);
    auto columns = llvm::map_to_vector<0>(llvm::seq(width), [&](int32_t number) {
      return pixels.at(column, frame.emitter.constant(number));
    });
    auto picks = llvm::map_to_vector(llvm::seq(width * count), [&](int32_t place) {
      return place % width * count + place / width;
    });
    auto owners = llvm::map_to_vector(picks, [&](int32_t pick) { return pick % count; });
    for (StoreOp store : part.stores) {
      SmallVector<Val> vectors;
      for (Point &point : columns) {
        vectors.push_back(broadcast(point.get(store.getValue()), lanes));
        frame.noteStored(store, vectors.back(), mask);
      }
      auto join = [&](Val low, Val high) {
        return permute(low, high, llvm::to_vector(llvm::seq(2 * count)));
      };
      (frame.buffer(store.getBuffer()) + columns.front().scalar(store.getOffset()))
          .store(permute(join(vectors[0], vectors[1]), join(vectors.back(), vectors.back()), picks),
                 mask ? permute(mask, mask, owners) : Val());
    }
  }

  void addBlocks(AddTasks addTasks, unsigned across, ArrayRef<Value> loads) {
    int64_t side = alignUp(blockSide, lanes);
    Staged staged;
    for (Value load : loads)
      staged[load] = frame.allocate(dtypeOf(load), side * side);
    IndexSet others = outer - IndexSet::of(across);
    Expr rowBlocks = ceilDiv(frame.extent(across), side);
    Expr columnBlocks = ceilDiv(frame.extent(column), side);
    Expr blocks = structure.space.volume(others) * rowBlocks * columnBlocks;
    Expr area = min(frame.extent(across), side) * min(frame.extent(column), side);
    Expr blocksInTask = max(ceilDiv(taskSize, area), 1);

    // With the longer index outermost, a thread gets the pixels that it has in the convolution
    // before or after.
    auto length = [&](unsigned index) {
      return frame.extent(index).asConstant().value_or(INT64_MAX);
    };
    auto locate = [&](Val number) {
      Val row;
      if (length(column) > length(across))
        row = takeCoordinate(frame, number, rowBlocks);
      Span columns = Span::block(frame, column, takeCoordinate(frame, number, columnBlocks), side);
      Span rows =
          Span::block(frame, across, row ? row : takeCoordinate(frame, number, rowBlocks), side);
      return Block{Point(frame).at(others, number), rows, columns};
    };

    addTasks(ceilDiv(blocks, blocksInTask), [&](Val task) {
      Val first = task * frame.evaluate(blocksInTask);
      Val end = minimum(first + frame.evaluate(blocksInTask), frame.evaluate(blocks));
      frame.emitter.loop(first, end, 1,
                         [&](Val number) { storeBlock(locate(number), staged, side); });
    });
  }

  void storeBlock(const Block &block, const Staged &staged, int64_t side) const {
    const auto &[origin, rows, columns] = block;
    for (auto [load, target] : staged)
      copyBlock(frame, origin, load, rows, columns, lanes,
                [&](Val row, Val offset) { return target + (row * side + offset); });
    frame.emitter.loop(0, rows.size(), 1, [&](Val row) {
      storeRow(origin.at(rows.index, rows.begin + row), columns, llvm::to_vector(staged.keys()),
               [&](Point &point, const Lanes &range) {
                 Val offset = row * side + range.first - columns.begin;
                 for (auto [load, target] : staged)
                   point.set(load, (target + offset).load(range.count));
               });
    });
  }

  Frame &frame;
  const KernelStructure &structure;
  const Part &part;
  Expr taskSize;
  std::optional<unsigned> alongLookups, innermost;
  unsigned column;
  IndexSet outer;
  int64_t lanes;
};

} // namespace

// The parts of a pad or a concat share cache lines, so each task takes its share of all of them.
KernelNeeds emitLoops(Frame &frame, LoopsScheduleAttr schedule) {
  const KernelStructure &structure = frame.structure;
  Expr elements = 0;
  for (const Part &part : structure.parts)
    elements += structure.space.volume(part.indices);
  // The pieces of a wide concat are one part.
  constexpr int64_t usualStores = 4;
  int64_t taskSize = llvm::divideCeilSigned(
      schedule.getTaskSize(),
      llvm::divideCeilSigned(std::ssize(structure.parts.front().stores), usualStores));
  Expr shares = ceilDiv(elements, taskSize);

  Expr tasks = 0;
  for (const Part &part : structure.parts) {
    Expr size = structure.parts.size() == 1
                    ? taskSize
                    : max(ceilDiv(structure.space.volume(part.indices), shares), 1);
    PartGenerator(frame, part, schedule.getLanes(), size)
        .emit([&](const Expr &count, llvm::function_ref<void(Val)> body) {
          frame.emitter.when(frame.task() < frame.evaluate(count), [&] { body(frame.task()); });
          tasks = max(tasks, count);
        });
  }
  return {tasks};
}

void addPlainParts(Frame &frame, TaskList &tasks, int64_t lanes) {
  constexpr int64_t taskSize = 16384; // A microsecond or two of stores.
  for (const Part &part : frame.structure.parts)
    if (frame.structure.isPlain(part))
      PartGenerator(frame, part, lanes, taskSize)
          .emit([&](const Expr &count, llvm::function_ref<void(Val)> body) {
            tasks.add(count, body);
          });
}

} // namespace tw::cpu
