#include "ir/analysis/QuantizedWeight.h"

#include <cmath>
#include <numeric>

namespace tw {

Expr depthPosition(const KernelStructure &structure, const Product &product) {
  Expr position = 0;
  for (unsigned index : reducedIndices(product.dot).list())
    position = position * structure.space.extents[index] + Expr::index(index);
  return position;
}

std::optional<WeightView> WeightView::of(const KernelStructure &structure, const Product &product,
                                         Value element) {
  Operation *op = element.getDefiningOp();
  std::optional<int64_t> columns = structure.space.extents[product.n].asConstant();
  if (!isa<LoadOp, FieldOp>(op) || !columns)
    return std::nullopt;
  auto field = dyn_cast<FieldOp>(op);
  Expr offset = indexMapOf(op).value_or(0);
  WeightView view{.element = element,
                  .input = positionOf(op->getOperand(0)),
                  .bits = field ? static_cast<int64_t>(field.getBits())
                                : CHAR_BIT * sizeOf(dtypeOf(element)),
                  .offset = offset.constantTerm(),
                  .k = {1, 0},
                  .n = {*columns, 0}};

  // The terms are taken from the smallest stride up, so that those of the depth can join into one.
  auto terms = llvm::to_vector(offset.terms());
  llvm::sort(terms, [](const Expr::Term &lhs, const Expr::Term &rhs) {
    return std::abs(lhs.coefficient) < std::abs(rhs.coefficient);
  });
  int64_t matrices = 1;
  for (const Expr::Term &term : terms) {
    Expr coordinate(Expr::Term{1, term.factors});
    std::optional<IndexSpace::Bounds> bounds = structure.space.boundsOf(coordinate);
    if (coordinate.indices().empty() || !bounds || bounds->low != 0 || !bounds->high.asConstant())
      return std::nullopt;
    Axis axis{bounds->high.constantTerm() + 1, term.coefficient};
    if (coordinate.asIndex() == product.n) {
      view.n = axis;
    } else if (product.batch.includes(coordinate.indices())) {
      view.batch.insert(view.batch.begin(), axis);
      view.matrix += coordinate * matrices;
      matrices *= axis.size;
    } else if (reducedIndices(product.dot).includes(coordinate.indices()) &&
               (view.row == 0 || axis.stride == view.k.stride * view.k.size)) {
      view.k.stride = view.row == 0 ? axis.stride : view.k.stride;
      view.row += coordinate * view.k.size;
      view.k.size *= axis.size;
    } else {
      return std::nullopt;
    }
  }
  return view;
}

/// The length of the runs of `index` over which `expr` stays the same, as far as its form shows.
static int64_t constantRunOf(const Expr &expr, unsigned index) {
  int64_t run = 0;
  Expr rest = expr.rewrite([&](const Expr::Atom &atom) -> std::optional<Expr> {
    if (atom.kind != Expr::Atom::FloorDiv || atom.lhs.asIndex() != index || !atom.rhs.asConstant())
      return std::nullopt;
    run = std::gcd(run, atom.rhs.constantTerm());
    // A symbol keeps two such terms from cancelling, and hides no other use of the index.
    return Expr::symbol(atom.rhs.str());
  });
  return rest.indices().contains(index) ? 1 : run;
}

/// The length of the blocks of the depth over which `values` stay the same.
static int64_t blockSizeOf(const KernelStructure &structure, const Product &product,
                           ArrayRef<Value> values) {
  SmallVector<unsigned> depth = reducedIndices(product.dot).list();
  SmallVector<Operation *> ops = structure.slice(values);
  int64_t size = 1;
  for (unsigned index : llvm::reverse(depth)) {
    int64_t extent = structure.space.extents[index].constantTerm();
    int64_t run = 0;
    for (Operation *op : ops)
      run = std::gcd(run, constantRunOf(indexMapOf(op).value_or(0), index));
    if (run != 0)
      return size * (index == depth.front() ? std::min(run, extent) : std::gcd(run, extent));
    size *= extent;
  }
  return size;
}

/// Looks behind the casts that keep every integer from -255 to 255. Even bf16 does.
static Value behindExactCasts(Value value) {
  while (MapOp cast = definedByMap(value, Fn::Cast)) {
    if (sizeOf(dtypeOf(value)) == 1 ||
        !(isFloat(dtypeOf(value)) || isSignedInteger(dtypeOf(value))))
      break;
    value = cast.getInputs().front();
  }
  return value;
}

static bool isWholeNumberOf(DType byte, Value value) {
  Value source = behindExactCasts(value);
  std::optional<double> number = splatOf(source);
  if (!number)
    return dtypeOf(source) == byte;
  double lowest = byte == DType::I8 ? INT8_MIN : 0;
  return *number == std::floor(*number) && *number >= lowest && *number <= lowest + UINT8_MAX;
}

/// Fills in the codes and the zero point of `value`, which should be their difference.
static bool matchDifference(Value value, QuantizedOperand &result) {
  Value source = behindExactCasts(value);
  MapOp difference = isByte(dtypeOf(source)) ? nullptr : definedByMap(source, Fn::Sub);
  result.codes = difference ? behindExactCasts(difference.getInputs()[0]) : source;
  if (!isByte(dtypeOf(result.codes)))
    return false;
  if (!difference)
    return true;
  result.zero = difference.getInputs()[1];
  result.hasWholeZero = isWholeNumberOf(dtypeOf(result.codes), result.zero);
  if (!result.hasWholeZero)
    return source == value;
  return dtypeOf(source) == DType::F32 || isSignedInteger(dtypeOf(source));
}

std::optional<QuantizedOperand> QuantizedOperand::match(const KernelStructure &structure,
                                                        const Product &product, Value operand) {
  auto isPositiveConstant = [&](unsigned index) {
    return structure.space.extents[index].asConstant().value_or(0) > 0;
  };
  IndexSet depth = reducedIndices(product.dot);
  if (dtypeOf(operand) != DType::F32 || !llvm::all_of(depth.list(), isPositiveConstant))
    return std::nullopt;
  QuantizedOperand result{.depth = structure.space.volume(depth).constantTerm()};
  if (MapOp rounding = definedByMap(narrowBehind(operand), Fn::Cast);
      rounding && isHalf(dtypeOf(rounding)) && dtypeOf(rounding.getInputs()[0]) == DType::F32) {
    result.roundedTo = dtypeOf(rounding);
    operand = rounding.getInputs()[0];
  }

  // Of a map's two operands, the one with the codes comes first.
  auto sidesOf = [&](MapOp map) {
    std::pair<Value, Value> sides{map.getInputs()[0], map.getInputs()[1]};
    if (map.getFn() != Fn::Sub && blockSizeOf(structure, product, sides.second) == 1)
      std::swap(sides.first, sides.second);
    return sides;
  };
  if (auto sum = operand.getDefiningOp<MapOp>();
      sum && llvm::is_contained({Fn::Add, Fn::Sub}, sum.getFn())) {
    std::tie(operand, result.offset) = sidesOf(sum);
    result.subtractsOffset = sum.getFn() == Fn::Sub;
  }
  MapOp scaled = definedByMap(operand, Fn::Mul);
  if (!scaled)
    return std::nullopt;
  std::tie(operand, result.scale) = sidesOf(scaled);
  if (!matchDifference(operand, result))
    return std::nullopt;
  result.blockSize = blockSizeOf(structure, product, result.parameters());
  return result.blockSize > 1 ? std::optional(result) : std::nullopt;
}

SmallVector<Value, 3> QuantizedOperand::parameters() const {
  SmallVector<Value, 3> values{scale, zero, offset};
  llvm::erase(values, Value());
  return values;
}

std::optional<int64_t> QuantizedOperand::constantZero() const {
  std::optional<double> number = zero ? splatOf(behindExactCasts(zero)) : 0;
  return number && hasWholeZero ? std::optional(static_cast<int64_t>(*number)) : std::nullopt;
}

std::optional<QuantizedWeight> QuantizedWeight::match(const KernelStructure &structure,
                                                      const Product &product) {
  std::optional<QuantizedOperand> operand =
      QuantizedOperand::match(structure, product, product.rhs);
  std::optional<WeightView> view =
      operand ? WeightView::of(structure, product, operand->codes) : std::nullopt;
  if (!view || view->row != depthPosition(structure, product))
    return std::nullopt;
  QuantizedWeight weight{*operand, *view, {}};
  for (Operation *op : structure.slice(operand->parameters()))
    if (auto parameter = WeightView::of(structure, product, op->getResult(0)))
      weight.parameterViews.push_back(*parameter);
  return weight;
}

SmallVector<unsigned> QuantizedWeight::inputs() const {
  SmallVector<unsigned> positions{view.input};
  for (const WeightView &parameter : parameterViews)
    positions.push_back(parameter.input);
  return positions;
}

} // namespace tw
