#include "codegen/gpu/cuda/attention/OnlineSoftmax.h"

#include "codegen/emit/Softmax.h"
#include "codegen/gpu/cuda/CoarseMath.h"

#include <numbers>

namespace tw::gpu {
namespace {

constexpr double log2e = std::numbers::log2e;

/// The layout of the sums.
constexpr int rowsInThread = 2;
constexpr int64_t rowGap = 8, threadsInRow = 4, tileColumns = 8;

/// Up to this size of score, scaling and shifting by one multiply-add is off by at most 2⁻¹¹, and
/// equally so for a whole row. Every number that models mask with is larger in magnitude.
constexpr double largestOrdinaryScore = 4096;

int rowOf(size_t position) { return static_cast<int>(position / 2 % rowsInThread); }

SmallVector<Val> inRow(ArrayRef<Val> registers, int row) {
  SmallVector<Val> picked;
  for (auto [position, value] : llvm::enumerate(registers))
    if (rowOf(position) == row)
      picked.push_back(value);
  return picked;
}

/// A NaN never wins, since it reaches the sum through its own weight.
Val larger(Val lhs, Val rhs) {
  auto &e = static_cast<GpuEmitter &>(lhs.emitter());
  return ptx::compute(e, "max.f32 $0, $1, $2;", DType::F32, {lhs, rhs}).front();
}

/// Reduces in two independent chains, which hides each step's latency.
Val fold(ArrayRef<Val> values, llvm::function_ref<Val(Val, Val)> with) {
  std::array chains{values[0], values[1]};
  for (size_t position = 2; position < values.size(); ++position)
    chains[position % 2] = with(chains[position % 2], values[position]);
  return with(chains[0], chains[1]);
}

/// The bool or f32 of the warp's thread `source`.
Val takeFrom(GpuEmitter &e, Val value, Val source) {
  bool isBool = value.dtype() == DType::Bool;
  Val word = isBool ? convert(value, DType::U32) : value;
  word = ptx::execute(e, "shfl.sync.idx.b32 $0, $1, $2, 31, -1;", {word, source}, word.dtype())[0];
  return convert(word, value.dtype());
}

/// The f32 before a store's rounding, if it writes aligned chunks of 8 halves along `column`.
Value roundedInChunks(StoreOp store, unsigned column) {
  MapOp rounding = definedByMap(store.getValue(), Fn::Cast);
  bool suits = rounding && isHalf(dtypeOf(rounding)) &&
               dtypeOf(rounding.getInputs().front()) == DType::F32 &&
               store.getOffset().strideOf(column) == 1 &&
               exactDiv(store.getOffset().withIndex(column, 0), tileColumns);
  return suits ? rounding.getInputs().front() : nullptr;
}

/// Word `w` of a row's thread `t` changes places with word `t` of its thread `w`.
void transposeInRow(GpuEmitter &e, Val lane, llvm::MutableArrayRef<Val> words) {
  for (int64_t bit : {1, 2}) {
    Val isUpper = ne(lane & bit, 0);
    for (int64_t word : {int64_t{0}, 3 - bit}) {
      Val received = e.exchange(select(isUpper, words[word], words[word + bit]), bit);
      words[word] = select(isUpper, received, words[word]);
      words[word + bit] = select(isUpper, words[word + bit], received);
    }
  }
}

} // namespace

Val weightOf(const AttentionShape &shape, Val x) {
  if (!shape.isSplit)
    return hardwareExp2(x * log2e);
  // Rounding the hardware's argument loses up to six bits, which one term of a series restores.
  constexpr double ln2 = std::numbers::ln2;
  constexpr double upperLn2 = std::numbers::ln2_v<float>;
  constexpr double vanishes = -128;
  x = select(x < vanishes, vanishes, x);
  Val power = x * log2e;
  Val rough = hardwareExp2(power);
  return mulAdd(rough, mulAdd(power, upperLn2 - ln2, mulAdd(power, -upperLn2, x)), rough);
}

SmallVector<Val> packWeights(ArrayRef<Val> weights, DType dtype) {
  return llvm::map_to_vector(llvm::seq(weights.size() / 2), [&](size_t pair) {
    return ptx::packHalves(weights[2 * pair], weights[2 * pair + 1], dtype);
  });
}

OnlineSoftmax::OnlineSoftmax(const QueryBlock &block, Val firstRow)
    : block(block), shape(block.shape), e(shape.group.e), firstRow(firstRow),
      largest(rowsInThread, e.constant(-infinity, DType::F32)),
      totals(rowsInThread, e.constant(0, DType::F32)),
      shrinkage(rowsInThread, e.constant(0, DType::F32)) {}

Val OnlineSoftmax::lane() const { return widen(opaque(shape.group.thread) % ptx::warpThreads); }

Val OnlineSoftmax::rowNumber(int row) const {
  return firstRow + lane() / threadsInRow + row * rowGap;
}

Val OnlineSoftmax::firstColumn() const { return lane() % threadsInRow * 2; }

void OnlineSoftmax::reset() const {
  largest.fill(-infinity);
  totals.fill(0);
}

SmallVector<Val> OnlineSoftmax::applyFormula(ArrayRef<Val> products, Val keyBlock) const {
  Val keys = narrow(block.head.scalar(shape.keyCount()));
  Val firstKey = opaque(shape.firstKeyOf(keyBlock));
  Val column = opaque(firstColumn());
  // A stored mask is read for two keys at once, unless that could run past its end.
  int64_t lanes = shape.readsByScore && exactDiv(shape.keyCount(), 2) ? 2 : 1;

  SmallVector<Point, rowsInThread> queries;
  const emit::Masking &masking = shape.masking;
  for (int row = 0; row < rowsInThread; ++row)
    queries.emplace_back(block.at(rowNumber(row))).hoist(masking.score, masking.product);
  Val scale = e.constant(shape.scale, DType::F32);
  for (Value factor : shape.factors)
    scale = scale * queries.front().get(factor);

  SmallVector<Val> scores;
  Point atOwnKey = block.head;
  for (int64_t tile = 0; tile < shape.blockKeys; tile += tileColumns) {
    // What depends on the key alone is read by one thread of the warp, and shuffled to the rest.
    if (tile % ptx::warpThreads == 0)
      atOwnKey = block.atKey(keyBlock, tile + lane());
    auto ofKeys = llvm::map_to_vector(shape.ofKeys, [&](Value value) {
      return emit::fromLanes(2, [&](int64_t next) {
        return takeFrom(e, atOwnKey.get(value), column + (tile % ptx::warpThreads + next));
      });
    });
    for (const Point &query : queries)
      for (int64_t next = 0; next < 2; next += lanes) {
        Val key = firstKey + column + (tile + next);
        bool mayOverrun = shape.endsInsideBlock() && shape.readsByScore;
        Val inside = widen(mayOverrun ? minimum(key, keys - lanes) : key);
        Point point = query.along(shape.key, {inside, lanes, {}});
        for (auto [value, pair] : llvm::zip_equal(shape.ofKeys, ofKeys))
          point.set(value, lanes == 2 ? pair : laneOf(pair, next));
        point.set(masking.product, vectorOf(products.slice(scores.size(), lanes)) * scale);
        Val score = point.get(masking.score);
        if (shape.endsInsideBlock())
          score = select(key < keys, score, -infinity);
        for (int64_t each = 0; each < lanes; ++each)
          scores.push_back(laneOf(score, each));
      }
  }
  return scores;
}

SmallVector<Val> OnlineSoftmax::weigh(ArrayRef<Val> products, Val keyBlock, Val isUnmasked) const {
  // A score is what is in `scores` times its row's factor.
  Registers scores(products);
  Registers factors(rowsInThread,
                    e.constant(shape.unmasked ? shape.unmasked->factor : 1, DType::F32));
  e.when(~isUnmasked, [&] {
    scores.set(applyFormula(products, keyBlock));
    factors.fill(1);
  });

  SmallVector<Val> tops;
  for (int row = 0; row < rowsInThread; ++row)
    tops.push_back(fold(inRow(scores.get(), row), larger));
  tops = shape.group.combine(tops, threadsInRow, larger);

  // Each weight is exp(score - shift).
  Registers shifts(tops);
  Registers drops(tops);
  for (int row = 0; row < rowsInThread; ++row) {
    Val before = largest[row].get();
    Val top = larger(before, tops[row] * factors[row].get());
    largest[row].set(top);
    shifts[row].set(top);
    drops[row].set(before - top);
    // Larger scores are rounded as the kernel declares and then shifted exactly, because the result
    // of a fully masked row depends on both.
    e.when(abs(top) > largestOrdinaryScore, [&] {
      auto rounded = [&](Val score) {
        return convert(convert(score, shape.rounding.value_or(DType::F32)), DType::F32);
      };
      largest[row].set(rounded(top));
      Val shift = shiftFor(rounded(top));
      for (size_t position = 0; position < products.size(); ++position)
        if (rowOf(position) == row)
          scores[position].set(rounded(scores[position].get() * factors[row].get()) - shift);
      factors[row].set(1);
      shifts[row].set(0);
      drops[row].set(before - shift);
    });
  }

  SmallVector<Val> weights = scores.get();
  for (auto [position, weight] : llvm::enumerate(weights)) {
    int row = rowOf(position);
    Val factor = factors[row].get();
    weight = shape.isSplit
                 ? weightOf(shape, mulAdd(weight, factor, -shifts[row].get()))
                 : hardwareExp2(mulAdd(weight, factor * log2e, shifts[row].get() * -log2e));
  }
  for (int row = 0; row < rowsInThread; ++row) {
    shrinkage[row].set(weightOf(shape, drops[row].get()));
    totals[row].set(
        mulAdd(totals[row].get(), shrinkage[row].get(), fold(inRow(weights, row), std::plus())));
  }
  return weights;
}

SmallVector<Val> OnlineSoftmax::rescale(ArrayRef<Val> sums) const {
  return llvm::map_to_vector(llvm::seq(sums.size()), [&](size_t position) {
    return sums[position] * shrinkage[rowOf(position)].get();
  });
}

Val OnlineSoftmax::needsAllKeys() const {
  return emit::Masking::breaksAssumption(minimum(largest[0].get(), largest[1].get()));
}

void OnlineSoftmax::forEachRow(ArrayRef<Val> sums,
                               llvm::function_ref<void(const Row &)> visit) const {
  SmallVector<Val> rowTotals = shape.group.combine(totals.get(), threadsInRow, std::plus());
  for (int row = 0; row < rowsInThread; ++row) {
    Val number = rowNumber(row);
    e.when(block.hasRow(number),
           [&] { visit({number, largest[row].get(), rowTotals[row], inRow(sums, row)}); });
  }
}

void OnlineSoftmax::forEachColumn(const Row &row, llvm::function_ref<void(Val, Val)> visit) const {
  int64_t width = shape.width;
  int64_t lanes = width % 2 == 0 ? 2 : 1;
  Val first = firstColumn();
  for (int64_t position = 0; position < std::ssize(row.sums); position += lanes) {
    int64_t tile = position / 2 * tileColumns;
    Val column = first + (tile + position % 2);
    auto visitSums = [&] { visit(column, vectorOf(ArrayRef(row.sums).slice(position, lanes))); };
    if (tile + tileColumns <= width)
      visitSums();
    else if (tile < width)
      e.when(column < width, visitSums);
  }
}

// Storing pairs of halves would fill only half of a 32-byte sector. So a row's threads exchange
// pairs until each has all 8 columns of a tile.
void OnlineSoftmax::storeChunks(ArrayRef<Val> sums) const {
  unsigned column = shape.column;
  int64_t tiles = shape.width / tileColumns;
  SmallVector<Val> rowTotals = shape.group.combine(totals.get(), threadsInRow, std::plus());
  Val place = lane() % threadsInRow;
  for (int row = 0; row < rowsInThread; ++row) {
    Val number = rowNumber(row);
    Point query = block.at(number);
    Normalizer normalizer(shape, query, rowTotals[row]);
    SmallVector<Val> own = inRow(sums, row);
    for (StoreOp store : shape.part().stores)
      for (int64_t first = 0; first < tiles; first += threadsInRow) {
        auto words = llvm::map_to_vector(llvm::seq(first, first + threadsInRow), [&](int64_t tile) {
          tile = std::min(tile, tiles - 1);
          Val pair =
              normalizer
                  .at(tile * tileColumns + 2 * place, vectorOf({own[2 * tile], own[2 * tile + 1]}))
                  .get(roundedInChunks(store, column));
          return ptx::packHalves(laneOf(pair, 0), laneOf(pair, 1), dtypeOf(store.getValue()));
        });
        transposeInRow(e, place, words);
        Val offset = query.at(column, (first + place) * tileColumns).scalar(store.getOffset());
        (shape.frame.buffer(store.getBuffer()) + offset)
            .as(DType::U32)
            .aligned(StridedView::alignment)
            .store(vectorOf(words), block.hasRow(number) & (place < tiles - first));
      }
  }
}

void OnlineSoftmax::store(ArrayRef<Val> sums) const {
  if (shape.width % tileColumns == 0 && llvm::all_of(shape.part().stores, [&](StoreOp store) {
        return roundedInChunks(store, shape.column);
      }))
    return storeChunks(sums);
  forEachRow(sums, [&](const Row &row) {
    Normalizer normalizer(shape, block.at(row.number), row.total);
    forEachColumn(row, [&](Val column, Val some) { normalizer.store(column, some); });
  });
}

Normalizer::Normalizer(const AttentionShape &shape, Point point, Val total)
    : shape(shape), inRow(std::move(point)), isZero(hasZeroResult(shape.frame, shape, total)),
      factor(hardwareReciprocal(total)) {
  inRow.hoist(shape.part().values(), shape.dotOfResult());
}

Point Normalizer::at(Val column, Val sums) const {
  return inRow.along(shape.column, {column, sums.lanes(), {}})
      .with(shape.dotOfResult(), select(isZero, 0, sums * factor));
}

} // namespace tw::gpu
