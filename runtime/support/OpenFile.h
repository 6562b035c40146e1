// A regular file that is open for reading.

#pragma once

#include "runtime/support/Mapping.h"

#include <chrono>

namespace tw::rt {

/// What the system records about a file, and updates when the file is written to.
struct FileStamp {
  bool operator==(const FileStamp &) const = default;

  /// Whether the file surely has the contents that it had at `earlier`. A writer can set the time
  /// of the last write back, but not that of the last change. Deleting the file, or renaming
  /// another over it, counts as a change and yet leaves the contents alone.
  bool hasContentsOf(const FileStamp &earlier) const {
    return size == earlier.size && written == earlier.written &&
           (changed == earlier.changed || isDeleted);
  }

  /// -1 if the system cannot tell.
  int64_t size = -1;
  std::chrono::nanoseconds written{}, changed{};
  bool isDeleted = false;
};

class OpenFile {
public:
  static FailureOr<std::unique_ptr<OpenFile>> open(const char *path);

  OpenFile(const char *path, int descriptor) : path(path), descriptor(descriptor) {}
  OpenFile(const OpenFile &) = delete;
  OpenFile &operator=(const OpenFile &) = delete;
  ~OpenFile();

  FileStamp stamp() const;
  /// Reads the whole file into new pages. If the file is written to meanwhile, this fails, and
  /// `copy` holds whatever was read.
  Failure read(Mapping &copy) const;
  /// The error "cannot read PATH: `reason`".
  Failure refuse(std::string_view reason) const;

  const std::string path;
  const int descriptor;
};

} // namespace tw::rt
