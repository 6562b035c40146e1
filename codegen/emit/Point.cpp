#include "codegen/emit/Point.h"

#include "codegen/emit/Apply.h"
#include "codegen/emit/Math.h"
#include "codegen/emit/Rounding.h"
#include "codegen/emit/Scalars.h"
#include "codegen/emit/Tasks.h"
#include "codegen/emit/Total.h"
#include "ir/dialect/FunctionBodies.h"
#include "passes/target/Target.h"

#include "llvm/ADT/TypeSwitch.h"

#include <bit>
#include <numeric>

namespace tw::emit {

static Val both(Val first, Val second) {
  if (first && second)
    return first & second;
  return first ? first : second;
}

Point Point::without(IndexSet indices) const {
  Point result = *this;
  for (unsigned index : indices.list())
    result.indexValues.erase(index);
  if (variesAlongLanes(indices))
    result.laneIndex.reset();
  for (const auto &[value, known] : values)
    if (!(frame->structure.indicesOf(value) & indices).empty())
      result.values.erase(value);
  for (const auto &[value, known] : normalizers)
    if (!((frame->structure.indicesOf(value) - reducedIndices(value.getDefiningOp())) & indices)
             .empty())
      result.normalizers.erase(value);
  return result;
}

Point Point::at(unsigned index, Val value) const {
  IndexSet members = frame->membersOf(index);
  if (members.size() > 1)
    return at(members, value);
  Point result = without(members);
  result.indexValues[index] = value;
  return result;
}

Point Point::at(IndexSet indices, Val number) const {
  Point result = without(indices);
  SmallVector<unsigned> order = indices.list();
  for (unsigned index : llvm::reverse(order))
    result.indexValues[index] =
        index == order.front() ? number : takeCoordinate(*frame, number, frame->extent(index));
  return result;
}

Point Point::along(unsigned index, const Lanes &range) const {
  Point result = at(index, range.first);
  if (range.count > 1) {
    unsigned innermost = frame->innermostOf(index);
    result.laneIndex = innermost;
    result.lanes = {result.indexValues[innermost], range.count, range.mask};
  }
  return result;
}

Point Point::with(Value value, Val known) const {
  Point result = *this;
  result.set(value, known);
  return result;
}

void Point::loopOver(ArrayRef<unsigned> indices, llvm::function_ref<void(Point)> body) const {
  if (indices.empty())
    return body(*this);
  frame->emitter.loop(0, frame->lengthOf(indices.front()), 1, [&](Val value) {
    at(indices.front(), value).loopOver(indices.drop_front(), body);
  });
}

Val Point::scalar(const Expr &expr) const {
  return frame->evaluate(expr, [&](unsigned index) { return indexValues.lookup(index); });
}

Val Point::vector(const Expr &expr) const {
  if (!laneIndex || !expr.indices().contains(*laneIndex))
    return scalar(expr);
  Val numbers = frame->emitter.laneNumbers(lanes.count);
  if (std::optional<Expr> stride = expr.strideOf(*laneIndex))
    return scalar(expr) + numbers * scalar(*stride);
  return frame->evaluate(expr, [&](unsigned index) {
    return index == laneIndex ? lanes.first + numbers : indexValues.lookup(index);
  });
}

Ptr Point::firstLane(Ptr base, const Expr &offset, ArrayRef<Expr> strides) const {
  Ptr address = base + scalar(offset);
  auto isWholeVectors = [&](const Expr &expr) { return exactDiv(expr, lanes.count).has_value(); };
  if (frame->alignment() == 1 || !isWholeVectors(offset.withIndex(laneIndex.value_or(0), 0)) ||
      !llvm::all_of(strides, isWholeVectors))
    return address;
  return address.aligned(std::min(frame->alignment(), lanes.count * sizeOf(base.dtype())));
}

/// Picks the lanes out of whole vectors. The last one overlaps, so that none reaches past a lane.
static Val readStrided(Ptr first, int64_t stride, int64_t count, Val mask) {
  int64_t lowest = std::min<int64_t>(stride * (count - 1), 0);
  int64_t lastStart = (std::abs(stride) - 1) * (count - 1);
  auto placeOf = [&](int64_t lane) { return static_cast<int32_t>(stride * lane - lowest); };
  // An element between two lanes is read if the later of them is, since a mask has the first lanes.
  auto loadFrom = [&](int64_t start) {
    auto owners = llvm::map_to_vector(llvm::seq(count), [&](int64_t place) {
      return static_cast<int32_t>(llvm::divideCeilSigned(lowest + start + place, stride));
    });
    return (first + (lowest + start)).load(count, mask ? permute(mask, mask, owners) : Val());
  };
  Val result = loadFrom(0);
  // Where each lane is in `result`, unless a later vector has it.
  auto picks = llvm::map_to_vector(llvm::seq(count), placeOf);
  if (lastStart == 0)
    return permute(result, result, picks);
  for (int64_t next = count; next < lastStart + count; next += count) {
    int64_t start = std::min(next, lastStart);
    for (int64_t lane : llvm::seq(count))
      if (placeOf(lane) >= next)
        picks[lane] = static_cast<int32_t>(count + std::min(placeOf(lane) - start, count - 1));
    result = permute(result, loadFrom(start), picks);
    std::iota(picks.begin(), picks.end(), 0);
  }
  return result;
}

Val Point::read(Ptr base, const Expr &offset, Val valid, ArrayRef<Expr> strides) const {
  if (laneIndex && offset.strideOf(*laneIndex) == 1)
    return firstLane(base, offset, strides).load(lanes.count, both(lanes.mask, valid));
  // Further apart, the vectors and their shuffles cost as much as the lanes one by one.
  constexpr int64_t widestStride = 4;
  std::optional<Expr> step = laneIndex ? offset.strideOf(*laneIndex) : std::nullopt;
  if (int64_t stride = step.value_or(0).asConstant().value_or(0);
      stride != 0 && stride >= -widestStride && stride <= widestStride && !valid &&
      !frame->emitter.conventions.splitsVectors)
    return readStrided(base + scalar(offset), stride, lanes.count, lanes.mask);
  Val offsets = vector(offset);
  return base.gather(offsets, both(maskFor(offsets), valid));
}

void Point::write(Ptr base, const Expr &offset, Val value) const {
  if (laneIndex && offset.strideOf(*laneIndex) == 1)
    return firstLane(base, offset).store(broadcast(value, lanes.count), lanes.mask);
  Val offsets = vector(offset);
  base.scatter(offsets, value, maskFor(offsets));
}

void Point::store(ArrayRef<StoreOp> ops) {
  for (StoreOp op : ops) {
    Val value = get(op.getValue());
    write(frame->buffer(op.getBuffer()), op.getOffset(), value);
    frame->noteStored(op, value, maskFor(value));
  }
}

void Point::prefetch(Value value) const {
  for (Operation *op : frame->structure.slice(value))
    if (auto load = dyn_cast<LoadOp>(op))
      (frame->buffer(load.getBuffer()) + scalar(load.getOffset())).prefetch();
}

void Point::prefetchRows(Value value, unsigned index) const {
  constexpr int64_t stepsAhead = 12; // About as many misses as a core keeps in flight.
  for (Operation *op : frame->structure.slice(value, llvm::to_vector_of<Value>(values.keys()))) {
    auto lookup = dyn_cast<LookupOp>(op);
    if (!lookup || lookup.getIndices().size() != 1 ||
        frame->packedTables.contains(lookup.getBuffer()))
      continue;
    Value row = lookup.getIndices().front();
    if (!row.getDefiningOp<LoadOp>() || variesAlongLanes(frame->structure.indicesOf(row)) ||
        !frame->structure.indicesOf(row).contains(index) ||
        !(frame->structure.indicesOf(lookup) - IndexSet::ofAll(indexValues.keys())).empty())
      continue;
    Point later =
        at(index, minimum(indexValues.lookup(index) + stepsAhead, frame->lengthOf(index) - 1));
    Ptr first =
        frame->buffer(lookup.getBuffer()) +
        (later.get(row) * scalar(lookup.getStrides().front()) + later.scalar(lookup.getOffset()));
    for (int64_t lane = 0; lane < lanes.count; lane += cacheLineBytes / sizeOf(first.dtype()))
      (first + lane).prefetch();
  }
}

Val Point::get(Value value) {
  if (Val known = values.lookup(value))
    return known;
  Val computed = compute(value.getDefiningOp());
  return values[value] = computed;
}

void Point::hoist(ArrayRef<Value> roots, ArrayRef<Value> leaves) {
  IndexSet bound = IndexSet::ofAll(indexValues.keys());
  SmallVector<Value> stops(leaves);
  llvm::append_range(stops, values.keys());
  SmallVector<Operation *> ops = frame->structure.slice(roots, stops);

  llvm::DenseSet<Value> unavailable;
  for (Value leaf : leaves)
    if (!values.contains(leaf))
      unavailable.insert(leaf);
  for (Operation *op : ops)
    if (llvm::any_of(op->getOperands(),
                     [&](Value operand) { return unavailable.contains(operand); }))
      unavailable.insert(op->getResult(0));

  // Users come first, and the search stops at each value that is computed here.
  llvm::DenseSet<Value> wanted(roots.begin(), roots.end());
  for (Operation *op : llvm::reverse(ops)) {
    Value value = op->getResult(0);
    if (!wanted.contains(value))
      continue;
    IndexSet indices = frame->structure.indicesOf(value);
    if (!unavailable.contains(value) && bound.includes(indices)) {
      get(value);
      continue;
    }
    if (auto softmax = dyn_cast<SoftmaxOp>(op);
        softmax && !unavailable.contains(value) && bound.includes(indices - reducedIndices(op)))
      normalizerOf(softmax);
    wanted.insert_range(op->getOperands());
  }
}

Val Point::compute(Operation *op) {
  return llvm::TypeSwitch<Operation *, Val>(op)
      .Case([&](ConstantOp op) {
        return frame->emitter.constantFromBytes(op.getBytes(), dtypeOf(op));
      })
      .Case([&](IotaOp op) { return vector(op.getValue()); })
      .Case([&](LoadOp op) { return read(frame->buffer(op.getBuffer()), op.getOffset()); })
      .Case([&](FieldOp op) { return computeField(op); })
      .Case([&](LookupOp op) { return computeLookup(op); })
      .Case([&](MapOp op) { return computeMap(op); })
      .Case([&](ApplyOp op) {
        auto arguments =
            llvm::map_to_vector(op.getInputs(), [&](Value input) { return get(input); });
        return applyFunction(*frame, op, arguments, lanes.mask);
      })
      .Case([&](SoftmaxOp op) { return computeSoftmax(op); })
      .Case([&](FoldOp op) {
        return fold(op, op.getFn(), [&](Point &inner, Val total) {
          return applyFn(op.getFn(), total, inner.get(op.getInput()));
        });
      })
      .Case([&](DotOp op) {
        return fold(op, Fn::Add,
                    [&](Point &inner, Val total) { return inner.foldInto(Fold(op), total); });
      });
}

/// Only a product with no other user is contracted. One that is used twice must round the same way
/// for both, or `x * y - max(x * y)` would not be zero at the maximum.
MapOp Point::contractible(Value value) const {
  return value.hasOneUse() && !frame->structure.exactValues.contains(value)
             ? definedByMap(value, Fn::Mul)
             : nullptr;
}

Val Point::plus(Value value, Val addend) {
  MapOp product = contractible(value);
  if (!product || values.contains(value))
    return get(value) + addend;
  Val lhs = get(product.getInputs()[0]);
  return mulAdd(lhs, get(product.getInputs()[1]), addend);
}

Val Point::foldInto(Fold fold, Val total) {
  Value input = fold.op->getOperand(0);
  if (auto dot = dyn_cast<DotOp>(fold.op)) {
    Val lhs = get(input);
    return mulAdd(lhs, get(dot.getRhs()), total);
  }
  return fold.getFn() == Fn::Add ? plus(input, total) : applyFn(fold.getFn(), total, get(input));
}

Val Point::computeMap(MapOp op) {
  if (Val shorter = computeQuantization(*this, op))
    return shorter;
  // A product that varies with fewer indices than the sum may have been hoisted, and is left alone,
  // so that the sum has the same bits in every loop that computes it.
  if (op.getFn() == Fn::Add)
    for (unsigned side : {0, 1})
      if (Value term = op.getInputs()[side];
          contractible(term) && frame->structure.indicesOf(term) == frame->structure.indicesOf(op))
        return plus(term, get(op.getInputs()[1 - side]));
  auto operands = llvm::map_to_vector(op.getInputs(), [&](Value input) { return get(input); });
  if (Val rough = isCoarse(op) ? frame->emitter.approximate(op.getFn(), operands.front()) : Val())
    return rough;
  if (frame->canFail(op))
    frame->reportFault(op, both(eq(operands[1], 0), maskFor(operands[1])));
  return applyFn(op.getFn(), operands, dtypeOf(op));
}

template <typename Op>
std::pair<Val, Val> Point::resolveIndices(Op op) {
  Val shift = frame->emitter.constant(0);
  Val valid;
  for (auto [operand, extent, stride] :
       llvm::zip_equal(op.getIndices(), op.getSizes(), op.getStrides())) {
    Val index = get(operand);
    Val size = scalar(extent);
    Val inRange = (index < size) & (index >= -size);
    frame->reportFault(op, both(~inRange, maskFor(index)), index, size);
    valid = both(valid, inRange);
    shift = shift + select(index < 0, index + size, index) * scalar(stride);
  }
  return {shift, valid};
}

std::pair<Val, Val> Point::shiftOf(UpdateOp op) { return resolveIndices(op); }

void Point::update(UpdateOp op) {
  Val value = broadcast(get(op.getValue()), laneCount());
  auto [shift, valid] = resolveIndices(op);
  frame->emitter.when(valid, [&] {
    Ptr element = targetOf(op, shift);
    if (std::optional<Fn> fn = op.getFn()) {
      DType wide = arithmeticTypeOf(value.dtype());
      Val old = convert(element.load(laneCount(), maskFor(value)), wide);
      value = convert(applyFn(*fn, old, convert(value, wide)), value.dtype());
    }
    element.store(value, maskFor(value));
  });
}

/// The `count` consecutive fields from bit `first` on, each at the bottom of a u32 and with other
/// bits above it. They must span whole bytes, though they need not start on one.
static Val readFieldRun(Ptr bytes, Val first, int64_t bits, int64_t count) {
  constexpr int64_t wordBits = CHAR_BIT * sizeof(uint32_t);
  auto byteWith = [&](Val bit) { return bytes + (bit >> std::countr_zero(unsigned{CHAR_BIT})); };
  int64_t span = std::min(count * bits, wordBits);
  DType narrow = span == CHAR_BIT ? DType::U8 : DType::U16;
  DType whole = span == wordBits ? DType::U32 : narrow;
  SmallVector<Val> words;
  for (int64_t start = 0; start < count * bits; start += span) {
    // The last field's byte is a further one only if the run starts within a byte.
    Val word = convert(byteWith(first + start).as(whole).load(), DType::U64) |
               convert(byteWith(first + (start + span - 1)).load(), DType::U64) << span;
    words.push_back(convert(word >> bitcast(first & (CHAR_BIT - 1), DType::U64), DType::U32));
  }
  Val shifts = bytes.emitter().laneNumbers(count, DType::U32) * bits & (span - 1);
  return fromLanes(count, [&](int64_t lane) { return words[lane * bits / span]; }) >> shifts;
}

Val Point::computeField(FieldOp op) const {
  auto bits = static_cast<int64_t>(op.getBits());
  Ptr bytes = frame->buffer(op.getBuffer()).as(DType::U8);
  // With the field at the top of a word, one shift clears what is above it or extends its sign.
  int64_t spare = CHAR_BIT * sizeOf(DType::U32) - bits;
  Val top;
  if (laneIndex && op.getOffset().strideOf(*laneIndex) == 1 && !lanes.mask &&
      CHAR_BIT % bits == 0 && lanes.count * bits >= CHAR_BIT &&
      !frame->emitter.conventions.splitsVectors) {
    top = readFieldRun(bytes, scalar(op.getOffset()) * bits, bits, lanes.count) << spare;
  } else {
    Val first = vector(op.getOffset()) * bits;
    auto byteWith = [&](Val bit) {
      return convert(bytes.gather(bit >> std::countr_zero(unsigned{CHAR_BIT}), maskFor(bit)),
                     DType::U32);
    };
    Val word = byteWith(first);
    if (CHAR_BIT % bits != 0)
      word = word | byteWith(first + (bits - 1)) << CHAR_BIT;
    top = word << (spare - convert(first & (CHAR_BIT - 1), DType::U32));
  }
  return convert((dtypeOf(op) == DType::I8 ? bitcast(top, DType::I32) : top) >> spare, dtypeOf(op));
}

Val Point::computeLookup(LookupOp op) {
  auto [shift, valid] = resolveIndices(op);
  if (auto readPacked = frame->packedTables.lookup(op.getBuffer())) {
    Val offsets = shift + vector(op.getOffset());
    return readPacked(offsets, both(maskFor(offsets), valid));
  }
  Ptr base = frame->buffer(op.getBuffer());
  if (shift.lanes() == 1)
    return read(base + shift, op.getOffset(), valid, op.getStrides());
  return base.gather(shift + vector(op.getOffset()), both(lanes.mask, valid));
}

Val Point::fold(Operation *op, Fn fn, llvm::function_ref<Val(Point &, Val)> step) const {
  IndexSet over = reducedIndices(op);
  DType dtype = dtypeOf(op->getResult(0));
  bool isVector = variesAlongLanes(frame->structure.indicesOf(op->getResult(0)) - over);
  Total total(fn, broadcast(frame->emitter.identityFor(fn, dtype), isVector ? lanes.count : 1),
              frame->structure.space.volume(over));

  Point outer = without(over);
  outer.hoist(llvm::to_vector_of<Value>(op->getOperands()));
  outer.loopOver(over.list(), [&](Point inner) {
    if (isVector && over.size() == 1 && !frame->emitter.conventions.splitsVectors)
      inner.prefetchRows(op->getOperand(0), over.list().front());
    total.add([&](Val before) { return step(inner, before); });
  });
  return total.get();
}

Point::Normalizer Point::normalizerOf(SoftmaxOp op) {
  if (auto known = normalizers.find(op); known != normalizers.end())
    return known->second;
  Val largest = fold(op, Fn::Max, [&](Point &inner, Val total) {
    return maximum(inner.get(op.getInput()), total);
  });
  Val sum = fold(op, Fn::Add, [&](Point &inner, Val total) {
    return total + exp(inner.get(op.getInput()) - largest);
  });
  return normalizers[op] = {largest, sum};
}

Val Point::computeSoftmax(SoftmaxOp op) {
  auto [largest, sum] = normalizerOf(op);
  Val weight = exp(get(op.getInput()) - largest) / sum;
  return op.getNanToZero() ? select(isNan(weight), 0, weight) : weight;
}

} // namespace tw::emit
