// Folds one op on expressions, a position at a time. A comparison that the forms do not decide is
// spelled with min and max, so that it needs no guard.

#include "ir/frontend/builder/SymbolicFolder.h"

#include "llvm/ADT/TypeSwitch.h"

#include <limits>

namespace tw {
namespace {

using Element = std::optional<Expr>;

Expr isLess(const Expr &lhs, const Expr &rhs) {
  if (provablyAtMost(lhs + 1, rhs))
    return 1;
  return provablyAtMost(rhs, lhs) ? Expr(0) : min(max(rhs - lhs, 0), 1);
}

Expr differs(const Expr &lhs, const Expr &rhs) { return isLess(lhs, rhs) + isLess(rhs, lhs); }

/// For a positive `rhs`.
Expr truncatingDiv(const Expr &lhs, const Expr &rhs) {
  return floorDiv(max(lhs, 0), rhs) - floorDiv(max(-lhs, 0), rhs);
}

/// False if the difference of two such values could wrap.
bool isModerate(const Expr &value) {
  return saturate(value.constantTerm()) == value.constantTerm();
}

class Folder {
public:
  Folder(Operation *op, ArrayRef<KnownValues::Elements> operands, Assumptions &assumptions)
      : op(op), operands(operands), assumptions(assumptions) {}

  Element at(ArrayRef<Expr> position) {
    return llvm::TypeSwitch<Operation *, Element>(op)
        .Case([&](IotaOp iota) { return iota.getValue().withIndices(position); })
        .Case([&](ViewOp view) { return read(0, view.getInputPosition(position)); })
        .Case<MapOp, ReduceOp, ConcatOp, GatherOp>([&](auto typed) { return at(typed, position); })
        .Default(std::nullopt);
  }

private:
  Element at(MapOp map, ArrayRef<Expr> position) {
    Shape values;
    for (size_t operand = 0; operand < operands.size(); ++operand)
      values.push_back(readBroadcast(operand, position));
    return apply(map.getFn(), values);
  }

  Element at(ReduceOp reduce, ArrayRef<Expr> position) {
    Element result;
    for (auto [offset, value] : llvm::enumerate(operands[0])) {
      Shape target = delinearize(static_cast<int64_t>(offset), shapeOf(reduce.getInput()));
      for (int64_t axis : reduce.getAxes())
        target[axis] = 0;
      if (!llvm::equal(target, position))
        continue;
      result = result ? apply(reduce.getFn(), {*result, value}) : value;
      if (!result)
        break;
    }
    return result;
  }

  Element at(ConcatOp concat, ArrayRef<Expr> position) {
    Shape source(position);
    for (auto [operand, input] : llvm::enumerate(concat.getInputs())) {
      if (Element element = read(operand, source))
        return element;
      source[concat.getAxis()] += -shapeOf(input)[concat.getAxis()];
    }
    return std::nullopt;
  }

  Element at(GatherOp gather, ArrayRef<Expr> position) {
    Shape source;
    size_t nextIndex = 1;
    for (auto [axis, size] : llvm::zip_equal(gather.getAxes(), shapeOf(gather.getData()))) {
      Expr index =
          axis == GatherOp::indexed ? readBroadcast(nextIndex++, position) : position[axis];
      source.push_back(index.constantTerm() < 0 ? index + size : index);
    }
    return read(0, source);
  }

  Element read(size_t operand, ArrayRef<Expr> position) const {
    ArrayRef<Expr> shape = shapeOf(op->getOperand(operand));
    for (auto [coordinate, size] : llvm::zip_equal(position, shape))
      if (coordinate.asConstant().value_or(-1) < 0 || !provablyAtMost(coordinate, size - 1))
        return std::nullopt;
    return operands[operand][linearize(position, shape).constantTerm()];
  }

  Expr readBroadcast(size_t operand, ArrayRef<Expr> position) const {
    ArrayRef<Expr> shape = shapeOf(op->getOperand(operand));
    return operands[operand][linearize(broadcastPosition(position, shape), shape).constantTerm()];
  }

  /// The result in the op's own element type.
  Element apply(Fn fn, ArrayRef<Expr> values) {
    Element result = applyAt64Bits(fn, values);
    if (!result || !isManageable(*result))
      return std::nullopt;
    using Limits = std::numeric_limits<int32_t>;
    if (dtypeOf(op->getResult(0)) == DType::I32 &&
        !(assumptions.atMost(Limits::min(), *result) && assumptions.atMost(*result, Limits::max())))
      return std::nullopt;
    return result;
  }

  Element applyAt64Bits(Fn fn, ArrayRef<Expr> values) {
    const Expr &lhs = values.front();
    const Expr &rhs = values.back();
    bool givesBool = dtypeOf(op->getResult(0)) == DType::Bool;
    switch (fn) {
    case Fn::Add:
      return lhs + rhs;
    case Fn::Sub:
      return lhs - rhs;
    case Fn::Mul:
      return lhs * rhs;
    case Fn::Neg:
      return -lhs;
    case Fn::Min:
      return min(lhs, rhs);
    case Fn::Max:
      return max(lhs, rhs);
    case Fn::Select:
      return lhs * values[1] + (1 - lhs) * rhs;
    case Fn::Cast:
      return givesBool ? applyOrdered(Fn::Ne, lhs, 0) : lhs;
    case Fn::And:
      return givesBool ? Element(min(lhs, rhs)) : std::nullopt;
    case Fn::Or:
      return givesBool ? Element(max(lhs, rhs)) : std::nullopt;
    case Fn::Not:
      return givesBool ? 1 - lhs : -1 - lhs;
    default:
      return applyOrdered(fn, lhs, rhs);
    }
  }

  /// The functions that look at signs, and so go wrong if anything wraps.
  Element applyOrdered(Fn fn, const Expr &lhs, const Expr &rhs) {
    if (!isModerate(lhs) || !isModerate(rhs))
      return std::nullopt;
    switch (fn) {
    case Fn::Abs:
      return max(lhs, -lhs);
    case Fn::Eq:
      return 1 - differs(lhs, rhs);
    case Fn::Ne:
      return differs(lhs, rhs);
    case Fn::Lt:
      return isLess(lhs, rhs);
    case Fn::Le:
      return 1 - isLess(rhs, lhs);
    case Fn::Div:
    case Fn::Mod:
    case Fn::Rem:
      return divide(fn, lhs, rhs);
    default:
      return std::nullopt;
    }
  }

  Element divide(Fn fn, const Expr &lhs, const Expr &rhs) {
    int64_t sign = provablyAtMost(rhs, 0) ? -1 : 1;
    if (!(sign * rhs).isNonNegative() || !assumptions.atMost(1, sign * rhs))
      return std::nullopt;
    if (fn == Fn::Mod)
      return sign * mod(sign * lhs, sign * rhs);
    Expr quotient = sign * truncatingDiv(lhs, sign * rhs);
    return fn == Fn::Div ? quotient : lhs - quotient * rhs;
  }

  Operation *op;
  ArrayRef<KnownValues::Elements> operands;
  Assumptions &assumptions;
};

} // namespace

std::optional<KnownValues::Elements> foldSymbolically(Operation *op,
                                                      ArrayRef<KnownValues::Elements> operands,
                                                      Assumptions &assumptions) {
  Folder folder(op, operands, assumptions);
  ArrayRef<Expr> shape = shapeOf(op->getResult(0));
  KnownValues::Elements elements;
  for (int64_t offset : llvm::seq(product(shape).constantTerm())) {
    Element element = folder.at(delinearize(offset, shape));
    if (!element)
      return std::nullopt;
    elements.push_back(std::move(*element));
  }
  return elements;
}

} // namespace tw
