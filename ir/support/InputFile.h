// A file that the compiler reads. It is never mapped, because another program may overwrite or
// truncate a mapped file at any moment.

#pragma once

#include "ir/support/Blob.h"

#include <array>

namespace tw {

/// A read fails unless the file is still the one that was opened, so all bytes come from one
/// version of it. No descriptor is kept, since a model may have a file for each weight.
class InputFile : public std::enable_shared_from_this<InputFile> {
public:
  /// Reads the whole file.
  static llvm::Expected<std::shared_ptr<InputFile>> open(llvm::StringRef path);
  /// Reads only the first page, which is enough to tell the file's format.
  static llvm::Expected<std::shared_ptr<InputFile>> peek(llvm::StringRef path);

  const std::string &path() const { return absolutePath; }
  /// The bytes that `open` or `peek` read.
  llvm::StringRef contents() const { return {pages.get(), pagesSize}; }

  /// A weight in the file. If `contents` holds it, the blob takes over that memory, so no other
  /// blob may overlap it. Otherwise it is read when it is first needed.
  llvm::Expected<std::shared_ptr<Blob>> blobAt(int64_t offset, int64_t size);

private:
  /// The device, the inode, the size, and the times of the last write and of the last change.
  using Version = std::array<int64_t, 7>;

  static llvm::Expected<std::shared_ptr<InputFile>> openAndRead(llvm::StringRef path,
                                                                int64_t mostBytes);
  llvm::Error read(int64_t offset, int64_t size, void *to) const;

  /// The first is as the user wrote it, for messages.
  std::string name, absolutePath;
  int64_t fileSize = 0;
  Version version{};
  std::shared_ptr<char> pages;
  size_t pagesSize = 0;
};

} // namespace tw
