// A .twm file as part of a program: an object file that holds its bytes, and a C header.

#pragma once

#include "ir/dialect/Dialect.h"
#include "runtime/file/Format.h"

namespace tw {

struct Embedding {
  /// A prefix that suggests itself for the object file at `path`: "my_model" for "out/my-model.o".
  static std::string prefixFor(StringRef path);
  /// Fails unless the symbols that start with `prefix` are free for a program's use.
  static Error checkPrefix(StringRef prefix);

  Error write(const rt::Package &package) const;

  std::string prefix, objectPath, headerPath;
};

} // namespace tw
