#include "tools/cli/Output.h"

#include "llvm/Support/ConvertUTF.h"
#include "llvm/Support/Unicode.h"

namespace tw::cli {

static bool isOutputReserved = false;

std::string printable(StringRef text) {
  namespace unicode = llvm::sys::unicode;
  std::string result;
  while (!text.empty()) {
    llvm::UTF32 code = 0;
    const llvm::UTF8 *next = text.bytes_begin();
    bool isValid = llvm::convertUTF8Sequence(&next, text.bytes_end(), &code,
                                             llvm::strictConversion) == llvm::conversionOK;
    if (isValid && unicode::isPrintable(static_cast<int>(code))) {
      size_t length = next - text.bytes_begin();
      result += text.take_front(length);
      text = text.drop_front(length);
    } else {
      result += fmt::format("\\x{:02x}", *text.bytes_begin());
      text = text.drop_front();
    }
  }
  return result;
}

llvm::raw_ostream &textStream() { return isOutputReserved ? llvm::errs() : llvm::outs(); }

void reserveStandardOutput() { isOutputReserved = true; }

bool isStandardOutputReserved() { return isOutputReserved; }

std::string listNames(ArrayRef<std::string> names) {
  constexpr size_t mostNames = 4;
  std::string text = fmt::format("{:?}", fmt::join(names.take_front(mostNames), ", "));
  return names.size() <= mostNames ? text
                                   : fmt::format("{} and {} more", text, names.size() - mostNames);
}

Error flushStandardOutput() {
  llvm::outs().flush();
  std::error_code code = llvm::outs().error();
  // A stream that is destroyed with its error still set ends the process.
  llvm::outs().clear_error();
  if (code)
    return makeError(ErrorKind::System, "cannot write to standard output: {}", code.message());
  return Error::success();
}

} // namespace tw::cli
