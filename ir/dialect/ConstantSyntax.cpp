// The text of `tw.constant` and `tw.weight`: elements, and where a weight's bytes lie.

#include "ir/dialect/Context.h"
#include "ir/dialect/Syntax.h"
#include "ir/support/InputFile.h"
#include "ir/support/Try.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Path.h"

using mlir::failure;
using mlir::success;

namespace tw {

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
  std::shared_ptr<InputFile> file = dialect.weightFiles.lookup(fullPath).lock();
  if (!file)
    file = TW_TRY(InputFile::peek(fullPath));
  dialect.weightFiles[fullPath] = file;
  return file->blobAt(offset, size);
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

} // namespace tw
