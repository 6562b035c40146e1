// Attention with `mma.sync`, as in FlashAttention-2. A group takes a block of queries, and each of
// its warps 16 or 32 of those.
//
//   copy the queries to shared memory
//   for each block of keys that the mask does not hide:
//     start to copy a later block of keys and values
//     weights = softmax so far of queries · keysᵀ                      in registers
//     sums    = sums, rescaled, + weights · values
//   divide by the total of the weights, and run the epilogue

#include "codegen/gpu/cuda/attention/Fragment.h"
#include "codegen/gpu/cuda/attention/KeyPieces.h"

namespace tw::gpu {
namespace {

constexpr int64_t warpRows = FlashAttention::warpRows;
/// The columns of one `mma.sync`, and its sums in each thread.
constexpr int64_t tileColumns = 8, tileSums = 4;

/// Blocks of an operand's rows in shared memory.
class SharedRows {
public:
  SharedRows(ThreadGroup &group, const AttentionLayout::Matrix &matrix, int64_t rows,
             int64_t blocks)
      : group(group), e(group.e), frame(group.frame), operand(matrix.value),
        row(group.frame.join(matrix.rows)), inner(matrix.inner), rows(rows),
        chunk(ptx::copyBytes / sizeOf(dtypeOf(operand))), size(frame.extent(inner).constantTerm()),
        stride(FlashAttention::sharedRowBytes(size, dtypeOf(operand)) / sizeOf(dtypeOf(operand))),
        memory(shareDynamic(group, dtypeOf(operand), blocks * rows * stride)) {}

  /// The elements of a row, with the zeros that fill up its last tile.
  int64_t paddedSize() const { return stride - chunk; }
  Ptr at(Val block, Val rowInBlock, Val column) const {
    return memory + ((block * rows + rowInBlock) * stride + column);
  }
  /// A constant offset. Added last, it becomes part of the address and costs no instruction.
  int64_t offsetOf(int64_t rowsOn, int64_t columnsOn) const { return rowsOn * stride + columnsOn; }

  /// Fills a block with the rows from `first` on, and with zeros past the last. Its asynchronous
  /// copies may still be running when it returns.
  void fill(Val block, const Point &head, Val first) const {
    if (LoadOp load = copyableLoad())
      copy(load, block, head, first);
    else
      compute(block, head, first);
  }

  /// Asks the L2 cache for that block. An earlier launch may still be writing it.
  void prefetch(const Point &head, Val first) const {
    constexpr int64_t lineBytes = 128;
    LoadOp load = copyableLoad();
    Val last = frame.lengthOf(row) - 1;
    for (int64_t column = 0; load && column < size; column += lineBytes / sizeOf(dtypeOf(operand)))
      ptx::prefetch(frame.buffer(load.getBuffer()) +
                    head.at(row, minimum(first + group.thread, last))
                        .at(inner, e.constant(column))
                        .scalar(load.getOffset()));
  }

private:
  /// The operand, if it is stored in whole, aligned chunks.
  LoadOp copyableLoad() const {
    auto load = operand.getDefiningOp<LoadOp>();
    bool isCopyable = load && size % chunk == 0 && load.getOffset().strideOf(inner) == 1 &&
                      exactDiv(load.getOffset().withIndex(inner, 0), chunk);
    return isCopyable ? load : nullptr;
  }

  void copy(LoadOp load, Val block, const Point &head, Val first) const {
    int64_t chunks = paddedSize() / chunk;
    auto across = std::min(static_cast<int64_t>(std::bit_ceil<uint64_t>(chunks)), group.size);
    int64_t down = group.size / across;
    Val rowsLeft = convert(minimum(frame.lengthOf(row) - first, rows), DType::I32);
    for (int64_t firstChunk = 0; firstChunk < chunks; firstChunk += across) {
      Val column = (firstChunk + group.thread % across) * chunk;
      e.when((column < paddedSize()) & (group.thread / across < rows), [&] {
        for (int64_t firstRow = 0; firstRow < rows; firstRow += down) {
          Val inBlock = firstRow + group.thread / across;
          Val isInside = column < size;
          if (!exactDiv(frame.extent(row), rows))
            isInside = isInside & (convert(inBlock, DType::I32) < rowsLeft);
          Point point = head.at(row, first + inBlock).at(inner, column);
          ptx::copyAsync(at(block, group.thread / across, column) + offsetOf(firstRow, 0),
                         frame.buffer(load.getBuffer()) + point.scalar(load.getOffset()), isInside);
        }
      });
    }
  }

  void compute(Val block, const Point &head, Val first) const {
    int64_t chunks = paddedSize() / chunk;
    // Neighbouring threads read neighbouring memory.
    bool isTransposed = frame.structure.contiguityOf(operand, inner) < 0;
    e.loop(group.thread, rows * chunks, group.size, [&](Val number) {
      Val inBlock = isTransposed ? number % rows : number / chunks;
      Val column = (isTransposed ? number / rows : number % chunks) * chunk;
      Var elements(e.constant(0, dtypeOf(operand), chunk));
      e.when((first + inBlock < frame.lengthOf(row)) & (column < size), [&] {
        Val mask = size % chunk == 0 ? Val() : emit::firstLanes(size - column, chunk);
        Val read = head.at(row, first + inBlock).along(inner, {column, chunk, mask}).get(operand);
        elements.set(mask ? select(mask, read, elements.get()) : read);
      });
      at(block, inBlock, column).aligned(ptx::copyBytes).store(elements.get());
    });
  }

  ThreadGroup &group;
  GpuEmitter &e;
  const Frame &frame;
  Value operand;
  unsigned row, inner;
  /// `chunk` elements make one copy. A row has `size` of them, and rows are `stride` apart.
  int64_t rows, chunk, size, stride;
  Ptr memory;
};

class MmaAttention {
public:
  MmaAttention(const AttentionShape &shape, GpuFlashScheduleAttr schedule)
      : shape(shape), group(shape.group), e(group.e), dtype(shape.dtype),
        stages(schedule.getStages()), tiles(shape.blockQueries / schedule.getWarps() / warpRows),
        step(ptx::depthBytes / sizeOf(dtype)), queries(group, shape.queries, shape.blockQueries, 1),
        keys(group, shape.keys, shape.blockKeys, stages),
        values(group, shape.values, shape.blockKeys, stages), lane(group.thread % ptx::warpThreads),
        firstRow(group.thread / ptx::warpThreads * (tiles * warpRows)) {}

  Expr emit(const KeyPieces &pieces) {
    // Under a causal mask the last queries have the most keys, so they go first.
    Val head = group.frame.task();
    Val piece = takeCoordinate(group.frame, head, pieces.count());
    Val fromEnd = takeCoordinate(group.frame, head, shape.queryBlocks());
    if (group.size == ptx::warpThreads) {
      Point point = Point(group.frame).at(shape.heads(), head);
      for (const SharedRows *rows : {&keys, &values})
        rows->prefetch(point, shape.firstKeyOf(pieces.spanOf(piece).first));
      group.awaitEarlierLaunch();
    }
    QueryBlock block(shape, head, group.frame.evaluate(shape.queryBlocks() - 1) - fromEnd);
    for (int64_t tile = 0; tile < tiles; ++tile) {
      softmaxes.emplace_back(block, firstRow + tile * warpRows);
      sums.emplace_back(values.paddedSize() / tileColumns * tileSums, zero());
    }

    if (group.prologue.writeHead)
      group.prologue.writeHead(block.head);
    queries.fill(e.constant(0), block.head, block.firstRow);
    block.overVisibleKeys(pieces.spanOf(piece), group.size,
                          [&](KeySpan span) { return attend(block, span); });
    Val rowsBefore = head * group.frame.evaluate(shape.queryCount()) + block.firstRow;
    for (auto [softmax, tileOfSums] : llvm::zip_equal(softmaxes, sums))
      pieces.finish(softmax, tileOfSums.get(), rowsBefore, piece);
    return shape.headCount() * shape.queryBlocks() * pieces.count();
  }

private:
  using Tiles = SmallVector<SmallVector<Val>, 2>;

  Val zero() const { return e.constant(0, DType::F32); }

  Val attend(const QueryBlock &block, KeySpan span) {
    for (auto [softmax, tileOfSums] : llvm::zip_equal(softmaxes, sums)) {
      softmax.reset();
      tileOfSums.fill(0);
    }
    // The copies run `stages - 1` blocks ahead, into the stage that was read last. The loop counts
    // their blocks, since ptxas 13.0 can end a loop early whose counter rises through zero.
    Var filled(e.constant(0));
    KeySpan{span.first, span.end + (stages - 1)}.forEach([&](Val ahead) {
      Val keyBlock = ahead - (stages - 1);
      Val next = select(eq(filled.get(), stages - 1), 0, filled.get() + 1);
      e.when(keyBlock >= span.first, [&] {
        ptx::awaitCopies(e, stages - 2);
        e.barrier();
      });
      e.when(ahead < span.end, [&] {
        keys.fill(filled.get(), block.head, shape.firstKeyOf(ahead));
        values.fill(filled.get(), block.head, shape.firstKeyOf(ahead));
      });
      ptx::commitCopies(e);
      e.when(keyBlock >= span.first, [&] { attendTo(block, keyBlock, next); });
      filled.set(next);
    });
    // With no keys, nothing has waited for the queries.
    ptx::awaitCopies(e, 0);
    Val needsAllKeys = e.constant(false, DType::Bool);
    for (const OnlineSoftmax &softmax : softmaxes)
      needsAllKeys = needsAllKeys | softmax.needsAllKeys();
    return needsAllKeys;
  }

  void attendTo(const QueryBlock &block, Val keyBlock, Val stage) {
    Val isUnmasked = block.isUnmasked(keyBlock);
    Tiles weights = multiplyKeys(stage);
    Tiles results;
    for (auto [softmax, tileOfSums, scores] : llvm::zip_equal(softmaxes, sums, weights)) {
      scores = softmax.weigh(scores, keyBlock, isUnmasked);
      results.push_back(softmax.rescale(tileOfSums.get()));
    }
    addValues(results, weights, stage);
    for (auto [tileOfSums, result] : llvm::zip_equal(sums, results))
      tileOfSums.set(result);
  }

  Fragment fragmentOf(SmallVector<Val> registers,
                      Fragment::Split split = Fragment::Split::InTwo) const {
    return {std::move(registers), dtype, shape.isSplit ? split : Fragment::Split::None};
  }

  /// Adds to two tiles of 8 columns, with a pair of `rhs` for each.
  static void multiply(SmallVector<Val> &results, int64_t column, const Fragment &lhs,
                       const Fragment &rhs) {
    for (int64_t half = 0; half < 2; ++half) {
      auto tile =
          llvm::MutableArrayRef(results).slice((column / tileColumns + half) * tileSums, tileSums);
      llvm::copy(lhs.times(rhs, 2 * half, tile), tile.begin());
    }
  }

  Tiles multiplyKeys(Val stage) const {
    Tiles products(tiles, SmallVector<Val>(shape.blockKeys / tileColumns * tileSums, zero()));
    for (int64_t depth = 0; depth < shape.headSize; depth += step) {
      SmallVector<Fragment, 2> lhs;
      for (int64_t tile = 0; tile < tiles; ++tile)
        lhs.push_back(fragmentOf(ptx::loadMatrices(queries.at(e.constant(0), firstRow + lane % 16,
                                                              lane / 16 * (step / 2)) +
                                                   queries.offsetOf(tile * warpRows, depth)),
                                 Fragment::Split::InThree));
      for (int64_t key = 0; key < shape.blockKeys; key += 2 * tileColumns) {
        Fragment rhs = fragmentOf(
            ptx::loadMatrices(keys.at(stage, lane / 16 * 8 + lane % 8, lane / 8 % 2 * (step / 2)) +
                              keys.offsetOf(key, depth)),
            Fragment::Split::InThree);
        for (int64_t tile = 0; tile < tiles; ++tile)
          multiply(products[tile], key, lhs[tile], rhs);
      }
    }
    return products;
  }

  /// The weights of the step from `key` on. In tf32, `mma.sync` expects a thread's two keys to be 4
  /// apart, but they are neighbours. A sum may take its keys in any order, so `loadValues` reorders
  /// the values to match.
  Fragment weightsAt(ArrayRef<Val> weights, int64_t key) const {
    ArrayRef<Val> own = weights.slice(key / 2, step / 2);
    return fragmentOf(isHalf(dtype) ? packWeights(own, dtype)
                                    : SmallVector<Val>{own[0], own[2], own[1], own[3]});
  }

  Fragment loadValues(Val stage, int64_t key, int64_t column) const {
    if (isHalf(dtype))
      return fragmentOf(ptx::loadMatrices(values.at(stage, lane % 16, lane / 16 * tileColumns) +
                                              values.offsetOf(key, column),
                                          /*isTransposed=*/true));
    Ptr own = values.at(stage, lane % 4 * 2, lane / 4);
    return fragmentOf(llvm::map_to_vector(llvm::seq(4), [&](int64_t number) {
      return (own + values.offsetOf(key + number % 2, column + number / 2 * tileColumns)).load();
    }));
  }

  void addValues(Tiles &results, const Tiles &weights, Val stage) const {
    for (int64_t key = 0; key < shape.blockKeys; key += step) {
      auto lhs = llvm::map_to_vector<2>(weights, [&](auto &row) { return weightsAt(row, key); });
      for (int64_t column = 0; column < values.paddedSize(); column += 2 * tileColumns) {
        Fragment rhs = loadValues(stage, key, column);
        for (int64_t tile = 0; tile < tiles; ++tile)
          multiply(results[tile], column, lhs[tile], rhs);
      }
    }
  }

  const AttentionShape &shape;
  ThreadGroup &group;
  GpuEmitter &e;
  DType dtype;
  /// A warp has `tiles` of 16 rows, and one `mma.sync` sums over `step` elements.
  int64_t stages, tiles, step;
  SharedRows queries, keys, values;
  Val lane, firstRow;
  /// For each of the warp's tiles.
  SmallVector<OnlineSoftmax, 2> softmaxes;
  SmallVector<Registers, 2> sums;
};

} // namespace

Expr emitMmaAttention(const AttentionShape &shape, const KeyPieces &pieces,
                      GpuFlashScheduleAttr schedule) {
  return MmaAttention(shape, schedule).emit(pieces);
}

} // namespace tw::gpu
