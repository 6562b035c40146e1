#include "tools/cli/Output.h"

#include "llvm/ADT/StringExtras.h"

namespace tw::cli {
namespace {

bool isOutputReserved = false;

/// A stream that is destroyed with its error still set ends the process.
std::error_code flush(llvm::raw_fd_ostream &stream) {
  stream.flush();
  std::error_code code = stream.error();
  stream.clear_error();
  return code;
}

} // namespace

std::string printable(StringRef text) {
  std::string result;
  for (char character : text) {
    if (llvm::isPrint(character) || !llvm::isASCII(character) || character == '\n')
      result += character;
    else
      result += fmt::format("\\x{:02x}", static_cast<unsigned char>(character));
  }
  return result;
}

llvm::raw_ostream &textStream() { return isOutputReserved ? llvm::errs() : llvm::outs(); }

void reserveStandardOutput() { isOutputReserved = true; }

std::string listNames(ArrayRef<std::string> names) {
  constexpr size_t mostNames = 4;
  std::string text = fmt::format("{:?}", fmt::join(names.take_front(mostNames), ", "));
  return names.size() <= mostNames ? text
                                   : fmt::format("{} and {} more", text, names.size() - mostNames);
}

std::string textOf(mlir::Attribute attribute) {
  std::string text;
  llvm::raw_string_ostream(text) << attribute;
  return text;
}

Error flushStandardOutput() {
  if (std::error_code code = flush(llvm::outs()))
    return makeError(ErrorKind::System, "cannot write to standard output: {}", code.message());
  return Error::success();
}

} // namespace tw::cli
