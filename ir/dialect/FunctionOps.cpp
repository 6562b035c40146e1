// The syntax and the rules of `tw.apply` and of the control flow inside it, and the functions that
// FunctionBodies.h declares.

#include "ir/dialect/FunctionBodies.h"
#include "ir/dialect/Syntax.h"

#include "mlir/IR/IRMapping.h"

using mlir::failure;
using mlir::success;

namespace tw {

static LogicalResult verifyBody(Operation *op, mlir::Block &body, mlir::TypeRange arguments,
                                mlir::TypeRange yielded) {
  if (!llvm::equal(body.getArgumentTypes(), arguments))
    return op->emitOpError() << "has a body with the wrong arguments";
  if (body.empty() || !isa<YieldOp>(body.back()))
    return op->emitOpError() << "must end in tw.yield";
  for (Operation &inner : body) {
    bool isScalar = isa<ConstantOp, MapOp>(inner) && shapeOf(inner.getResult(0)).empty();
    if (!isScalar && !isa<IfOp, RepeatOp, WhileOp, YieldOp>(inner))
      return inner.emitOpError() << "cannot stand in a function of scalars";
  }
  if (llvm::equal(body.back().getOperandTypes(), yielded))
    return success();
  auto names =
      llvm::map_range(yielded, [](mlir::Type type) { return cast<TensorType>(type).str(); });
  return op->emitOpError() << "must yield " << (yielded.empty() ? "()" : llvm::join(names, ", "));
}

static mlir::Type elementOf(mlir::Type type) { return cast<TensorType>(type).withShape({}); }

ParseResult ApplyOp::parse(OpAsmParser &parser, mlir::OperationState &state) {
  SmallVector<OpAsmParser::Argument> arguments;
  if (parseBindings(parser, arguments, state) || parser.parseArrow() ||
      parseTensor(parser, state.types.emplace_back()))
    return failure();
  for (OpAsmParser::Argument &argument : arguments)
    argument.type = elementOf(argument.type);
  return parser.parseRegion(*state.addRegion(), arguments);
}

void ApplyOp::print(OpAsmPrinter &printer) {
  printer << ' ';
  printBindings(printer, getBody().getArguments());
  printer << " -> " << getType().str() << ' ';
  printer.printRegion(getRegion(), /*printEntryBlockArgs=*/false);
}

LogicalResult ApplyOp::verifyRegions() {
  if (getInputs().empty())
    return emitOpError() << "needs an operand";
  for (Value input : getInputs())
    if (!broadcastsTo(shapeOf(input), getType().getShape()))
      return emitOpError() << "cannot broadcast " << toString(shapeOf(input)) << " to "
                           << toString(getType().getShape());
  return verifyBody(*this, getBody(), llvm::map_to_vector(getOperandTypes(), elementOf),
                    elementOf(getType()));
}

LogicalResult IfOp::verifyRegions() {
  return success(succeeded(verifyBody(*this, getThenRegion().front(), {}, getResultTypes())) &&
                 succeeded(verifyBody(*this, getElseRegion().front(), {}, getResultTypes())));
}

ParseResult RepeatOp::parse(OpAsmParser &parser, mlir::OperationState &state) {
  SmallVector<OpAsmParser::Argument> arguments;
  if (parser.parseKeyword("carry") || parseBindings(parser, arguments, state))
    return failure();
  for (const OpAsmParser::Argument &argument : arguments)
    state.addTypes(argument.type);
  return parser.parseRegion(*state.addRegion(), arguments);
}

void RepeatOp::print(OpAsmPrinter &printer) {
  printer << " carry";
  printBindings(printer, getBody().getArguments());
  printer << ' ';
  printer.printRegion(getRegion(), /*printEntryBlockArgs=*/false);
}

LogicalResult RepeatOp::verifyRegions() {
  if (getNumResults() == 0 || !llvm::equal(getOperandTypes(), getResultTypes()))
    return emitOpError() << "needs a value to carry, and a result for each";
  if (!llvm::hasSingleElement(getBody().getOps<WhileOp>()))
    return emitOpError() << "needs exactly one tw.while";
  return verifyBody(*this, getBody(), getResultTypes(), getResultTypes());
}

bool isPartial(Operation *op) {
  bool found = false;
  op->walk([&](Operation *inner) {
    auto map = dyn_cast<MapOp>(inner);
    found |= isa<RepeatOp>(inner) || (map && map.canFail());
  });
  return found;
}

constexpr llvm::StringLiteral causeName = "tw.cause";

StringRef causeOf(Operation *division) {
  auto cause = division->getAttrOfType<mlir::StringAttr>(causeName);
  return cause ? cause.getValue() : "integer division by zero";
}

void setCause(MapOp division, StringRef cause) {
  division->setAttr(causeName, mlir::StringAttr::get(division.getContext(), cause));
}

constexpr llvm::StringLiteral implicitName = "tw.implicit";

bool isImplicitCast(Operation *op) {
  auto cast = dyn_cast<MapOp>(op);
  if (!cast || cast.getFn() != Fn::Cast || !op->hasAttr(implicitName))
    return false;
  DType from = dtypeOf(cast.getInputs().front());
  DType to = dtypeOf(cast);
  return (isHalf(from) && to == DType::F32) || (from == DType::F32 && isHalf(to));
}

void setImplicitCast(MapOp cast, bool isImplicit) {
  cast->setAttr(implicitName, mlir::UnitAttr::get(cast.getContext()));
  if (!isImplicit || !isImplicitCast(cast))
    cast->removeAttr(implicitName);
}

constexpr llvm::StringLiteral coarseName = "tw.coarse";

bool isCoarse(MapOp map) { return map->hasAttr(coarseName) && dtypeOf(map) == DType::F32; }

void markCoarse(MapOp map) { map->setAttr(coarseName, mlir::UnitAttr::get(map.getContext())); }

Value cloneOnto(OpBuilder &builder, Operation *op, TensorType type, mlir::ValueRange operands) {
  Operation *copy = builder.clone(*op);
  copy->setOperands(operands);
  copy->getResult(0).setType(type);
  copy->walk([&](Operation *inner) { inner->setLoc(op->getLoc()); });
  return copy->getResult(0);
}

void copyFunction(mlir::Region &function, ApplyOp to) {
  mlir::IRMapping copies;
  function.cloneInto(&to.getRegion(), copies);
  to.getRegion().walk([&](Operation *inner) { inner->setLoc(to.getLoc()); });
}

} // namespace tw
