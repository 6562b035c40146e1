// The plain loop nest, which runs any kernel: each thread stores one vector, and neighbouring
// threads store neighbouring vectors. Each reduction is a loop within the thread.

#include "codegen/gpu/common/GpuGenerators.h"

namespace tw::gpu {
namespace {

/// 16 bytes of f32.
constexpr int64_t plainLanes = 4;
/// A shorter row gives neighbouring threads too little memory in a run.
constexpr int64_t shortestSpreadRow = 32;
/// A thread does at most this many of a part's stores if they share nothing, as in a concat.
constexpr size_t mostCopies = 8;

/// A part's results, as vectors in row-major order.
///
/// If rows do not start on whole vectors, a thread's results are spread evenly over a row instead.
/// Its accesses still lie beside its neighbours', and it finds the row only once.
class Vectors {
public:
  Vectors(ThreadGroup &group, const Part &part, int64_t width)
      : e(group.e), frame(group.frame), part(part) {
    std::optional<unsigned> innermost =
        innermostIndex(StoreOp(part.stores.front()).getOffset(), part.indices);
    if (std::optional<unsigned> better = frame.structure.indexAlongLookups(part))
      innermost = better;
    column = frame.orUnit(innermost);
    lanes = innermost ? width : 1;
    auto startsOnVectors = [&] {
      return part.indices.size() <= 1 || exactDiv(frame.extent(column), lanes);
    };
    while (lanes > plainLanes && !startsOnVectors())
      lanes /= 2;
    isSpread = !startsOnVectors();
    IndexSet row = IndexSet::of(column);
    for (SmallVector<unsigned> earlier = (part.indices - row).list();
         isSpread && !earlier.empty() &&
         provablyAtMost(frame.structure.space.volume(row), shortestSpreadRow - 1);)
      row |= IndexSet::of(earlier.pop_back_val());
    column = group.frame.join(row);
    outer = part.indices - frame.membersOf(column);
    vectorsInRow = ceilDiv(frame.extent(column), lanes);
  }

  Expr count() const { return frame.structure.space.volume(outer) * vectorsInRow; }

  void store(Val number) const {
    Val vector = outer.empty() ? number : takeCoordinate(frame, number, vectorsInRow);
    if (isSpread)
      return storeSpread(Point(frame).at(outer, number), vector);
    Val first = vector * lanes;
    auto storeLanes = [&](Val mask) {
      Point point = Point(frame).at(outer, number).along(column, {first, lanes, mask});
      // Every load comes before the first store, so all are in flight together.
      point.hoist(part.values());
      point.store(part.stores);
    };
    if (exactDiv(frame.extent(column), lanes))
      return storeLanes({});
    Val left = frame.lengthOf(column) - first;
    e.when(left >= lanes, [&] { storeLanes({}); }, [&] { storeLanes(firstLanes(left, lanes)); });
  }

private:
  void storeSpread(Point row, Val first) const {
    row.hoist(part.values());
    SmallVector<std::pair<Point, Val>, 0> results;
    for (int64_t lane = 0; lane < lanes; ++lane) {
      Val position = first + frame.evaluate(lane * vectorsInRow);
      Val isInside = lane == 0 ? e.constant(true, DType::Bool) : position < frame.lengthOf(column);
      results.emplace_back(row.at(column, select(isInside, position, first)), isInside)
          .first.hoist(part.values());
    }
    for (auto &[point, isInside] : results)
      e.when(isInside, [&] { point.store(part.stores); });
  }

  GpuEmitter &e;
  const Frame &frame;
  const Part &part;
  unsigned column;
  int64_t lanes;
  bool isSpread;
  IndexSet outer;
  Expr vectorsInRow;
};

/// True if no two of the part's stores need the same load.
bool storesShareNothing(const KernelStructure &structure, const Part &part) {
  auto countLoads = [&](ArrayRef<Value> values) {
    return llvm::count_if(structure.slice(values), llvm::IsaPred<LoadOp, LookupOp>);
  };
  return llvm::sum_of(llvm::map_range(part.values(), countLoads)) == countLoads(part.values());
}

/// Finds the task's piece by bisection. Skipping each piece's code in turn would miss the
/// instruction cache every time.
void storePiece(ThreadGroup &group, const Part &part, int64_t width, Val piece, Val number,
                size_t first) {
  size_t pieces = llvm::divideCeil(part.stores.size(), mostCopies);
  if (pieces == 1)
    return Vectors(group, part, width).store(number);
  auto [early, late] = std::pair(ArrayRef(part.stores).take_front(pieces / 2 * mostCopies),
                                 ArrayRef(part.stores).drop_front(pieces / 2 * mostCopies));
  group.e.when(
      piece < first + pieces / 2,
      [&] {
        storePiece(group, {part.indices, SmallVector<StoreOp, 1>(early)}, width, piece, number,
                   first);
      },
      [&] {
        storePiece(group, {part.indices, SmallVector<StoreOp, 1>(late)}, width, piece, number,
                   first + pieces / 2);
      });
}

void addPart(ThreadGroup &group, const Part &part, emit::TaskList &tasks, int64_t width) {
  Vectors vectors(group, part, width);
  Expr groups = group.groupsFor(vectors.count());
  if (part.stores.size() <= mostCopies || !storesShareNothing(group.frame.structure, part))
    return tasks.add(groups, [&](Val task) {
      group.withItem(task, vectors.count(), [&](Val number) { vectors.store(number); });
    });
  tasks.add(groups * ceilDiv(std::ssize(part.stores), mostCopies), [&](Val piece) {
    Val task = takeCoordinate(group.frame, piece, groups);
    group.withItem(task, vectors.count(),
                   [&](Val number) { storePiece(group, part, width, piece, number, 0); });
  });
}

} // namespace

Expr emitLoops(ThreadGroup &group, GpuLoopsScheduleAttr schedule) {
  emit::TaskList tasks(group.frame);
  for (const Part &part : group.frame.structure.parts)
    addPart(group, part, tasks, schedule.getLanes());
  return tasks.size();
}

void addPlainParts(ThreadGroup &group, emit::TaskList &tasks) {
  for (const Part &part : group.frame.structure.parts)
    if (group.frame.structure.isPlain(part))
      addPart(group, part, tasks, plainLanes);
}

void storePlainParts(ThreadGroup &group, Val first, Val threads) {
  for (const Part &part : group.frame.structure.parts)
    if (group.frame.structure.isPlain(part)) {
      Vectors vectors(group, part, plainLanes);
      group.e.loop(first, group.frame.evaluate(vectors.count()), threads,
                   [&](Val number) { vectors.store(number); });
    }
}

Expr countPlainResults(const Frame &frame) {
  Expr count = 0;
  for (const Part &part : frame.structure.parts)
    if (frame.structure.isPlain(part))
      count += frame.structure.space.volume(part.indices);
  return count;
}

} // namespace tw::gpu
