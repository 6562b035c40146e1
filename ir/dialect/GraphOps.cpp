// What the graph's ops must satisfy, and the index maps of the views.

#include "ir/dialect/Dialect.h"
#include "ir/dialect/Loops.h"
#include "ir/dialect/Symbols.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/MathExtras.h"

using mlir::failure;
using mlir::success;

namespace tw {

static LogicalResult expectResult(Operation *op, TensorType expected) {
  if (op->getResult(0).getType() == expected)
    return success();
  return op->emitOpError() << "gives " << expected.str() << ", not "
                           << typeOf(op->getResult(0)).str();
}

static LogicalResult expectBroadcast(Operation *op, Value operand) {
  ArrayRef<Expr> shape = shapeOf(op->getResult(0));
  if (broadcastsTo(shapeOf(operand), shape))
    return success();
  return op->emitOpError() << "cannot broadcast " << toString(shapeOf(operand)) << " to "
                           << toString(shape);
}

/// For ops whose result may have any shape but keeps the first operand's element type.
static LogicalResult expectSameDtype(Operation *op) {
  return expectResult(op, typeOf(op->getResult(0)).withDtype(dtypeOf(op->getOperand(0))));
}

static LogicalResult expectUniqueNames(Operation *op, mlir::ArrayAttr names, size_t count) {
  if (names.size() != count)
    return op->emitOpError() << "has " << names.size() << " names for " << count << " tensors";
  llvm::StringSet<> seen;
  for (StringRef name : names.getAsValueRange<mlir::StringAttr>()) {
    // Callers give these names as C strings.
    if (name.contains('\0'))
      return op->emitOpError() << "has a name that holds a NUL character";
    if (!seen.insert(name).second)
      return op->emitOpError() << "uses the name \"" << name << "\" twice";
  }
  return success();
}

static LogicalResult verifyType(Operation *op, TensorType type) {
  if (type.getRank() > maxRank)
    return op->emitOpError() << "has a tensor of more than " << maxRank << " axes";
  int64_t bytes = sizeOf(type.getDtype());
  for (const Expr &dim : type.getShape()) {
    int64_t size = dim.asConstant().value_or(1);
    if (size < 0 || llvm::MulOverflow(bytes, size, bytes) || !dim.indices().empty())
      return op->emitOpError() << "has the impossible shape " << toString(type.getShape());
  }
  return success();
}

//===------------------------------------------------------------------------------------------===//
// The graph
//===------------------------------------------------------------------------------------------===//

OutputOp GraphOp::getOutput() { return cast<OutputOp>(getBody().back()); }

SmallVector<std::string> GraphOp::getSymbols() {
  llvm::SetVector<StringRef> symbols;
  for (Value input : getBody().getArguments())
    for (const Expr &dim : shapeOf(input))
      if (std::optional<StringRef> symbol = dim.asSymbol())
        symbols.insert(*symbol);
  if (getExtends())
    symbols.insert(room);
  return {symbols.begin(), symbols.end()};
}

static LogicalResult verifyOps(mlir::Block &body) {
  for (Operation &op : body) {
    if (!isa_and_present<TwDialect>(op.getDialect()))
      return op.emitOpError() << "cannot stand in a graph";
    for (Value result : op.getResults())
      if (failed(verifyType(&op, typeOf(result))))
        return failure();
  }
  return success();
}

LogicalResult GraphOp::verifyRegions() {
  if (*getParentOp().getOps<GraphOp>().begin() != *this)
    return emitOpError() << "is the second of its module";
  if (getBody().empty() || !isa<OutputOp>(getBody().back()))
    return emitOpError() << "must end in tw.output";
  if (failed(expectUniqueNames(*this, getInputNames(), getBody().getNumArguments())))
    return failure();
  for (Value input : getBody().getArguments()) {
    if (!isa<TensorType>(input.getType()))
      return emitOpError() << "takes only tensors";
    if (failed(verifyType(*this, typeOf(input))))
      return failure();
    for (const Expr &dim : shapeOf(input))
      if (!dim.asConstant() && !dim.asSymbol())
        return emitOpError() << "needs a number or a name as an input's dimension, not "
                             << dim.str();
  }
  for (mlir::Block *body : bodiesOf(*this))
    if (failed(verifyOps(*body)))
      return failure();
  return verifySymbols(*this);
}

LogicalResult OutputOp::verify() { return expectUniqueNames(*this, getNames(), getNumOperands()); }

std::string GuardOp::getCondition() {
  if (auto reason = (*this)->getAttrOfType<mlir::StringAttr>("tw.reason"))
    return reason.str();
  return getLhs().str() + (getRelation() == Relation::Eq ? " == " : " <= ") + getRhs().str();
}

//===------------------------------------------------------------------------------------------===//
// Sources
//===------------------------------------------------------------------------------------------===//

bool ConstantOp::isSplat() { return std::ssize(getBytes()) == sizeOf(getType().getDtype()); }

LogicalResult ConstantOp::verify() {
  if (isSplat() || getType().getNumBytes() == std::ssize(getBytes()))
    return success();
  return emitOpError() << "needs one element or " << getType().getNumElements().str();
}

LogicalResult WeightOp::verify() {
  if (getType().getStaticShape() && getType().getNumBytes() == getBlob()->size())
    return success();
  return emitOpError() << "has " << getBlob()->size() << " bytes, but " << getType().str()
                       << " needs " << getType().getNumBytes().str();
}

LogicalResult IotaOp::verify() {
  SmallVector<unsigned> indices = getValue().indices().list();
  if (!isa<KernelOp>((*this)->getParentOp()) && !indices.empty() &&
      indices.back() >= getType().getRank())
    return emitOpError() << "has no axis " << indices.back();
  return expectResult(*this, getType().withDtype(DType::I64));
}

//===------------------------------------------------------------------------------------------===//
// Arithmetic
//===------------------------------------------------------------------------------------------===//

bool MapOp::canFail() {
  return isInteger(getType().getDtype()) &&
         llvm::is_contained({Fn::Div, Fn::Mod, Fn::Rem}, getFn()) &&
         splatOf(getInputs()[1]).value_or(0) == 0;
}

bool MapOp::isDiscontinuous() {
  if (isComparison(getFn()))
    return getInputs()[0] != getInputs()[1]; // A test for NaN is safe.
  if (getFn() == Fn::Cast)
    return !isFloat(getType().getDtype());
  return llvm::is_contained({Fn::Floor, Fn::Ceil, Fn::Round, Fn::Mod, Fn::Rem, Fn::Bitcast},
                            getFn());
}

LogicalResult MapOp::verify() {
  Fn fn = getFn();
  if (getInputs().size() != arityOf(fn))
    return emitOpError() << stringifyFn(fn) << " takes " << arityOf(fn) << " operands";
  DType dtype = dtypeOf(getInputs().back());
  if (!isDefinedOn(fn, dtype))
    return emitOpError() << stringifyFn(fn) << " is not defined on " << nameOf(dtype);
  for (auto [number, input] : llvm::enumerate(getInputs())) {
    DType expected = fn == Fn::Select && number == 0 ? DType::Bool : dtype;
    if (dtypeOf(input) != expected)
      return emitOpError() << "needs " << nameOf(expected) << " as operand " << number << ", not "
                           << nameOf(dtypeOf(input));
    if (failed(expectBroadcast(*this, input)))
      return failure();
  }
  if (fn == Fn::Cast || (fn == Fn::Bitcast && sizeOf(getType().getDtype()) == sizeOf(dtype)))
    return success();
  return expectResult(*this, getType().withDtype(isComparison(fn) ? DType::Bool : dtype));
}

LogicalResult ReduceOp::verify() {
  if (!isReduction(getFn()) || !isDefinedOn(getFn(), dtypeOf(getInput())))
    return emitOpError() << "cannot reduce " << nameOf(dtypeOf(getInput())) << " with "
                         << stringifyFn(getFn());
  Shape shape(shapeOf(getInput()));
  int64_t previous = -1;
  for (int64_t axis : getAxes()) {
    if (axis <= previous || axis >= std::ssize(shape))
      return emitOpError() << "needs ascending axes below " << shape.size();
    shape[axis] = 1;
    previous = axis;
  }
  return expectResult(*this, getInput().getType().withShape(shape));
}

LogicalResult MatmulOp::verify() {
  ArrayRef<Expr> lhs = shapeOf(getLhs());
  ArrayRef<Expr> rhs = shapeOf(getRhs());
  if (lhs.size() < 2 || rhs.size() < 2 || lhs.back() != rhs[rhs.size() - 2] ||
      dtypeOf(getLhs()) == DType::Bool ||
      (dtypeOf(getLhs()) != dtypeOf(getRhs()) &&
       !multipliesInto(dtypeOf(getLhs()), dtypeOf(getRhs()), dtypeOf(*this))))
    return emitOpError() << "cannot multiply " << getLhs().getType().str() << " by "
                         << getRhs().getType().str();
  Shape shape(getType().getShape().drop_back(std::min<size_t>(2, getType().getRank())));
  if (!broadcastsTo(lhs.drop_back(2), shape) || !broadcastsTo(rhs.drop_back(2), shape))
    return emitOpError() << "cannot broadcast its operands' leading dimensions to "
                         << toString(shape);
  shape.append({lhs[lhs.size() - 2], rhs.back()});
  bool widens = multipliesInto(dtypeOf(getLhs()), dtypeOf(getRhs()), dtypeOf(*this));
  return expectResult(*this, (widens ? getType() : getLhs().getType()).withShape(shape));
}

LogicalResult UnpackOp::verify() {
  auto bits = static_cast<int64_t>(getBits());
  if (!isByte(dtypeOf(getInput())) || bits < 1 || bits >= CHAR_BIT)
    return emitOpError() << "reads integers of 1 to 7 bits from u8 or i8";
  if (getType().getNumElements() * bits != getInput().getType().getNumElements() * CHAR_BIT)
    return emitOpError() << "must use every bit of " << getInput().getType().str();
  return expectSameDtype(*this);
}

//===------------------------------------------------------------------------------------------===//
// Views
//===------------------------------------------------------------------------------------------===//

LogicalResult ReshapeOp::verify() {
  Expr difference = getInput().getType().getNumElements() - getType().getNumElements();
  if (difference.asConstant().value_or(0) != 0)
    return emitOpError() << "changes the number of elements";
  return expectSameDtype(*this);
}

Shape ReshapeOp::getInputPosition(ArrayRef<Expr> position) {
  // Trailing axes that stay as they are keep their coordinates, whatever their sizes' forms.
  ArrayRef<Expr> from = shapeOf(getInput());
  ArrayRef<Expr> to = getType().getShape();
  size_t kept =
      std::mismatch(from.rbegin(), from.rend(), to.rbegin(), to.rend()).first - from.rbegin();
  Shape result =
      delinearize(linearize(position.drop_back(kept), to.drop_back(kept)), from.drop_back(kept));
  llvm::append_range(result, position.take_back(kept));
  return result;
}

LogicalResult TransposeOp::verify() {
  ArrayRef<Expr> input = shapeOf(getInput());
  auto axes = llvm::seq<int64_t>(std::ssize(input));
  if (!std::is_permutation(axes.begin(), axes.end(), getPermutation().begin(),
                           getPermutation().end()))
    return emitOpError() << "needs a permutation of " << input.size() << " axes";
  Shape shape;
  for (int64_t axis : getPermutation())
    shape.push_back(input[axis]);
  return expectResult(*this, getInput().getType().withShape(shape));
}

Shape TransposeOp::getInputPosition(ArrayRef<Expr> position) {
  Shape result(position.size());
  for (auto [axis, coordinate] : llvm::zip_equal(getPermutation(), position))
    result[axis] = coordinate;
  return result;
}

LogicalResult BroadcastOp::verify() {
  return success(succeeded(expectBroadcast(*this, getInput())) &&
                 succeeded(expectSameDtype(*this)));
}

Shape BroadcastOp::getInputPosition(ArrayRef<Expr> position) {
  return broadcastPosition(position, shapeOf(getInput()));
}

Shape DetachOp::getInputPosition(ArrayRef<Expr> position) { return Shape(position); }

LogicalResult SliceOp::verify() {
  ArrayRef<Expr> input = shapeOf(getInput());
  if (getStarts().size() != input.size() || getSteps().size() != input.size() ||
      getType().getShape().size() != input.size() || llvm::is_contained(getSteps(), 0))
    return emitOpError() << "needs a start, a size and a step other than 0 for each axis";
  for (auto [limit, start, step, size] :
       llvm::zip_equal(input, getStarts(), getSteps(), getType().getShape())) {
    if (!provablyAtMost(1, size))
      continue;
    for (const Expr &end : {start, start + (size - 1) * step})
      if (end.asConstant() && limit.asConstant() &&
          (end.constantTerm() < 0 || end.constantTerm() >= limit.constantTerm()))
        return emitOpError() << "reads position " << end.str() << " of an axis of size "
                             << limit.str();
  }
  return expectSameDtype(*this);
}

Shape SliceOp::getInputPosition(ArrayRef<Expr> position) {
  Shape result;
  for (auto [start, step, coordinate] : llvm::zip_equal(getStarts(), getSteps(), position))
    result.push_back(start + step * coordinate);
  return result;
}

//===------------------------------------------------------------------------------------------===//
// Data movement
//===------------------------------------------------------------------------------------------===//

LogicalResult ConcatOp::verify() {
  Shape shape(getType().getShape());
  if (getInputs().empty() || getAxis() >= shape.size())
    return emitOpError() << "needs an operand, and an axis below " << shape.size();
  Expr total = 0;
  for (Value input : getInputs()) {
    if (shapeOf(input).size() == shape.size())
      shape[getAxis()] = shapeOf(input)[getAxis()];
    if (typeOf(input) != getType().withShape(shape))
      return emitOpError() << "cannot join " << typeOf(input).str() << " into " << getType().str();
    total += shape[getAxis()];
  }
  shape[getAxis()] = total;
  return expectResult(*this, getType().withShape(shape));
}

LogicalResult GatherOp::verify() {
  ArrayRef<Expr> shape = getType().getShape();
  if (getAxes().size() != shapeOf(getData()).size() || getIndices().empty() ||
      llvm::count(getAxes(), indexed) != std::ssize(getIndices()))
    return emitOpError() << "needs an entry for each axis of the data, and a -1 for each index";
  for (auto [axis, size] : llvm::zip_equal(getAxes(), shapeOf(getData())))
    if (axis != indexed && (axis < 0 || axis >= std::ssize(shape) || shape[axis] != size))
      return emitOpError() << "needs axis " << axis << " of its result to have size " << size.str();
  for (Value index : getIndices()) {
    if (dtypeOf(index) != DType::I64)
      return emitOpError() << "needs i64 indices";
    if (failed(expectBroadcast(*this, index)))
      return failure();
  }
  return expectSameDtype(*this);
}

} // namespace tw
