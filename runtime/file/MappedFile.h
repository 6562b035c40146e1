// A large file that is used in place, although another program may write to it at any moment.

#pragma once

#include "runtime/support/OpenFile.h"

#include <atomic>

namespace tw::rt {

/// Reading its bytes never raises SIGBUS: they become zeros if the file is truncated. So what was
/// computed from them counts only if `isUnchanged` is true afterwards. Thread-safe.
class MappedFile {
public:
  /// Gives the file's bytes. A small file is read instead of mapped, and `mapped` then stays null.
  static FailureOr<Mapping> open(const char *path, std::unique_ptr<MappedFile> &mapped);

  /// Costs one system call. It may be false even though the contents are still the same.
  bool isUnchanged() const { return file->stamp().hasContentsOf(original) && !*isZeroed; }

  std::unique_ptr<OpenFile> file;
  FileStamp original;
  /// Set by the handler of SIGBUS.
  std::shared_ptr<const std::atomic<bool>> isZeroed;
};

} // namespace tw::rt
