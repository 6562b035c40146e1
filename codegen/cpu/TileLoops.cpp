// Kernels that share a loop over tiles. Each is generated as usual, from a copy whose rows are a
// range that its caller gives.
//
//   a task is one tile of the last kernel's rows
//   for each kernel, from the last to the first:
//     find the rows that the next kernel needs of it
//     if the thread's last task was the tile before, keep those that it has already
//   for each kernel:
//     run all of its tasks for the other rows, into the thread's scratch memory

#include "codegen/cpu/TileLoops.h"

#include "codegen/cpu/Iteration.h"
#include "codegen/cpu/KernelBody.h"
#include "ir/dialect/Steps.h"
#include "ir/dialect/Symbols.h"
#include "passes/kernels/Reindex.h"

namespace tw::cpu {
namespace {

/// Enough tasks to keep a few threads busy to the end.
constexpr int64_t wantedTiles = 14;
/// A tile of plain rows is a multiple of every register tile's height, and repays reading the
/// weights.
constexpr int64_t plainRows = 48;

/// A size that a member's caller gives: the image, and then each band's start and count. No
/// dimension's name has a line break.
std::string parameterName(size_t number) { return fmt::format("\n{}", number); }
Expr parameter(size_t number) { return Expr::symbol(parameterName(number)); }

Expr withParameters(const Expr &expr, ArrayRef<Expr> values) {
  auto names = llvm::map_to_vector(llvm::seq(values.size()), parameterName);
  return withSymbols(expr, llvm::to_vector_of<StringRef>(names), values);
}

mlir::OwningOpRef<KernelOp> copyForTiles(const TileLoop &loop, const TileLoop::Member &member) {
  KernelOp copy = KernelOp(member.kernel).clone();
  Reindexing change{IndexSpace(copy.getExtents())};
  for (size_t index : llvm::seq(change.space.extents.size()))
    change.values.push_back(index == member.imageIndex ? parameter(0) : Expr::index(index));
  for (auto [number, band] : llvm::enumerate(member.bands)) {
    Expr start = parameter(1 + 2 * number);
    Expr count = parameter(2 + 2 * number);
    if (band.index) {
      change.values[*band.index] += start * band.stepsInRow;
      change.space.extents[*band.index] = count * band.stepsInRow;
      continue;
    }
    // A single row gets an index that has one step or none.
    change.values.push_back(change.space.add(count));
    auto place =
        std::distance(KernelOp(member.kernel).getBody()->begin(), band.store->getIterator());
    auto store = cast<StoreOp>(*std::next(copy.getBody()->begin(), place));
    store.setOffset(store.getOffset() +
                    change.values.back() * loop.pitchOf(LaunchOp(member.launch).getResult(0)));
  }
  reindex(copy, change);
  return copy;
}

/// The rows in a tile. What the kernels hand on should fill no more than a quarter of the cache.
Expr tileRowsOf(const TileLoop &loop, int64_t cacheBytes) {
  auto bytesFor = [&](int64_t tile) {
    Expr bytes = 0;
    for (auto [member, rows] : llvm::zip_equal(loop.members, loop.rowsFor(tile)))
      bytes += member.handed ? rows * loop.rowBytesOf(member.handed) : 0;
    return bytes;
  };
  Expr fitting =
      1 + floorDiv(max(cacheBytes / 4 - bytesFor(1), 0), max(bytesFor(2) - bytesFor(1), 1));
  int64_t step = loop.hasImages ? 1 : plainRows;
  return step *
         max(floorDiv(min(fitting, floorDiv(loop.members.back().rows, wantedTiles)), step), 1);
}

class LoopGenerator {
public:
  LoopGenerator(Emitter &e, const TileLoop &loop, const llvm::StringMap<int64_t> &positions,
                int64_t cacheBytes)
      : e(e), loop(loop), positions(positions), isChosen(loop.isChosen(cacheBytes)),
        tile(tileRowsOf(loop, cacheBytes)), mostRows(loop.rowsFor(tile)),
        members(loop.members.size()) {}

  KernelPlan emit(const std::string &entry, SharedFunctions &functions) {
    // The launch has the buffers of the last member first.
    size_t last = members.size() - 1;
    KernelPlan plan = defineMember(last, entry, functions);
    for (size_t number : llvm::seq(last))
      plan.prologues.push_back(defineMember(number, entry, functions));

    const Expr &rows = loop.members.back().rows;
    KernelStructure host(loop.members.back().kernel);
    e.function(entry, kernelParameters(), [&] {
      Frame frame(e, host, readArguments(e, symbols));
      emitTile(frame, ceilDiv(rows, tile));
      plan.scratchBytes = isChosen * frame.scratchBytes();
    });
    plan.stages.push_back({entry, loop.images * ceilDiv(rows, tile)});
    plan.stages.back().isChosen = isChosen;
    return plan;
  }

private:
  /// A member's function takes a kernel's parameters, the places of what it is handed and of what
  /// it hands on, and then its sizes.
  enum : uint8_t { Buffers, Dims, Task, Scratch, Fault, Taken, Handed, Sizes };

  struct Function {
    std::string name;
    Expr tasks;
  };
  struct Rows {
    Val begin, end;
  };

  KernelPlan defineMember(size_t number, StringRef entry, SharedFunctions &functions) {
    const TileLoop::Member &member = loop.members[number];
    LaunchOp launch = member.launch;
    auto tensors =
        llvm::to_vector_of<Value>(llvm::concat<Value>(launch.getInputs(), launch.getOutputs()));
    symbols.merge(symbolsIn(member.kernel, positions));
    forEachSymbol(shapeOf(launch.getResult(0)), [&](StringRef name) {
      if (auto known = positions.find(name); known != positions.end())
        symbols.emplace(known->second, known->first());
    });
    mlir::OwningOpRef<KernelOp> copy = copyForTiles(loop, member);
    KernelBody body(*copy);
    size_t sizes = 1 + 2 * member.bands.size();
    SmallVector<Emitter::Parameter> parameters = kernelParameters();
    parameters.resize(Sizes, Emitter::Parameter::Pointer);
    parameters.resize(Sizes + sizes, Emitter::Parameter::Integer);

    KernelNeeds needs;
    members[number].name = fmt::format("{}.{}", entry, number);
    e.function(members[number].name, parameters, [&] {
      Frame::Arguments arguments = readArguments(e, symbols);
      arguments.buffer = [&, given = arguments.buffer](int64_t position, DType dtype) {
        Value tensor = position < std::ssize(tensors) ? stripReshapes(tensors[position]) : nullptr;
        if (tensor && tensor == member.handed)
          return e.pointerArgument(Handed, dtype);
        if (tensor && number > 0 && tensor == loop.members[number - 1].handed)
          return e.pointerArgument(Taken, dtype);
        return given(firstBuffer + position, dtype);
      };
      for (size_t size : llvm::seq(sizes))
        arguments.dims[parameterName(size)] = e.integerArgument(Sizes + size);
      Frame frame(e, body.structure, std::move(arguments));
      needs = body.emit(frame);
      memberScratch =
          max(memberScratch, withParameters(frame.scratchBytes(), Shape(sizes, mostRows[number])));
    });
    members[number].tasks = needs.tasks;
    firstBuffer += std::ssize(tensors) + std::ssize(needs.packedInputs);
    functions.merge(needs.functions);
    return {.packedInputs = needs.packedInputs, .unreadInputs = needs.unreadInputs};
  }

  /// The part of a band that lies within `rows`, counted from the band's start.
  static Rows shareOf(const Frame &frame, const TileLoop::Band &band, Rows rows) {
    auto within = [&](Val row) {
      return minimum(maximum(row - frame.evaluate(band.firstRow), 0), frame.evaluate(band.rows));
    };
    return {within(rows.begin), within(rows.end)};
  }

  /// Makes `memory` start with the first row that the next member needs for its `next` rows. `note`
  /// has the rows that `memory` holds. It returns those that have yet to be computed.
  Rows slide(const Frame &frame, size_t number, Rows next, Ptr memory, Ptr note,
             Val continues) const {
    const TileLoop::Member &reader = loop.members[number + 1];
    const TileLoop::Reach &reach = reader.reach;
    Rows read = shareOf(frame, reader.bands[reach.band], next);
    Rows held{select(continues, note.load(), 0), select(continues, (note + 1).load(), 0)};
    Val isIdle = eq(read.begin, read.end);
    Rows needed{select(isIdle, held.begin, read.begin * reach.stride + reach.first),
                select(isIdle, held.end, (read.end - 1) * reach.stride + reach.last + 1)};
    note.store(needed.begin);
    (note + 1).store(needed.end);
    Val rowBytes = frame.evaluate(loop.rowBytesOf(loop.members[number].handed));
    Ptr kept = memory + (needed.begin - held.begin) * rowBytes;
    int64_t vector = e.conventions.vectorBytes;
    e.loop(0, (held.end - needed.begin) * rowBytes, vector,
           [&](Val offset) { (memory + offset).store((kept + offset).load(vector)); });
    return {maximum(needed.begin, held.end), needed.end};
  }

  void emitTile(Frame &frame, const Expr &tiles) const {
    // The first word, which a launch clears, has the task that would continue the thread's last.
    Ptr notes = frame.allocate(DType::I64, 1 + 2 * std::ssize(members));
    Ptr scratch = frame.allocate(DType::U8, max(memberScratch, 1));
    Val image = frame.task();
    Val first = takeCoordinate(frame, image, tiles) * frame.evaluate(tile);
    Val continues = eq(notes.load(), frame.task()) & (first > 0);
    notes.store(frame.task() + 1);

    SmallVector<Rows> rows(
        members.size(),
        {first, minimum(first + frame.evaluate(tile), frame.evaluate(loop.members.back().rows))});
    // Where each member's result would start, if all of it were there.
    SmallVector<Ptr> origins(members.size(), scratch);
    for (size_t number : llvm::reverse(llvm::seq(members.size()))) {
      const TileLoop::Member &member = loop.members[number];
      if (!member.handed)
        continue;
      Expr rowBytes = loop.rowBytesOf(member.handed);
      Ptr memory = frame.allocate(DType::U8, mostRows[number] * rowBytes + cacheLineBytes);
      Ptr note = notes + (1 + 2 * number);
      rows[number] = slide(frame, number, rows[number + 1], memory, note, continues);
      origins[number] =
          memory + -(image * frame.evaluate(member.rows) + note.load()) * frame.evaluate(rowBytes);
    }

    for (auto [number, member] : llvm::enumerate(loop.members)) {
      SmallVector<Val> sizes{image};
      for (const TileLoop::Band &band : member.bands) {
        Rows share = shareOf(frame, band, rows[number]);
        sizes.push_back(share.begin + image * frame.evaluate(band.spansImages ? band.rows : 0));
        sizes.push_back(share.end - share.begin);
      }
      scratch.as(DType::I64).store(e.constant(0));
      run(frame, members[number], {scratch, origins[number > 0 ? number - 1 : 0], origins[number]},
          sizes);
    }
  }

  /// Runs all tasks of a member. `places` are its scratch memory, what it takes and what it hands
  /// on.
  void run(const Frame &frame, const Function &member, std::array<Ptr, 3> places,
           ArrayRef<Val> sizes) const {
    auto indices = llvm::map_to_vector(llvm::seq<unsigned>(sizes.size()), Expr::index);
    Val tasks = frame.evaluate(withParameters(member.tasks, indices),
                               [&](unsigned index) { return sizes[index]; });
    auto own = [&](unsigned position) { return e.pointerArgument(position, DType::U8).value(); };
    e.loop(0, tasks, 1, [&](Val task) {
      SmallVector<Value> arguments{own(Buffers),      own(Dims),  task.value(),
                                   places[0].value(), own(Fault), places[1].value(),
                                   places[2].value()};
      llvm::append_range(arguments, llvm::map_range(sizes, std::mem_fn(&Val::value)));
      e.call(member.name, arguments);
    });
  }

  Emitter &e;
  const TileLoop &loop;
  const llvm::StringMap<int64_t> &positions;
  Expr isChosen, tile;
  Shape mostRows;
  SmallVector<Function, 0> members;
  Symbols symbols;
  int64_t firstBuffer = 0;
  Expr memberScratch = 0;
};

} // namespace

KernelPlan emitTileLoop(Emitter &e, const TileLoop &loop, const std::string &entry,
                        const llvm::StringMap<int64_t> &symbols, int64_t cacheBytes,
                        SharedFunctions &functions) {
  return LoopGenerator(e, loop, symbols, cacheBytes).emit(entry, functions);
}

} // namespace tw::cpu
