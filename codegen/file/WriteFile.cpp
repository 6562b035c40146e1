// LLVM's TempFile would install signal handlers, which a library must not.

#include "codegen/file/WriteFile.h"

#include "ir/Error.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/SmallString.h"
#include "llvm/Support/Errno.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

#include <fcntl.h>
#include <unistd.h>

#include <random>

namespace tw {
namespace {

namespace fs = llvm::sys::fs;

/// Before the umask.
constexpr mode_t readableAndWritable = 0666;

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

/// A new file in a folder. Where the system allows it, the file has no name until it is whole, so a
/// process that is killed leaves nothing behind.
class Draft {
public:
  explicit Draft(StringRef folder)
      : folder(folder), path(fmt::format("{}/.tenweld-{:08x}", folder, std::random_device()())) {}
  Draft(const Draft &) = delete;
  Draft &operator=(const Draft &) = delete;
  ~Draft() {
    if (descriptor >= 0)
      ::close(descriptor);
    if (hasName)
      ::unlink(path.c_str());
  }

  bool open() {
    if (fs::exists(descriptors))
      descriptor = ::open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, readableAndWritable);
    if (descriptor < 0) {
      descriptor =
          ::open(path.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, readableAndWritable);
      hasName = descriptor >= 0;
    }
    return descriptor >= 0;
  }

  bool replace(const std::string &target) {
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

  int descriptor = -1;

private:
  static constexpr const char *descriptors = "/proc/self/fd";

  std::string folder, path;
  bool hasName = false;
};

std::error_code replaceFile(StringRef path, ArrayRef<StringRef> parts, Durability durability) {
  // A symbolic link stays, and its target is replaced.
  llvm::SmallString<256> target;
  if (fs::real_path(path, target))
    target = path;
  StringRef folder = llvm::sys::path::parent_path(target);
  Draft draft(folder.empty() ? "." : folder);
  if (!draft.open())
    return llvm::errnoAsErrorCode();
  if (llvm::ErrorOr<fs::perms> permissions = fs::getPermissions(target))
    std::ignore = fs::setPermissions(draft.descriptor, *permissions); // Not every disk has them.
  bool isDone = writeParts(draft.descriptor, parts) &&
                (durability == Durability::Process || ::fsync(draft.descriptor) == 0) &&
                draft.replace(target.str().str());
  return isDone ? std::error_code() : llvm::errnoAsErrorCode();
}

} // namespace

Error writeFile(StringRef path, ArrayRef<StringRef> parts, Durability durability) {
  // A pipe or a device must not be renamed over.
  bool isSpecial = fs::exists(path) && !fs::is_regular_file(path);
  if (std::error_code code =
          isSpecial ? writeInPlace(path, parts) : replaceFile(path, parts, durability))
    return makeError(ErrorKind::System, "cannot write {}: {}", path, code.message());
  return Error::success();
}

} // namespace tw
