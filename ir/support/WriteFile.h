// Writing a file so that a failure, or the end of the process, destroys nothing.

#pragma once

#include "ir/support/Error.h"

namespace tw {

enum class Durability : uint8_t {
  /// The file is whole even if this process is killed.
  Process,
  /// It is whole even if the machine loses power, at the price of waiting for the disk.
  Machine,
};

enum class Access : uint8_t {
  /// That of the file which is replaced, or else what the umask allows.
  Usual,
  OwnerOnly,
};

/// Writes `parts` one after the other. A regular file is replaced whole or left as it was, and
/// whoever has the old one mapped keeps its contents.
llvm::Error writeFile(llvm::StringRef path, llvm::ArrayRef<llvm::StringRef> parts,
                      Durability durability = Durability::Process, Access access = Access::Usual);

struct FileToWrite {
  llvm::StringRef path;
  llvm::ArrayRef<llvm::StringRef> parts;
};

/// For files that belong together: none is replaced until all are written.
llvm::Error writeFiles(llvm::ArrayRef<FileToWrite> files, Durability durability,
                       Access access = Access::Usual);

} // namespace tw
