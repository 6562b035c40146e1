#include "codegen/gpu/cuda/mma/StagedRows.h"

#include "codegen/gpu/cuda/Ptx.h"

namespace tw::gpu {

constexpr int64_t depthOfStep = DecodedProduct::depthOfStep;
constexpr int64_t instructionRows = DecodedProduct::instructionRows;

/// The bf16 parts of two f32s, the smallest first. Truncating leaves exact remainders.
static std::array<Val, 3> splitPair(GpuEmitter &e, Val pair) {
  constexpr int64_t upperHalf = 0xffff0000;
  auto truncated = [](Val floats) {
    return bitcast(bitcast(floats, DType::U32) & upperHalf, DType::F32);
  };
  auto packed = [&](Val floats) {
    Val bits = bitcast(floats, DType::U32);
    return ptx::compute(e, "prmt.b32 $0, $1, $2, 0x7632;", DType::U32,
                        {laneOf(bits, 0), laneOf(bits, 1)})
        .front();
  };
  // An infinity has no remainder.
  Val rest = select(eq(pair, truncated(pair)), 0, pair - truncated(pair));
  return {packed(rest - truncated(rest)), packed(rest), packed(pair)};
}

StagedRows::StagedRows(ThreadGroup &group, const DecodedProduct &product, const Blocks &blocks,
                       const Block &block, unsigned depth, int64_t height, Team team)
    : e(group.e), frame(group.frame), product(product), depth(depth),
      dtype(dtypeOf(product.left.value)), chunkElements(ptx::copyBytes / sizeOf(dtype)),
      chunksInLine(depthOfStep / chunkElements), lane(narrow(group.thread) % ptx::warpThreads),
      along(team.thread % chunksInLine * chunkElements) {
  if (auto load = product.left.value.getDefiningOp<LoadOp>(); load && !group.prologue.shareRow) {
    Expr start = load.getOffset() - depthPosition(frame.structure, product);
    if ((start.indices() & reducedIndices(product.dot)).empty() && exactDiv(start, chunkElements) &&
        product.weight.depth % chunkElements == 0)
      direct = load;
  }
  Val rows = narrow(minimum(frame.evaluate(blocks.rows) - block.row, height));
  for (int64_t first = 0; first < height; first += team.threads / chunksInLine) {
    Val row = team.thread / chunksInLine + first;
    Point point =
        block.point.at(blocks.m, block.row + widen(direct ? row : minimum(row, rows - 1)));
    Val offset =
        offsetOf(team.thread / chunksInLine + first % instructionRows, team.thread % chunksInLine);
    chunks.push_back({point, first, row < rows, row < height, offset});
  }
}

// A load of f32s reads two chunks from each of four rows at once, and `ldmatrix` one from eight.
Val StagedRows::offsetOf(Val row, Val chunk) const {
  Val swizzle = (isHalf(dtype) ? row : row * 2) % instructionRows;
  return (row * chunksInLine + (chunk ^ swizzle)) * ptx::copyBytes;
}

// The swizzle repeats after eight rows, so chunks that far apart share their offset's register.
Ptr StagedRows::placeOf(Ptr slot, const Chunk &chunk) const {
  return slot + chunk.offset +
         product.bytesOfRows(chunk.distance / instructionRows * instructionRows);
}

void StagedRows::copy(Ptr slot, Val step, Val isWanted) const {
  if (!direct)
    return;
  LoadOp load = direct;
  int64_t end = product.weight.depth;
  Val position = step * depthOfStep + along;
  Val bytes = select(position < end, constantLike(position, ptx::copyBytes), 0);
  bool isRagged = end % depthOfStep != 0;
  Expr start = load.getOffset() - depthPosition(frame.structure, product);
  auto sourceOf = [&](const Chunk &chunk) {
    Ptr line = frame.buffer(load.getBuffer()) + chunk.row.scalar(start);
    return isRagged ? line + widen(minimum(position, end - chunkElements))
                    : line + widen(along) + widen(step) * depthOfStep;
  };
  // Rows that lie evenly need the registers of only one address.
  std::optional<Expr> stride =
      product.rows.size() == 1 ? start.strideOf(product.rows.list().front()) : std::nullopt;
  for (const Chunk &chunk : chunks) {
    Ptr source = stride && stride->asConstant()
                     ? sourceOf(chunks.front()) + stride->constantTerm() * chunk.distance
                     : sourceOf(chunk);
    SmallVector<ptx::Argument> arguments{placeOf(slot, chunk), source, isWanted & chunk.exists};
    if (isRagged)
      arguments.emplace_back(bytes);
    ptx::execute(
        e, fmt::format("@$2 cp.async.cg.shared.global [$0], [$1], 16{};", isRagged ? ", $3" : ""),
        arguments);
  }
}

SmallVector<Val> StagedRows::fetch(Val step) const {
  if (direct)
    return {};
  int64_t lanes = chunkElements;
  while (!exactDiv(frame.extent(frame.innermostOf(depth)), lanes))
    lanes /= 2;
  int64_t end = product.weight.depth;
  SmallVector<Val> fetched;
  for (const Chunk &chunk : chunks) {
    SmallVector<Val> pieces;
    for (int64_t shift = 0; shift < chunkElements; shift += lanes) {
      Val position = step * depthOfStep + along + shift;
      Point point = chunk.row.along(depth, {widen(minimum(position, end - lanes)), lanes, {}});
      Val piece = point.get(product.left.value);
      pieces.push_back(end % depthOfStep == 0 ? piece : select(position < end, piece, 0));
    }
    fetched.push_back(emit::fromLanes(
        chunkElements, [&](int64_t lane) { return laneOf(pieces[lane / lanes], lane % lanes); }));
  }
  return fetched;
}

void StagedRows::put(Ptr slot, ArrayRef<Val> fetched) const {
  for (size_t number = 0; number < fetched.size(); ++number)
    e.when(chunks[number].isInBlock, [&] {
      placeOf(slot, chunks[number]).as(dtype).aligned(ptx::copyBytes).store(fetched[number]);
    });
}

SmallVector<StagedRows::Parts, 4> StagedRows::load(Ptr slot, int64_t row, int64_t first,
                                                   int64_t count) const {
  Ptr lines = slot + product.bytesOfRows(row);
  int64_t chunksInSlice = DecodedProduct::instructionDepth / chunkElements;
  SmallVector<Parts, 4> slices;
  for (int64_t slice = first; slice < first + count && isHalf(dtype); slice += 2) {
    SmallVector<Val> registers = ptx::loadMatrices(
        lines + offsetOf(lane % instructionRows, lane / instructionRows + slice * chunksInSlice));
    slices.push_back({{registers[0], registers[1]}});
    slices.push_back({{registers[2], registers[3]}});
  }
  for (int64_t slice = first; slice < first + count && !isHalf(dtype); ++slice) {
    constexpr int64_t pairBytes = 2 * sizeof(float);
    Parts &parts = slices.emplace_back(3);
    for (int64_t half : {0, 1}) {
      Val chunk = lane % 4 / 2 + (slice * chunksInSlice + half * 2);
      Ptr pair = (lines + (offsetOf(lane / 4, chunk) + lane % 2 * pairBytes)).as(dtype);
      for (auto [part, value] :
           llvm::zip_equal(parts, splitPair(e, pair.aligned(pairBytes).load(2))))
        part[half] = value;
    }
  }
  return slices;
}

} // namespace tw::gpu
