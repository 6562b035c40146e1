#include "runtime/support/OpenFile.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

namespace tw::rt {

FailureOr<std::unique_ptr<OpenFile>> OpenFile::open(const char *path) {
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  int descriptor = ::open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0)
    return fail(TW_ERROR_SYSTEM, "cannot read {}: {}", path, lastSystemError());
  auto file = std::make_unique<OpenFile>(path, descriptor);
  struct stat status{};
  if (::fstat(descriptor, &status) != 0)
    return file->refuse(lastSystemError());
  if (!S_ISREG(status.st_mode))
    return file->refuse(S_ISDIR(status.st_mode) ? "it is a folder" : "it is not a regular file");
  return file;
}

OpenFile::~OpenFile() { ::close(descriptor); }

Failure OpenFile::refuse(std::string_view reason) const {
  return fail(TW_ERROR_SYSTEM, "cannot read {}: {}", path, reason);
}

FileStamp OpenFile::stamp() const {
  struct stat status;
  if (::fstat(descriptor, &status) != 0)
    return {};
  auto toTime = [](timespec time) {
    // Unsigned arithmetic wraps for a date that is centuries away.
    return std::chrono::nanoseconds(static_cast<uint64_t>(time.tv_sec) * std::nano::den +
                                    time.tv_nsec);
  };
  return {status.st_size, toTime(status.st_mtim), toTime(status.st_ctim), status.st_nlink == 0};
}

Failure OpenFile::read(Mapping &copy) const {
  FileStamp before = stamp();
  if (before.size < 0)
    return refuse(lastSystemError());
  copy = TW_RT_TRY(Mapping::allocate(before.size));
  int64_t done = 0;
  while (done < before.size) {
    ssize_t count = ::pread(descriptor, const_cast<std::byte *>(copy.start.get()) + done,
                            before.size - done, done);
    if (count < 0 && errno != EINTR)
      return refuse(lastSystemError());
    if (count == 0)
      break;
    done += std::max<ssize_t>(count, 0);
  }
  FileStamp after = stamp();
  if (done < before.size || after.size != before.size || after.written != before.written)
    return refuse("it changed while it was being read; try again");
  return nullptr;
}

} // namespace tw::rt
