// Standard output, and the files that the commands write.

#pragma once

#include "ir/support/Error.h"
#include "ir/support/WriteFile.h"

#include "llvm/Support/raw_ostream.h"

namespace tw::cli {

/// `text` with the control characters, on which a terminal would act, escaped.
std::string printable(StringRef text);

/// Where text for people goes: standard output, until that is reserved for JSON.
llvm::raw_ostream &textStream();
void reserveStandardOutput();
bool isStandardOutputReserved();

template <typename... Args>
void printLine(fmt::format_string<Args...> format, Args &&...args) {
  textStream() << printable(fmt::format(format, std::forward<Args>(args)...)) << '\n';
}

/// The first few of a model's names in quotes, with what a terminal would act on escaped.
std::string listNames(ArrayRef<std::string> names);

/// Fails if anything that was printed could not be written.
Error flushStandardOutput();

} // namespace tw::cli
