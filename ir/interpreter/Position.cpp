// Integer arithmetic on coordinates. None of it uses the algebra of `Expr`, which it helps to test.

#include "ir/interpreter/Position.h"

#include "ir/support/CancellationPoint.h"

namespace tw::interpreter {

static int64_t floorOfQuotient(int64_t lhs, int64_t rhs) {
  if (rhs == 0)
    return 0;
  if (rhs == -1)
    return static_cast<int64_t>(-static_cast<uint64_t>(lhs));
  bool roundedUp = lhs % rhs != 0 && (lhs < 0) != (rhs < 0);
  return lhs / rhs - (roundedUp ? 1 : 0);
}

static uint64_t valueOf(const Expr::Atom &atom, const DimValues &dims, ArrayRef<int64_t> indices) {
  if (atom.kind == Expr::Atom::Index)
    return indices[atom.index];
  if (atom.kind == Expr::Atom::Symbol)
    return dims.lookup(atom.name);
  int64_t lhs = valueOf(atom.lhs, dims, indices);
  int64_t rhs = valueOf(atom.rhs, dims, indices);
  if (!atom.isDivision())
    return atom.kind == Expr::Atom::Min ? std::min(lhs, rhs) : std::max(lhs, rhs);
  uint64_t quotient = floorOfQuotient(lhs, rhs);
  return atom.kind == Expr::Atom::FloorDiv ? quotient : lhs - quotient * rhs;
}

int64_t valueOf(const Expr &expr, const DimValues &dims, ArrayRef<int64_t> indices) {
  uint64_t sum = expr.constantTerm();
  for (const Expr::Term &term : expr.terms()) {
    uint64_t product = term.coefficient;
    for (const Expr::AtomRef &factor : term.factors)
      product *= valueOf(*factor, dims, indices);
    sum += product;
  }
  return static_cast<int64_t>(sum);
}

Position valuesOf(ArrayRef<Expr> exprs, const DimValues &dims) {
  Position values;
  for (const Expr &expr : exprs)
    values.push_back(valueOf(expr, dims));
  return values;
}

int64_t offsetOf(ArrayRef<int64_t> position, ArrayRef<int64_t> shape) {
  position = position.take_back(shape.size());
  int64_t offset = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis)
    if (shape[axis] != 1)
      offset = offset * shape[axis] + position[axis];
  return offset;
}

std::optional<int64_t> coordinateOf(int64_t index, int64_t size) {
  if (size <= 0 || index < -size || index >= size)
    return std::nullopt;
  return index < 0 ? index + size : index;
}

static bool sweepNonEmpty(Position &position, ArrayRef<int64_t> axes, ArrayRef<int64_t> extents,
                          llvm::function_ref<bool()> visit) {
  if (axes.empty())
    return visit();
  int64_t &coordinate = position[axes.front()];
  int64_t outer = coordinate;
  bool goOn = true;
  for (coordinate = 0; goOn && coordinate < extents[axes.front()]; ++coordinate)
    goOn = sweepNonEmpty(position, axes.drop_front(), extents, visit);
  coordinate = outer;
  return goOn;
}

void sweep(Position &position, ArrayRef<int64_t> axes, ArrayRef<int64_t> extents,
           llvm::function_ref<bool()> visit) {
  if (llvm::all_of(axes, [&](int64_t axis) { return extents[axis] > 0; }))
    sweepNonEmpty(position, axes, extents, visit);
}

bool isCancelled() { return llvm::errorToBool(checkNotCancelled()); }

void forEachPosition(ArrayRef<int64_t> shape, llvm::function_ref<bool(const Position &)> visit) {
  Position position(shape.size());
  sweep(position, llvm::to_vector(llvm::seq<int64_t>(std::ssize(shape))), shape,
        [&, visits = 0U]() mutable {
          constexpr unsigned visitsPerPoll = 64;
          return visit(position) && (++visits % visitsPerPoll != 0 || !isCancelled());
        });
}

void forEachRow(const Tensor &tensor, llvm::function_ref<bool(const Position &)> visit) {
  Position starts(tensor.shape);
  if (!starts.empty())
    starts.back() = std::min<int64_t>(starts.back(), 1);
  forEachPosition(starts, visit);
}

} // namespace tw::interpreter
