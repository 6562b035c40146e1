#include "ir/Syntax.h"

#include "ir/Context.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Path.h"

using mlir::failure;
using mlir::success;

namespace tw {

//===------------------------------------------------------------------------------------------===//
// Expressions
//===------------------------------------------------------------------------------------------===//

static ParseResult parseFactor(AsmParser &parser, Expr &expr) {
  llvm::SMLoc start = parser.getCurrentLocation();
  if (succeeded(parser.parseOptionalMinus())) {
    if (parseFactor(parser, expr))
      return failure();
    expr = -expr;
    return success();
  }
  if (succeeded(parser.parseOptionalLParen()))
    return failure(parseExpr(parser, expr) || parser.parseRParen());
  uint64_t number = 0;
  if (mlir::OptionalParseResult result = parser.parseOptionalInteger(number); result.has_value()) {
    expr = static_cast<int64_t>(number);
    return *result;
  }
  if (std::string name; succeeded(parser.parseOptionalString(&name))) {
    expr = Expr::symbol(name);
    return success();
  }

  StringRef word;
  if (failed(parser.parseOptionalKeyword(&word)))
    return parser.emitError(start, "expected a number, a dimension's name or an index");
  if (word == "min" || word == "max") {
    Expr other;
    if (parser.parseLParen() || parseExpr(parser, expr) || parser.parseComma() ||
        parseExpr(parser, other) || parser.parseRParen())
      return failure();
    expr = word == "min" ? min(expr, other) : max(expr, other);
  } else if (word.starts_with("d") && !word.drop_front().getAsInteger(10, number)) {
    if (number >= IndexSet::capacity)
      return parser.emitError(start, "the last index is d") << IndexSet::capacity - 1;
    expr = Expr::index(number);
  } else {
    expr = Expr::symbol(word);
  }
  return success();
}

static ParseResult parseTerm(AsmParser &parser, Expr &expr) {
  if (parseFactor(parser, expr))
    return failure();
  while (true) {
    StringRef word;
    if (failed(parser.parseOptionalStar()) &&
        failed(parser.parseOptionalKeyword(&word, {"floordiv", "mod"})))
      return success();
    Expr rhs;
    if (parseFactor(parser, rhs))
      return failure();
    if (word.empty())
      expr *= rhs;
    else
      expr = word == "mod" ? mod(expr, rhs) : floorDiv(expr, rhs);
  }
}

ParseResult parseExpr(AsmParser &parser, Expr &expr) {
  if (parseTerm(parser, expr))
    return failure();
  while (true) {
    bool subtracts = succeeded(parser.parseOptionalMinus());
    if (!subtracts && failed(parser.parseOptionalPlus()))
      return success();
    Expr rhs;
    if (parseTerm(parser, rhs))
      return failure();
    expr += subtracts ? -rhs : rhs;
  }
}

ParseResult parseExpr(AsmParser &parser, ExprAttr &attr) {
  Expr expr;
  if (parseExpr(parser, expr))
    return failure();
  attr = ExprAttr::get(parser.getContext(), expr);
  return success();
}

void printExpr(AsmPrinter &printer, Operation *, ExprAttr attr) {
  printer << attr.getValue().str();
}

ParseResult parseExprs(AsmParser &parser, Shape &exprs) {
  return parser.parseCommaSeparatedList(AsmParser::Delimiter::Square,
                                        [&] { return parseExpr(parser, exprs.emplace_back()); });
}

ParseResult parseExprs(AsmParser &parser, ExprsAttr &attr) {
  Shape exprs;
  if (parseExprs(parser, exprs))
    return failure();
  attr = ExprsAttr::get(parser.getContext(), exprs);
  return success();
}

void printExprs(AsmPrinter &printer, Operation *, ExprsAttr attr) {
  printer << toString(attr.getValues());
}

mlir::Attribute ExprAttr::parse(AsmParser &parser, mlir::Type) {
  ExprAttr attr;
  return parser.parseLess() || parseExpr(parser, attr) || parser.parseGreater() ? nullptr : attr;
}

void ExprAttr::print(AsmPrinter &printer) const { printer << '<' << getValue().str() << '>'; }

mlir::Attribute ExprsAttr::parse(AsmParser &parser, mlir::Type) {
  ExprsAttr attr;
  return parser.parseLess() || parseExprs(parser, attr) || parser.parseGreater() ? nullptr : attr;
}

void ExprsAttr::print(AsmPrinter &printer) const { printer << '<' << toString(getValues()) << '>'; }

//===------------------------------------------------------------------------------------------===//
// Types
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
// Constants
//===------------------------------------------------------------------------------------------===//

static const llvm::fltSemantics &semanticsOf(DType dtype) {
  if (isHalf(dtype))
    return dtype == DType::F16 ? llvm::APFloat::IEEEhalf() : llvm::APFloat::BFloat();
  return dtype == DType::F32 ? llvm::APFloat::IEEEsingle() : llvm::APFloat::IEEEdouble();
}

static ParseResult parseElement(AsmParser &parser, DType dtype, std::string &bytes) {
  llvm::SMLoc start = parser.getCurrentLocation();
  uint64_t bits = 0;
  if (isFloat(dtype)) {
    llvm::APFloat value(0.0);
    if (parser.parseFloat(semanticsOf(dtype), value))
      return failure();
    bool losesInfo = false;
    value.convert(semanticsOf(dtype), llvm::APFloat::rmNearestTiesToEven, &losesInfo);
    bits = value.bitcastToAPInt().getZExtValue();
  } else {
    llvm::APInt value;
    if (parser.parseInteger(value))
      return failure();
    if (value.getBitWidth() == 1) // `true` or `false`
      value = value.zext(2);
    unsigned width = dtype == DType::Bool ? 1 : 8 * sizeOf(dtype);
    if (isSignedInteger(dtype) ? !value.isSignedIntN(width)
                               : value.isNegative() || !value.isIntN(width))
      return parser.emitError(start, "the value does not fit in ") << nameOf(dtype);
    bits = value.sextOrTrunc(64).getZExtValue();
  }
  bytes.append(reinterpret_cast<const char *>(&bits), sizeOf(dtype));
  return success();
}

static void printElement(AsmPrinter &printer, DType dtype, const char *address) {
  uint64_t bits = 0;
  std::memcpy(&bits, address, sizeOf(dtype));
  if (isFloat(dtype))
    printer.printFloat(llvm::APFloat(semanticsOf(dtype), llvm::APInt(8 * sizeOf(dtype), bits)));
  else if (dtype == DType::Bool)
    printer << (bits != 0 ? "true" : "false");
  else if (isSignedInteger(dtype))
    printer << readElement<int64_t>(dtype, address);
  else
    printer << bits;
}

ParseResult ConstantOp::parse(OpAsmParser &parser, mlir::OperationState &state) {
  mlir::Type type;
  if (parseTensor(parser, type) || parser.parseEqual())
    return failure();
  std::string bytes;
  auto parseOne = [&] { return parseElement(parser, cast<TensorType>(type).getDtype(), bytes); };
  if (failed(parser.parseOptionalLSquare())) {
    if (parseOne())
      return failure();
  } else if (failed(parser.parseOptionalRSquare()) &&
             (parser.parseCommaSeparatedList(parseOne) || parser.parseRSquare())) {
    return failure();
  }
  state.addTypes(type);
  state.getOrAddProperties<Properties>().bytes = parser.getBuilder().getStringAttr(bytes);
  return success();
}

void ConstantOp::print(OpAsmPrinter &printer) {
  DType dtype = getType().getDtype();
  printer << ' ' << getType().str() << " = " << (isSplat() ? "" : "[");
  for (size_t offset = 0; offset < getBytes().size(); offset += sizeOf(dtype)) {
    printer << (offset == 0 ? "" : ", ");
    printElement(printer, dtype, getBytes().data() + offset);
  }
  printer << (isSplat() ? "" : "]");
}

static Expected<BlobRef> openBlob(TwDialect &dialect, StringRef path, int64_t offset,
                                  int64_t size) {
  llvm::SmallString<256> fullPath;
  if (llvm::sys::path::is_relative(path))
    fullPath = dialect.weightFolder;
  llvm::sys::path::append(fullPath, path);
  std::shared_ptr<MappedFile> file = dialect.weightFiles.lookup(fullPath).lock();
  if (!file)
    if (Error error = MappedFile::open(fullPath).moveInto(file))
      return error;
  dialect.weightFiles[fullPath] = file;
  return Blob::inFile(file, offset, size);
}

/// `"path" at offset`, or a string of hexadecimal digits.
static ParseResult parseBlob(AsmParser &parser, int64_t size, BlobAttr &attr) {
  llvm::SMLoc start = parser.getCurrentLocation();
  std::string text;
  if (parser.parseString(&text))
    return failure();
  BlobRef blob;
  if (succeeded(parser.parseOptionalKeyword("at"))) {
    int64_t offset = 0;
    if (parser.parseInteger(offset))
      return failure();
    auto &dialect = *parser.getContext()->getLoadedDialect<TwDialect>();
    if (Error error = openBlob(dialect, text, offset, size).moveInto(blob))
      return parser.emitError(start, takeError(std::move(error)).text);
  } else {
    auto bytes = std::make_shared<std::string>();
    if (!llvm::tryGetFromHex(text, *bytes))
      return parser.emitError(start, "expected hexadecimal digits, or a path and 'at <offset>'");
    blob = Blob::inMemory(Bytes(bytes, reinterpret_cast<const std::byte *>(bytes->data())),
                          static_cast<int64_t>(bytes->size()));
  }
  attr = BlobAttr::get(parser.getContext(), blob);
  return success();
}

static void printBlob(AsmPrinter &printer, Blob &blob) {
  if (!blob.path().empty()) {
    printer.printString(blob.path());
    printer << " at " << blob.offset();
  } else if (Expected<Bytes> bytes = blob.read()) {
    printer << '"'
            << llvm::toHex(StringRef(reinterpret_cast<const char *>(bytes->get()), blob.size()))
            << '"';
  } else {
    printer.printString(takeError(bytes.takeError()).text);
  }
}

mlir::Attribute BlobAttr::parse(AsmParser &parser, mlir::Type) {
  BlobAttr attr;
  int64_t size = 0;
  if (parser.parseLess() || parser.parseInteger(size) || parser.parseComma() ||
      parseBlob(parser, size, attr) || parser.parseGreater())
    return nullptr;
  return attr;
}

void BlobAttr::print(AsmPrinter &printer) const {
  printer << '<' << getValue()->size() << ", ";
  printBlob(printer, *getValue());
  printer << '>';
}

ParseResult WeightOp::parse(OpAsmParser &parser, mlir::OperationState &state) {
  mlir::Type type;
  if (parseTensor(parser, type) || parser.parseEqual())
    return failure();
  if (succeeded(parser.parseOptionalKeyword("elided")))
    return parser.emitError(parser.getNameLoc(), "this weight was left out of a dump; write the "
                                                 "model with tenweld compile --emit instead");
  state.addTypes(type);
  int64_t size = cast<TensorType>(type).getNumBytes().asConstant().value_or(0);
  return parseBlob(parser, size, state.getOrAddProperties<Properties>().blob);
}

void WeightOp::print(OpAsmPrinter &printer) {
  printer << ' ' << getType().str() << " = ";
  auto module = (*this)->getParentOfType<ModuleOp>();
  if (getBlob()->path().empty() && module && module->hasAttr(elidesWeights))
    printer << "elided";
  else
    printBlob(printer, *getBlob());
}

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
