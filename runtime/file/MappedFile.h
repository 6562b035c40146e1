// A large file that is used in place, although another program may write to it at any moment.

#pragma once

#include "runtime/support/OpenFile.h"

#include <atomic>

namespace tw::rt {

/// Reading its bytes never raises SIGBUS: they become zeros if the file is truncated. So what was
/// computed from them counts only if `isUnchanged` is true afterwards. Thread-safe.
class MappedFile {
public:
  /// Sets `bytes` to the file's. A small file is read instead, and `mapped` stays null.
  static Failure open(const char *path, Mapping &bytes, std::unique_ptr<MappedFile> &mapped);

  /// One system call. It may be false of a file whose contents are still the same.
  bool isUnchanged() const { return file->stamp().hasContentsOf(original) && !*isZeroed; }

  std::unique_ptr<OpenFile> file;
  FileStamp original;
  /// Set by the handler of SIGBUS.
  std::shared_ptr<const std::atomic<bool>> isZeroed;
};

} // namespace tw::rt
