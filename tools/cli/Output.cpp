#include "tools/cli/Output.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"

namespace tw::cli {
namespace {

/// File systems allow 255 bytes, and a number and an extension may follow.
constexpr size_t longestName = 200;

bool isOutputReserved = false;

/// A stream that is destroyed with its error still set ends the process.
std::error_code flush(llvm::raw_fd_ostream &stream) {
  stream.flush();
  std::error_code code = stream.error();
  stream.clear_error();
  return code;
}

std::string portableName(StringRef name) {
  std::string result = name.take_front(longestName).str();
  for (char &character : result)
    if (!llvm::isAlnum(character) && character != '.' && character != '-')
      character = '_';
  // Such a file would be hidden, or taken for an option.
  if (result.empty() || result.front() == '.' || result.front() == '-')
    result.replace(0, 1, "_");
  return result;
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

SmallVector<std::string> fileNamesFor(ArrayRef<std::string> names) {
  SmallVector<std::string> files(names.size());
  llvm::StringSet<> taken;
  auto claim = [&](StringRef file) { return taken.insert(file.lower()).second; };
  for (auto [name, file] : llvm::zip(names, files))
    if (portableName(name) == name && claim(name))
      file = name;
  for (auto [name, file] : llvm::zip(names, files)) {
    if (!file.empty())
      continue;
    file = portableName(name);
    for (int number = 2; !claim(file); ++number)
      file = fmt::format("{}-{}", portableName(name), number);
  }
  return files;
}

} // namespace tw::cli
