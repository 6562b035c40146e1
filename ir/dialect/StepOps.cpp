// The syntax and the rules of the ops in StepOps.td.

#include "ir/dialect/Steps.h"
#include "ir/dialect/Syntax.h"

using mlir::failure;
using mlir::success;

namespace tw {

LogicalResult ReadOp::verify() {
  TensorType type = typeOf(getInput());
  if (!canBeRead(type.getDtype()) || !type.getStaticShape())
    return emitOpError() << "needs i64, i32 or bool in a fixed shape, not " << type.str();
  if (getElement() >= static_cast<uint64_t>(type.getNumElements().constantTerm()))
    return emitOpError() << "finds no element " << getElementAttr().getInt() << " in "
                         << type.str();
  return success();
}

int64_t ReadOp::valueIn(const std::byte *elements) {
  DType dtype = dtypeOf(getInput());
  int64_t limit = dtype == DType::Bool ? 1 : beyondAnySize;
  int64_t value = std::clamp(readElement<int64_t>(dtype, elements + getElement() * sizeOf(dtype)),
                             -limit, limit);
  return std::max<int64_t>(getNegated() ? -value : value, 0);
}

LogicalResult ExtendOp::verify() {
  if (dtypeOf(getInput()) != getType().getDtype())
    return emitOpError() << "cannot change the element type";
  return success();
}

//===------------------------------------------------------------------------------------------===//
// What branches and loops share
//===------------------------------------------------------------------------------------------===//

/// `-> types`, and perhaps `slots [...]`.
static ParseResult parseResults(OpAsmParser &parser, mlir::OperationState &state,
                                mlir::DenseI64ArrayAttr &slots) {
  if (parser.parseArrow() || parseTensors(parser, state.types))
    return failure();
  return failure(succeeded(parser.parseOptionalKeyword("slots")) &&
                 parser.parseCustomAttributeWithFallback(slots));
}

static void printResults(OpAsmPrinter &printer, Operation *op, mlir::DenseI64ArrayAttr slots) {
  printer << " -> ";
  printTensors(printer, op, op->getResultTypes());
  if (slots) {
    printer << " slots ";
    printer.printStrippedAttrOrType(slots);
  }
  printer << ' ';
  printer.printRegion(op->getRegion(0), /*printEntryBlockArgs=*/false);
}

/// `given` must be the results of `op`, once its dimensions are replaced by `sizes`.
static LogicalResult verifyHandover(StepOp op, mlir::ValueRange given, ArrayRef<Expr> sizes) {
  SmallVector<StringRef> names = op.getDefined();
  if (sizes.size() != names.size() || given.size() != op->getNumResults())
    return op.emitOpError() << "needs " << op->getNumResults() << " tensors and " << names.size()
                            << " sizes, but is given " << given.size() << " and " << sizes.size();
  for (auto [value, result] : llvm::zip_equal(given, op->getResults())) {
    Shape shape = llvm::map_to_vector<4>(
        shapeOf(result), [&](const Expr &dim) { return withSymbols(dim, names, sizes); });
    if (TensorType expected = typeOf(result).withShape(shape); typeOf(value) != expected)
      return op.emitOpError() << "needs " << expected.str() << ", but is given "
                              << typeOf(value).str();
  }
  return success();
}

static LogicalResult verifyBody(ControlOp op, mlir::Block &body) {
  if (body.empty() || !isa<YieldOp>(body.back()))
    return op.emitOpError() << "must end in tw.yield";
  unsigned carried = op.getNumCarried();
  mlir::ValueRange arguments = body.getArguments();
  if (carried > op->getNumOperands() || arguments.size() != op->getNumOperands() ||
      arguments.take_front(carried).getTypes() != op->getResults().take_front(carried).getTypes() ||
      arguments.drop_front(carried).getTypes() != op->getOperands().drop_front(carried).getTypes())
    return op.emitOpError() << "needs an operand for each carried value, and an argument for each "
                               "operand";
  auto yield = cast<YieldOp>(body.back());
  return verifyHandover(cast<StepOp>(*op), yield.getValues(), yield.getYieldedSizes());
}

//===------------------------------------------------------------------------------------------===//
// tw.branch
//===------------------------------------------------------------------------------------------===//

ParseResult BranchOp::parse(OpAsmParser &parser, mlir::OperationState &state) {
  auto &properties = state.getOrAddProperties<Properties>();
  properties.names = parser.getBuilder().getArrayAttr({});
  SmallVector<OpAsmParser::Argument> arguments;
  if (parseExpr(parser, properties.condition) ||
      (succeeded(parser.parseOptionalKeyword("defines")) &&
       parser.parseAttribute(properties.names)) ||
      parser.parseKeyword("read") || parseBindings(parser, arguments, state) ||
      parseResults(parser, state, properties.slots) ||
      parser.parseRegion(*state.addRegion(), arguments) || parser.parseKeyword("else"))
    return failure();
  SmallVector<OpAsmParser::Argument> others;
  llvm::SMLoc where = parser.getCurrentLocation();
  if (parser.parseArgumentList(others, AsmParser::Delimiter::Paren))
    return failure();
  if (others.size() != arguments.size())
    return parser.emitError(where) << "expected " << arguments.size() << " arguments";
  for (auto [other, argument] : llvm::zip_equal(others, arguments))
    other.type = argument.type;
  return parser.parseRegion(*state.addRegion(), others);
}

void BranchOp::print(OpAsmPrinter &printer) {
  printer << ' ' << getCondition().str();
  if (!getNames().empty())
    printer << " defines " << getNames();
  printer << " read";
  printBindings(printer, getTaken().getArguments());
  printResults(printer, *this, getSlotsAttr());
  printer << " else(" << mlir::ValueRange(getOtherwise().getArguments()) << ") ";
  printer.printRegion(getOtherwise(), /*printEntryBlockArgs=*/false);
}

LogicalResult BranchOp::verifyRegions() {
  return success(succeeded(verifyBody(*this, getTaken().front())) &&
                 succeeded(verifyBody(*this, getOtherwise().front())));
}

//===------------------------------------------------------------------------------------------===//
// tw.iterate
//===------------------------------------------------------------------------------------------===//

ParseResult IterateOp::parse(OpAsmParser &parser, mlir::OperationState &state) {
  auto &properties = state.getOrAddProperties<Properties>();
  SmallVector<OpAsmParser::Argument> arguments;
  if (parser.parseAttribute(properties.names) || parser.parseKeyword("from") ||
      parseExprs(parser, properties.starts) || parser.parseKeyword("while") ||
      parseExpr(parser, properties.condition) || parser.parseKeyword("carry") ||
      parseBindings(parser, arguments, state) ||
      (succeeded(parser.parseOptionalKeyword("read")) && parseBindings(parser, arguments, state)) ||
      parseResults(parser, state, properties.slots))
    return failure();
  for (auto [argument, type] : llvm::zip(arguments, state.types))
    argument.type = type;
  return parser.parseRegion(*state.addRegion(), arguments);
}

void IterateOp::print(OpAsmPrinter &printer) {
  printer << ' ' << getNames() << " from ";
  printExprs(printer, *this, getStartsAttr());
  printer << " while " << getCondition().str() << " carry";
  printBindings(printer, getBody().getArguments().take_front(getNumCarried()));
  if (getNumOperands() > getNumCarried()) {
    printer << " read";
    printBindings(printer, getBody().getArguments().drop_front(getNumCarried()));
  }
  printResults(printer, *this, getSlotsAttr());
}

LogicalResult IterateOp::verifyRegions() {
  return success(
      succeeded(verifyBody(*this, getBody())) &&
      succeeded(verifyHandover(*this, getInputs().take_front(getNumCarried()), getStarts())));
}

} // namespace tw
