#include "codegen/gpu/cuda/attention/Intervals.h"

#include "codegen/emit/Scalars.h"

namespace tw::gpu {

void Intervals::spread(unsigned index, Val first, Val last) {
  Point atFirst = point.at(index, first);
  Point atLast = point.at(index, last);
  // A member of a joined index starts over once one before it has moved.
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

void Intervals::assume(Value value, double low, double high) {
  emit::Emitter &e = frame.emitter;
  intervals[value] = between(e.constant(low, dtypeOf(value)), e.constant(high, dtypeOf(value)));
}

/// Bounds are out of order after a NaN, or after an integer has wrapped between them.
Interval Intervals::between(Val low, Val high) const { return {low, high, low <= high}; }

Interval Intervals::unknown(DType dtype) const {
  emit::Emitter &e = frame.emitter;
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

/// Whether the result rises or falls with each operand; nothing if it does neither for one.
static std::optional<SmallVector<bool, 2>> slopesOf(MapOp op) {
  using Slopes = SmallVector<bool, 2>;
  DType from = dtypeOf(op.getInputs().front());
  DType to = dtypeOf(op);
  switch (op.getFn()) {
  case Fn::Add:
  case Fn::Min:
  case Fn::Max:
    return Slopes{true, true};
  case Fn::And:
  case Fn::Or:
    return to == DType::Bool ? std::optional(Slopes{true, true}) : std::nullopt;
  case Fn::Sub:
    return Slopes{true, false};
  case Fn::Lt:
  case Fn::Le:
    return Slopes{false, true};
  case Fn::Neg:
  case Fn::Not:
    return Slopes{false};
  case Fn::Tanh:
    return Slopes{true};
  case Fn::Cast:
    return from == DType::Bool || isFloat(to) ? std::optional(Slopes{true}) : std::nullopt;
  default:
    return std::nullopt;
  }
}

Interval Intervals::boundMap(MapOp op) {
  DType dtype = dtypeOf(op);
  Fn fn = op.getFn();
  std::optional<SmallVector<bool, 2>> slopes = slopesOf(op);
  // A factor that does not vary keeps the order or reverses it.
  bool isScaling = isFloat(dtype) && (fn == Fn::Mul || fn == Fn::Div) &&
                   (!varies(op.getInputs()[1]) || (fn == Fn::Mul && !varies(op.getInputs()[0])));
  // Narrow integers could wrap all the way around.
  if ((!slopes && !isScaling) || (!isFloat(dtype) && dtype != DType::Bool && dtype != DType::I64))
    return unknown(dtype);

  SmallVector<Val> lows;
  SmallVector<Val> highs;
  Val isKnown = frame.emitter.constant(true, DType::Bool);
  Val sinks = ~isKnown;
  for (auto [position, input] : llvm::enumerate(op.getInputs())) {
    Interval operand = get(input);
    bool rises = !slopes || (*slopes)[position];
    lows.push_back(rises ? operand.low : operand.high);
    highs.push_back(rises ? operand.high : operand.low);
    isKnown = isKnown & operand.isKnown;
    if (fn == Fn::Add && isFloat(dtype))
      sinks = sinks | operand.isAtMost(-infinity);
  }
  Val low = emit::applyFn(fn, lows, dtype);
  Val high = emit::applyFn(fn, highs, dtype);
  if (isHalf(dtype))
    return {low, high, isKnown};
  Interval result = isScaling
                        ? between(select(low <= high, low, high), select(low <= high, high, low))
                        : between(low, high);
  result.isKnown = result.isKnown & isKnown;
  if (fn != Fn::Add || !isFloat(dtype))
    return result;
  // Minus infinity hides whatever is added to it.
  return {select(sinks, -infinity, low), select(sinks, -infinity, high), result.isKnown | sinks};
}

} // namespace tw::gpu
