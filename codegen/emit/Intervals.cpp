#include "codegen/emit/Intervals.h"

#include "codegen/emit/Scalars.h"

namespace tw::emit {

void Intervals::spread(unsigned index, Val first, Val last) {
  Point atFirst = point.at(index, first);
  Point atLast = point.at(index, last);
  // A member of a joined index covers its whole extent once an outer member has changed.
  Val isOneRun = frame.emitter.constant(true, DType::Bool);
  for (unsigned member : frame.membersOf(index).list()) {
    Val from = atFirst.scalar(Expr::index(member));
    Val to = atLast.scalar(Expr::index(member));
    point = point.at(member, select(isOneRun, from, 0));
    reaches[member] = select(isOneRun, to - from, frame.evaluate(frame.extent(member) - 1));
    ranged |= IndexSet::of(member);
    isOneRun = isOneRun & eq(from, to);
  }
}

void Intervals::assume(Value value, Val low, Val high) {
  intervals[value] = between(low, high);
  for (SmallVector<Value> waiting{value}; !waiting.empty();)
    if (Value next = waiting.pop_back_val(); followAssumed.insert(next).second)
      for (Operation *user : next.getUsers())
        llvm::append_range(waiting, user->getResults());
}

Interval Intervals::unknown(DType dtype) const {
  Emitter &e = frame.emitter;
  return {e.constant(0, dtype), e.constant(1, dtype),
          e.constant(dtype == DType::Bool, DType::Bool)};
}

Interval Intervals::get(Value value) {
  if (auto known = intervals.find(value); known != intervals.end())
    return known->second;
  Interval result = bound(value);
  if (dtypeOf(value) == DType::Bool)
    result = between(result.isKnown & result.low, ~result.isKnown | result.high);
  return intervals[value] = result;
}

Interval Intervals::bound(Value value) {
  if (!varies(value)) {
    Val exact = point.get(value);
    return isHalf(exact.dtype()) ? Interval{exact, exact, ~isNan(convert(exact, DType::F32))}
                                 : between(exact, exact);
  }
  if (auto iota = value.getDefiningOp<IotaOp>())
    return boundIota(iota.getValue());
  auto map = value.getDefiningOp<MapOp>();
  if (!map)
    return unknown(dtypeOf(value));
  return map.getFn() == Fn::Select ? boundSelection(map) : boundMap(map);
}

Interval Intervals::boundIota(const Expr &expr) const {
  Val low = point.scalar(expr);
  Val high = low;
  for (unsigned index : (expr.indices() & ranged).list()) {
    std::optional<Expr> stride = expr.strideOf(index);
    if (!stride || !(stride->indices() & ranged).empty())
      return unknown(DType::I64);
    Val change = point.scalar(*stride) * reaches.lookup(index);
    bool rises = stride->isNonNegative();
    low = rises ? low : low + minimum(change, 0);
    high = high + (rises ? change : maximum(change, 0));
  }
  return between(low, high);
}

Interval Intervals::boundSelection(MapOp op) {
  Interval condition = get(op.getInputs()[0]);
  Interval ifTrue = get(op.getInputs()[1]);
  Interval ifFalse = get(op.getInputs()[2]);
  auto choose = [&](Val always, Val sometimes, Val never) {
    return select(condition.low, always, select(condition.high, sometimes, never));
  };
  return {choose(ifTrue.low, minimum(ifTrue.low, ifFalse.low), ifFalse.low),
          choose(ifTrue.high, maximum(ifTrue.high, ifFalse.high), ifFalse.high),
          choose(ifTrue.isKnown, ifTrue.isKnown & ifFalse.isKnown, ifFalse.isKnown)};
}

Slope slopeOf(mlir::OpOperand &use) {
  auto op = cast<MapOp>(use.getOwner());
  bool isFirst = use.getOperandNumber() == 0;
  DType to = dtypeOf(op);
  switch (op.getFn()) {
  case Fn::Add:
  case Fn::Min:
  case Fn::Max:
  case Fn::Tanh:
    return Slope::Rises;
  case Fn::Neg:
  case Fn::Not:
    return Slope::Falls;
  case Fn::Sub:
    return isFirst ? Slope::Rises : Slope::Falls;
  case Fn::Lt:
  case Fn::Le:
    return isFirst ? Slope::Falls : Slope::Rises;
  case Fn::Mul:
  case Fn::Div:
    return isFloat(to) && (isFirst || op.getFn() == Fn::Mul) ? Slope::Either : Slope::None;
  case Fn::And:
  case Fn::Or:
    return to == DType::Bool ? Slope::Rises : Slope::None;
  case Fn::Select:
    return isFirst ? Slope::None : Slope::Rises;
  case Fn::Cast:
    return dtypeOf(use.get()) == DType::Bool || isFloat(to) ? Slope::Rises : Slope::None;
  default:
    return Slope::None;
  }
}

Interval Intervals::boundMap(MapOp op) {
  DType dtype = dtypeOf(op);
  Fn fn = op.getFn();
  SmallVector<Slope, 2> slopes;
  for (mlir::OpOperand &use : op->getOpOperands())
    if (varies(use.get()))
      slopes.push_back(slopeOf(use));
  // A factor keeps the order or reverses it only if it does not vary itself. Narrow integers could
  // wrap all the way around.
  bool isScaling = llvm::is_contained(slopes, Slope::Either);
  if (llvm::is_contained(slopes, Slope::None) || (isScaling && slopes.size() > 1) ||
      (!isFloat(dtype) && dtype != DType::Bool && dtype != DType::I64))
    return unknown(dtype);

  SmallVector<Val> lows;
  SmallVector<Val> highs;
  Val isKnown = frame.emitter.constant(true, DType::Bool);
  Val sinks = ~isKnown;
  for (mlir::OpOperand &use : op->getOpOperands()) {
    Interval operand = get(use.get());
    bool falls = slopeOf(use) == Slope::Falls;
    lows.push_back(falls ? operand.high : operand.low);
    highs.push_back(falls ? operand.low : operand.high);
    isKnown = isKnown & operand.isKnown;
    if (fn == Fn::Add && isFloat(dtype))
      sinks = sinks | operand.isAtMost(-infinity);
  }
  Val low = applyFn(fn, lows, dtype);
  Val high = applyFn(fn, highs, dtype);
  if (isHalf(dtype))
    return {low, high, isKnown};
  Interval result = isScaling
                        ? between(select(low <= high, low, high), select(low <= high, high, low))
                        : between(low, high);
  result.isKnown = result.isKnown & isKnown;
  if (fn != Fn::Add || !isFloat(dtype))
    return result;
  // Minus infinity absorbs an unknown term, so that a mask still hides keys that have a stored
  // bias. docs/numerics.md allows this for a term that is not finite.
  return {select(sinks, -infinity, low), select(sinks, -infinity, high), result.isKnown | sinks};
}

} // namespace tw::emit
