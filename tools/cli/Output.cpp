// Writes files so that a failure is reported and destroys nothing.

#include "tools/cli/Output.h"

#include "llvm/ADT/SmallString.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

namespace tw::cli {
namespace {

namespace fs = llvm::sys::fs;

/// File systems allow 255 bytes, and a number and an extension may follow.
constexpr size_t longestName = 200;

/// A stream that is destroyed with its error still set ends the process.
std::error_code flush(llvm::raw_fd_ostream &stream) {
  stream.flush();
  std::error_code code = stream.error();
  stream.clear_error();
  return code;
}

std::error_code writeParts(llvm::raw_fd_ostream &stream, ArrayRef<StringRef> parts) {
  for (StringRef part : parts)
    stream << part;
  return flush(stream);
}

std::error_code writeInPlace(StringRef path, ArrayRef<StringRef> parts) {
  std::error_code code;
  llvm::raw_fd_ostream stream(path, code);
  return code ? code : writeParts(stream, parts);
}

std::error_code replaceFile(StringRef path, ArrayRef<StringRef> parts) {
  // A symbolic link stays, and its target is replaced.
  llvm::SmallString<256> target;
  if (fs::real_path(path, target))
    target = path;
  llvm::SmallString<256> pattern = llvm::sys::path::parent_path(target);
  llvm::sys::path::append(pattern, ".tenweld-%%%%%%%%");
  Expected<fs::TempFile> temporary = fs::TempFile::create(pattern);
  if (!temporary)
    return llvm::errorToErrorCode(temporary.takeError());

  llvm::raw_fd_ostream stream(temporary->FD, /*shouldClose=*/false);
  if (std::error_code code = writeParts(stream, parts)) {
    llvm::consumeError(temporary->discard());
    return code;
  }
  return llvm::errorToErrorCode(temporary->keep(target));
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

Error flushStandardOutput() {
  if (std::error_code code = flush(llvm::outs()))
    return makeError(ErrorKind::System, "cannot write to standard output: {}", code.message());
  return Error::success();
}

Error writeFile(StringRef path, ArrayRef<StringRef> parts) {
  // A pipe or a device must not be renamed over.
  bool isSpecial = fs::exists(path) && !fs::is_regular_file(path);
  if (std::error_code code = isSpecial ? writeInPlace(path, parts) : replaceFile(path, parts))
    return makeError(ErrorKind::System, "cannot write {}: {}", path, code.message());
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
