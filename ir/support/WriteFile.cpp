// LLVM's TempFile would install signal handlers, which a library must not.

#include "ir/support/WriteFile.h"

#include "ir/support/Error.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/SmallString.h"
#include "llvm/Support/Errno.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

#include <fcntl.h>
#include <unistd.h>

#include <list>
#include <random>

namespace tw {

using llvm::ArrayRef;
using llvm::Error;
using llvm::StringRef;

namespace {

namespace fs = llvm::sys::fs;

// These functions return false on failure, and leave the cause in `errno`.

bool writeParts(int descriptor, ArrayRef<StringRef> parts) {
  for (StringRef part : parts) {
    while (!part.empty()) {
      ssize_t count =
          llvm::sys::RetryAfterSignal(-1, ::write, descriptor, part.data(), part.size());
      if (count < 0)
        return false;
      part = part.drop_front(count);
    }
  }
  return true;
}

std::error_code writeInPlace(StringRef path, ArrayRef<StringRef> parts) {
  int descriptor = ::open(path.str().c_str(), O_WRONLY | O_CLOEXEC);
  if (descriptor < 0)
    return llvm::errnoAsErrorCode();
  llvm::scope_exit closer([&] { ::close(descriptor); });
  return writeParts(descriptor, parts) ? std::error_code() : llvm::errnoAsErrorCode();
}

/// A new file that is to take a path's place. Where the system allows it, the file has no name
/// until it is whole, so a process that is killed leaves nothing behind.
class Draft {
public:
  Draft(StringRef given, Access access) : access(access) {
    // A symbolic link stays, and its target is replaced.
    if (fs::real_path(given, target))
      target = given;
    StringRef parent = llvm::sys::path::parent_path(target);
    folder = parent.empty() ? "." : parent;
    path = fmt::format("{}/.tenweld-{:08x}", folder, std::random_device()());
  }
  Draft(const Draft &) = delete;
  Draft &operator=(const Draft &) = delete;
  ~Draft() {
    if (descriptor >= 0)
      ::close(descriptor);
    if (hasName)
      ::unlink(path.c_str());
  }

  bool write(ArrayRef<StringRef> parts, Durability durability) {
    if (!open())
      return false;
    if (llvm::ErrorOr<fs::perms> permissions = fs::getPermissions(target);
        permissions && access == Access::Usual)
      std::ignore = fs::setPermissions(descriptor, *permissions); // Not every disk has them.
    return writeParts(descriptor, parts) &&
           (durability == Durability::Process || ::fsync(descriptor) == 0);
  }

  bool replace() {
    if (!hasName)
      hasName = ::linkat(AT_FDCWD, fmt::format("{}/{}", descriptors, descriptor).c_str(), AT_FDCWD,
                         path.c_str(), AT_SYMLINK_FOLLOW) == 0;
    // A network's file system may report a failed write only on closing.
    if (!hasName || ::close(std::exchange(descriptor, -1)) != 0 ||
        ::rename(path.c_str(), target.c_str()) != 0)
      return false;
    hasName = false;
    return true;
  }

private:
  bool open() {
    // The umask takes more away.
    mode_t mode = access == Access::OwnerOnly ? 0600 : 0666;
    if (fs::exists(descriptors))
      descriptor = ::open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);
    if (descriptor < 0) {
      descriptor = ::open(path.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, mode);
      hasName = descriptor >= 0;
    }
    return descriptor >= 0;
  }

  static constexpr const char *descriptors = "/proc/self/fd";

  Access access;
  llvm::SmallString<256> target;
  std::string folder, path;
  int descriptor = -1;
  bool hasName = false;
};

Error cannotWrite(StringRef path, std::error_code code) {
  return makeError(ErrorKind::System, "cannot write {}: {}", path, code.message());
}

} // namespace

Error writeFiles(ArrayRef<FileToWrite> files, Durability durability, Access access) {
  std::list<std::pair<StringRef, Draft>> drafts;
  for (auto [path, parts] : files) {
    // A pipe or a device must not be renamed over.
    if (fs::exists(path) && !fs::is_regular_file(path)) {
      if (std::error_code code = writeInPlace(path, parts))
        return cannotWrite(path, code);
    } else if (!drafts
                    .emplace_back(std::piecewise_construct, std::tuple(path),
                                  std::tuple(path, access))
                    .second.write(parts, durability)) {
      return cannotWrite(path, llvm::errnoAsErrorCode());
    }
  }
  for (auto &[path, draft] : drafts)
    if (!draft.replace())
      return cannotWrite(path, llvm::errnoAsErrorCode());
  return Error::success();
}

Error writeFile(StringRef path, ArrayRef<StringRef> parts, Durability durability, Access access) {
  return writeFiles(FileToWrite{path, parts}, durability, access);
}

} // namespace tw
