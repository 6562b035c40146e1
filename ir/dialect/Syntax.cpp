// The text of types and signatures, and of the heads of graphs and kernels.

#include "ir/dialect/Syntax.h"

using mlir::failure;
using mlir::success;

namespace tw {

//===------------------------------------------------------------------------------------------===//
// Types and signatures
//===------------------------------------------------------------------------------------------===//

ParseResult parseDtype(AsmParser &parser, DType &dtype) {
  llvm::SMLoc start = parser.getCurrentLocation();
  StringRef name;
  std::optional<DType> named;
  if (succeeded(parser.parseOptionalKeyword(&name)))
    named = dtypeNamed(name);
  if (!named)
    return parser.emitError(start, "expected an element type, such as f32, i64 or bool");
  dtype = *named;
  return success();
}

ParseResult parseTensor(AsmParser &parser, mlir::Type &type) {
  DType dtype = DType::F32;
  Shape shape;
  if (parseDtype(parser, dtype) ||
      parser.parseCommaSeparatedList(AsmParser::Delimiter::OptionalSquare,
                                     [&] { return parseExpr(parser, shape.emplace_back()); }))
    return failure();
  type = TensorType::get(parser.getContext(), dtype, shape);
  return success();
}

void printTensor(AsmPrinter &printer, Operation *, mlir::Type type) {
  printer << cast<TensorType>(type).str();
}

ParseResult parseTensors(AsmParser &parser, llvm::SmallVectorImpl<mlir::Type> &types) {
  if (succeeded(parser.parseOptionalLParen()))
    return parser.parseRParen();
  return parser.parseCommaSeparatedList([&] { return parseTensor(parser, types.emplace_back()); });
}

void printTensors(AsmPrinter &printer, Operation *op, mlir::TypeRange types) {
  if (types.empty())
    printer << "()";
  llvm::interleaveComma(types, printer, [&](mlir::Type type) { printTensor(printer, op, type); });
}

ParseResult parseSignature(AsmParser &parser, OperandNames operands,
                           llvm::SmallVectorImpl<mlir::Type> &types, mlir::Type &result) {
  if (parseTensors(parser, types))
    return failure();
  if (types.size() == 1 && failed(parser.parseOptionalArrow())) {
    result = types.front();
    types.assign(operands.size(), result);
    return success();
  }
  return failure((types.size() != 1 && parser.parseArrow()) || parseTensor(parser, result));
}

void printSignature(AsmPrinter &printer, Operation *op, mlir::ValueRange, mlir::TypeRange types,
                    mlir::Type result) {
  if (llvm::any_of(types, [&](mlir::Type type) { return type != result; })) {
    printTensors(printer, op, types);
    printer << " -> ";
  }
  printTensor(printer, op, result);
}

ParseResult parseIndexTypes(AsmParser &parser, OperandNames operands,
                            llvm::SmallVectorImpl<mlir::Type> &types) {
  types.assign(operands.size(), TensorType::get(parser.getContext(), DType::I64, {}));
  return success();
}

ParseResult parseBindings(OpAsmParser &parser,
                          llvm::SmallVectorImpl<OpAsmParser::Argument> &arguments,
                          mlir::OperationState &state) {
  return parser.parseCommaSeparatedList(AsmParser::Delimiter::Paren, [&]() -> ParseResult {
    OpAsmParser::Argument &argument = arguments.emplace_back();
    OpAsmParser::UnresolvedOperand operand;
    return failure(parser.parseArgument(argument) || parser.parseEqual() ||
                   parser.parseOperand(operand) || parser.parseColon() ||
                   parseTensor(parser, argument.type) ||
                   parser.resolveOperand(operand, argument.type, state.operands));
  });
}

void printBindings(OpAsmPrinter &printer, ArrayRef<mlir::BlockArgument> arguments) {
  printer << '(';
  llvm::interleaveComma(arguments, printer, [&](mlir::BlockArgument argument) {
    Value operand = argument.getOwner()->getParentOp()->getOperand(argument.getArgNumber());
    printer << argument << " = " << operand << ": " << typeOf(operand).str();
  });
  printer << ')';
}

ParseResult parseTarget(OpAsmParser &parser, std::optional<OpAsmParser::UnresolvedOperand> &target,
                        mlir::Type &type, ArrayRef<mlir::Type> results) {
  if (results.empty() || failed(parser.parseOptionalKeyword("into")))
    return success();
  type = results.front();
  return parser.parseOperand(target.emplace());
}

void printTarget(OpAsmPrinter &printer, Operation *, Value target, mlir::Type, mlir::TypeRange) {
  if (target)
    printer << " into " << target;
}

mlir::Type TensorType::parse(AsmParser &parser) {
  mlir::Type type;
  return parser.parseLess() || parseTensor(parser, type) || parser.parseGreater() ? nullptr : type;
}

void TensorType::print(AsmPrinter &printer) const { printer << '<' << str() << '>'; }

mlir::Type BufferType::parse(AsmParser &parser) {
  DType dtype = DType::F32;
  if (parser.parseLess() || parseDtype(parser, dtype) || parser.parseGreater())
    return nullptr;
  return get(parser.getContext(), dtype);
}

void BufferType::print(AsmPrinter &printer) const { printer << '<' << nameOf(getDtype()) << '>'; }

//===------------------------------------------------------------------------------------------===//
// Graphs and kernels
//===------------------------------------------------------------------------------------------===//

ParseResult GraphOp::parse(OpAsmParser &parser, mlir::OperationState &state) {
  SmallVector<OpAsmParser::Argument> inputs;
  SmallVector<mlir::Attribute> names;
  auto parseInput = [&]() -> ParseResult {
    std::string name;
    bool isNamed = succeeded(parser.parseOptionalString(&name));
    OpAsmParser::Argument &input = inputs.emplace_back();
    if (parser.parseArgument(input) || parser.parseColon() || parseTensor(parser, input.type))
      return failure();
    names.push_back(
        parser.getBuilder().getStringAttr(isNamed ? name : input.ssaName.name.drop_front()));
    return success();
  };
  auto &properties = state.getOrAddProperties<Properties>();
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::Paren, parseInput) ||
      (succeeded(parser.parseOptionalKeyword("arena")) && parseExprs(parser, properties.arena)))
    return failure();
  if (succeeded(parser.parseOptionalKeyword("extends"))) {
    properties.extends =
        dyn_cast_if_present<mlir::DenseI64ArrayAttr>(mlir::DenseI64ArrayAttr::parse(parser, {}));
    if (!properties.extends)
      return failure();
  }
  properties.inputNames = parser.getBuilder().getArrayAttr(names);
  return parser.parseRegion(*state.addRegion(), inputs);
}

void GraphOp::print(OpAsmPrinter &printer) {
  printer << '(';
  llvm::interleaveComma(getBody().getArguments(), printer, [&](mlir::BlockArgument input) {
    std::string valueName;
    llvm::raw_string_ostream os(valueName);
    printer.printOperand(input, os);
    auto name = cast<mlir::StringAttr>(getInputNames()[input.getArgNumber()]);
    if (name.getValue() != StringRef(valueName).drop_front())
      printer << name << ' ';
    printer << valueName << ": " << typeOf(input).str();
  });
  printer << ") ";
  if (std::optional<ArrayRef<Expr>> arena = getArena())
    printer << "arena " << toString(*arena) << ' ';
  if (std::optional<ArrayRef<int64_t>> inputs = getExtends())
    printer << "extends [" << *inputs << "] ";
  printer.printRegion(getRegion(), /*printEntryBlockArgs=*/false);
}

void GraphOp::getAsmBlockArgumentNames(mlir::Region &region, mlir::OpAsmSetValueNameFn setName) {
  for (auto [input, name] : llvm::zip(region.getArguments(), getInputNames()))
    setName(input, cast<mlir::StringAttr>(name).getValue());
}

ParseResult KernelOp::parse(OpAsmParser &parser, mlir::OperationState &state) {
  SmallVector<OpAsmParser::Argument> buffers;
  auto parseBuffer = [&]() -> ParseResult {
    DType dtype = DType::F32;
    if (parser.parseArgument(buffers.emplace_back()) || parser.parseColon() ||
        parseDtype(parser, dtype))
      return failure();
    buffers.back().type = BufferType::get(parser.getContext(), dtype);
    return success();
  };
  auto &properties = state.getOrAddProperties<Properties>();
  if (parser.parseSymbolName(properties.sym_name) ||
      parser.parseCommaSeparatedList(AsmParser::Delimiter::Paren, parseBuffer))
    return failure();
  properties.numInputs = parser.getBuilder().getI64IntegerAttr(std::ssize(buffers));
  if (parser.parseArrow() ||
      parser.parseCommaSeparatedList(AsmParser::Delimiter::Paren, parseBuffer) ||
      parser.parseKeyword("over") || parseExprs(parser, properties.extents) ||
      (succeeded(parser.parseOptionalKeyword("schedule")) &&
       parser.parseAttribute(properties.schedule)))
    return failure();
  return parser.parseRegion(*state.addRegion(), buffers);
}

void KernelOp::print(OpAsmPrinter &printer) {
  auto printBuffers = [&](ArrayRef<mlir::BlockArgument> buffers) {
    printer << '(';
    llvm::interleaveComma(buffers, printer, [&](Value buffer) {
      printer << buffer << ": " << nameOf(cast<BufferType>(buffer.getType()).getDtype());
    });
    printer << ')';
  };
  printer << ' ';
  printer.printSymbolName(getSymName());
  printBuffers(getInputs());
  printer << " -> ";
  printBuffers(getOutputs());
  printer << " over " << toString(getExtents());
  if (getScheduleAttr()) {
    printer.printNewline();
    printer << "    schedule " << getScheduleAttr();
  }
  printer << ' ';
  printer.printRegion(getRegion(), /*printEntryBlockArgs=*/false);
}

void KernelOp::getAsmBlockArgumentNames(mlir::Region &, mlir::OpAsmSetValueNameFn setName) {
  for (auto [number, buffer] : llvm::enumerate(getInputs()))
    setName(buffer, "in" + std::to_string(number));
  for (auto [number, buffer] : llvm::enumerate(getOutputs()))
    setName(buffer, "out" + std::to_string(number));
}

} // namespace tw
