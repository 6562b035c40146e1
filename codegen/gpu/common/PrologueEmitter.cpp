#include "codegen/gpu/common/PrologueEmitter.h"

#include "codegen/gpu/common/GpuGenerators.h"

#include <numeric>

namespace tw::gpu {

static int64_t widestLanes(DType dtype) {
  constexpr int64_t vectorBytes = 16;
  constexpr int64_t mostLanes = 8;
  return std::min(vectorBytes / sizeOf(dtype), mostLanes);
}

PrologueEmitter::PrologueEmitter(const LaunchGroup &group, mlir::SymbolTable &kernels,
                                 const KernelStructure &host)
    : host(host) {
  for (LaunchOp launch : group.prologues) {
    Member &member =
        members.emplace_back(Member{KernelStructure(kernels.lookup<KernelOp>(launch.getKernel()))});
    for (Value result : launch.getOutputs())
      if (std::optional<unsigned> input = member.inputs.emplace_back(group.inputFrom(result));
          input && !member.row) {
        Value buffer = KernelOp(host.kernel).getInputs()[*input];
        member.row = RowPrologue::match(member.structure, launch, host, buffer);
        member.head = HeadPrologue::match(member.structure, host, buffer);
      }
  }
}

unsigned PrologueEmitter::countBuffers() const {
  unsigned count = 0;
  for (const Member &member : members)
    count += KernelOp(member.structure.kernel).getBody()->getNumArguments();
  return count;
}

Expr PrologueEmitter::obstacle() const {
  Expr sum = 0;
  for (const Member &member : members) {
    if (member.row)
      sum += member.row->obstacle;
    else
      sum += member.head ? member.head->obstacle : 1;
  }
  return sum;
}

Frame::Arguments PrologueEmitter::bind(GpuEmitter &e, Frame::Arguments given, unsigned first,
                                       bool isFirstStage) {
  llvm::SmallDenseMap<int64_t, Ptr> results;
  int64_t sites = std::ssize(KernelOp(host.kernel).getFallibleOps());
  for (Member &member : members) {
    KernelOp kernel = member.structure.kernel;
    member.arguments = given;
    member.arguments.task = e.constant(0);
    member.arguments.buffer = [=](int64_t position, DType dtype) {
      return given.buffer(first + position, dtype);
    };
    member.arguments.claim = [=](Ptr word, int64_t site) {
      return given.claim(word, sites + site);
    };
    member.shared.clear();
    ArrayRef<int64_t> sizes;
    if (member.row && isFirstStage)
      sizes = member.row->sizes;
    for (auto [number, output] : llvm::enumerate(kernel.getOutputs())) {
      DType dtype = cast<BufferType>(output.getType()).getDtype();
      Ptr place = member.arguments.buffer(positionOf(output), dtype);
      if (!sizes.empty())
        place = member.shared.emplace_back(e.sharedArray(
            dtype, sizes[number] + Prologue::slackBytes / sizeOf(dtype), cacheLineBytes));
      if (std::optional<unsigned> input = member.inputs[number])
        results[*input] = place;
    }
    first += kernel.getBody()->getNumArguments();
    sites += std::ssize(kernel.getFallibleOps());
  }
  given.buffer = [results, own = given.buffer](int64_t position, DType dtype) {
    return results.contains(position) ? results.at(position) : own(position, dtype);
  };
  return given;
}

void PrologueEmitter::offerTo(ThreadGroup &group) {
  Prologue &prologue = group.prologue;
  for (const Member &member : members) {
    if (!member.row) {
      prologue.writeHead = [&](const Point &head) { emitHeads(group, head); };
      continue;
    }
    for (auto [row, size] : llvm::zip_equal(member.shared, member.row->sizes))
      group.countShared(size * sizeOf(row.dtype()) + Prologue::slackBytes + cacheLineBytes);
    prologue.shareRow = [&](int64_t threads) { emitRow(member, *member.row, group, threads); };
  }
}

void PrologueEmitter::emitRow(const Member &member, const RowPrologue &row, ThreadGroup &group,
                              int64_t threads) {
  GpuEmitter &e = group.e;
  KernelOp kernel = member.structure.kernel;
  int64_t inputs = std::ssize(kernel.getInputs());
  Frame::Arguments arguments = member.arguments;
  arguments.buffer = [&](int64_t position, DType dtype) {
    return position < inputs ? member.arguments.buffer(position, dtype)
                             : member.shared[position - inputs];
  };
  Frame frame(e, member.structure, arguments);
  KernelPlan::Stage stage{.groupSize = threads};
  ThreadGroup team(e, frame, stage);
  int64_t lanes =
      cast<GpuRowsScheduleAttr>(variantsOf(kernel.getScheduleAttr()).front()).getLanes();
  e.threadsAtBarrier = threads < group.size ? threads : 0;
  emitRows(team, row.program,
           GpuRowsScheduleAttr::get(kernel.getContext(), lanes, threads, threads,
                                    /*in_registers=*/true, /*splits=*/1, /*across=*/false),
           /*stage=*/0);
  e.barrier();
  e.threadsAtBarrier = 0;
  group.countShared(team.sharedBytes());

  // Later launches may read the results too.
  e.when(eq(group.frame.task(), 0), [&] {
    for (auto [number, from] : llvm::enumerate(member.shared)) {
      int64_t size = row.sizes[number];
      int64_t width = std::gcd(size, widestLanes(from.dtype()));
      Ptr result = member.arguments.buffer(inputs + static_cast<int64_t>(number), from.dtype());
      int64_t bytes = width * sizeOf(from.dtype());
      e.loop(group.thread * width, size, threads * width, [&](Val place) {
        (result + place).aligned(bytes).store((from + place).aligned(bytes).load(width));
      });
    }
  });
}

namespace {

/// A nest's elements in one head, as vectors in row-major order.
class HeadVectors {
public:
  HeadVectors(const Frame &frame, const HeadPrologue::Nest &nest) : frame(frame), nest(nest) {
    const KernelStructure &structure = frame.structure;
    std::optional<Walk> walk = Walk::match(structure);
    column = walk ? walk->laneIndex(structure)
                  : innermostIndex(StoreOp(nest.stores.front()).getOffset(), nest.indices);
    Value output = KernelOp(structure.kernel).getOutputs().front();
    if (column)
      lanes = widestLanes(cast<BufferType>(output.getType()).getDtype());
    while (column && !exactDiv(nest.extents[*column], lanes))
      lanes /= 2;
  }

  Expr count() const { return floorDiv(IndexSpace(nest.extents).volume(nest.indices), lanes); }

  /// The point of a vector, with all that it stores computed.
  Point compute(const Point &head, Val number) const {
    Point point(frame);
    auto startOf = [&](unsigned index) { return head.scalar(nest.starts[index]); };
    if (column) {
      Val vector = takeCoordinate(frame, number, floorDiv(nest.extents[*column], lanes));
      point = point.along(*column, {startOf(*column) + vector * lanes, lanes, {}});
    }
    for (SmallVector<unsigned> indices = nest.indices.list();
         unsigned index : llvm::reverse(indices))
      if (index != column)
        point =
            point.at(index, startOf(index) + takeCoordinate(frame, number, nest.extents[index]));
    for (StoreOp store : nest.stores)
      point.get(store.getValue());
    if (UpdateOp update = nest.update) {
      point.get(update.getValue());
      for (Value index : update.getIndices())
        point.get(index);
    }
    return point;
  }

  void store(Point &point) const {
    if (nest.update)
      point.update(nest.update);
    point.store(nest.stores);
  }

private:
  const Frame &frame;
  const HeadPrologue::Nest &nest;
  std::optional<unsigned> column;
  int64_t lanes = 1;
};

} // namespace

// Each round takes a vector of every nest, so that all their loads are in flight together. A thread
// past the end of a nest repeats its last vector. Groups that share a head store the same values.
void PrologueEmitter::emitHeads(const ThreadGroup &group, const Point &head) const {
  GpuEmitter &e = group.e;
  std::list<Frame> frames;
  SmallVector<HeadVectors, 0> nests;
  Expr most = 0;
  for (const Member &member : members) {
    const Frame &frame = frames.emplace_back(e, member.structure, member.arguments);
    for (const HeadPrologue::Nest &nest :
         member.head ? ArrayRef(member.head->nests) : ArrayRef<HeadPrologue::Nest>())
      most = max(most, nests.emplace_back(frame, nest).count());
  }
  e.loop(group.thread, group.frame.evaluate(most), group.size, [&](Val number) {
    auto points = llvm::map_to_vector<0>(nests, [&](const HeadVectors &nest) {
      return nest.compute(head, minimum(number, group.frame.evaluate(nest.count() - 1)));
    });
    for (auto [nest, point] : llvm::zip_equal(nests, points))
      e.when(number < group.frame.evaluate(nest.count()), [&] { nest.store(point); });
  });
  e.barrier();
}

} // namespace tw::gpu
