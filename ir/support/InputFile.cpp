#include "ir/support/InputFile.h"

#include "ir/support/CancellationPoint.h"
#include "ir/support/Error.h"
#include "ir/support/ParallelWork.h"
#include "ir/support/Try.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/SmallString.h"
#include "llvm/Support/Errno.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MathExtras.h"
#include "llvm/Support/Process.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <mutex>

namespace tw {
namespace {

/// A call can be cancelled between two reads, and this much takes a few milliseconds.
constexpr int64_t bytesPerRead = int64_t{16} << 20;

llvm::Error cannotRead(llvm::StringRef path, llvm::StringRef reason) {
  return makeError(ErrorKind::System, "cannot read {}: {}", path, reason);
}

std::array<int64_t, 7> versionOf(const struct stat &status) {
  return {static_cast<int64_t>(status.st_dev),
          static_cast<int64_t>(status.st_ino),
          status.st_size,
          status.st_mtim.tv_sec,
          status.st_mtim.tv_nsec,
          status.st_ctim.tv_sec,
          status.st_ctim.tv_nsec};
}

uint64_t pageSize() { return llvm::sys::Process::getPageSizeEstimate(); }

} // namespace

llvm::Expected<std::shared_ptr<InputFile>> InputFile::open(llvm::StringRef path) {
  return openAndRead(path, INT64_MAX);
}

llvm::Expected<std::shared_ptr<InputFile>> InputFile::peek(llvm::StringRef path) {
  // Less than a page is never given back, so blobs may overlap in such a file.
  return openAndRead(path, static_cast<int64_t>(pageSize()) - 1);
}

llvm::Expected<std::shared_ptr<InputFile>> InputFile::openAndRead(llvm::StringRef path,
                                                                  int64_t mostBytes) {
  auto file = std::make_shared<InputFile>();
  file->name = path.str();
  struct stat status{};
  if (::stat(file->name.c_str(), &status) != 0)
    return cannotRead(path, llvm::sys::StrError());
  if (!S_ISREG(status.st_mode))
    return cannotRead(path,
                      S_ISDIR(status.st_mode) ? "it is a folder" : "it is not a regular file");
  llvm::SmallString<256> absolute(path);
  file->absolutePath = llvm::sys::fs::make_absolute(absolute) ? path : absolute.str();
  file->fileSize = status.st_size;
  file->version = versionOf(status);

  int64_t size = std::min(file->fileSize, mostBytes);
  if (size > 0) {
    void *start = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED)
      return cannotRead(path, llvm::sys::StrError());
    ::madvise(start, size, MADV_HUGEPAGE);
    file->pages.reset(static_cast<char *>(start), [size](char *all) { ::munmap(all, size); });
    file->pagesSize = size;
  }
  // Most of the time goes into the system's clearing of new pages, which each core can do.
  std::mutex mutex;
  llvm::Error failure = llvm::Error::success();
  forEachInParallel(
      std::max<int64_t>(llvm::divideCeilSigned(size, bytesPerRead), 1), [&](size_t piece) {
        int64_t offset = static_cast<int64_t>(piece) * bytesPerRead;
        llvm::Error error =
            file->read(offset, std::min(size - offset, bytesPerRead), file->pages.get() + offset);
        std::scoped_lock lock(mutex);
        if (failure)
          llvm::consumeError(std::move(error));
        else
          failure = std::move(error);
      });
  if (failure)
    return failure;
  return file;
}

llvm::Error InputFile::read(int64_t offset, int64_t size, void *to) const {
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  int descriptor = ::open(absolutePath.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0)
    return cannotRead(name, llvm::sys::StrError());
  llvm::scope_exit closer([&] { ::close(descriptor); });

  int64_t done = 0;
  for (ssize_t count = 1; done < size && count > 0; done += count) {
    TW_TRY(checkNotCancelled());
    count = llvm::sys::RetryAfterSignal(-1, ::pread, descriptor, static_cast<char *>(to) + done,
                                        std::min(size - done, bytesPerRead), offset + done);
    if (count < 0)
      return cannotRead(name, llvm::sys::StrError());
  }
  struct stat status{};
  if (::fstat(descriptor, &status) != 0)
    return cannotRead(name, llvm::sys::StrError());
  if (done < size || versionOf(status) != version)
    return cannotRead(name, "it changed while it was being read; try again");
  return llvm::Error::success();
}

llvm::Expected<std::shared_ptr<Blob>> InputFile::blobAt(int64_t offset, int64_t size) {
  if (offset < 0 || size < 0 || offset > fileSize || size > fileSize - offset)
    return makeError(ErrorKind::Model, "{} has {} bytes, too few for {} bytes at offset {}", path(),
                     fileSize, size, offset);
  std::shared_ptr<Blob> blob;
  if (offset + size > std::ssize(contents())) {
    blob = Blob::deferred([self = shared_from_this(), offset,
                           size](std::byte *to) { return self->read(offset, size, to); },
                          size);
  } else {
    // A weight's pages go back to the system once it is packed, so that it is not held twice. They
    // stay while the file lives, since its owner may still look at `contents`.
    auto release = [all = pages, file = weak_from_this(), offset, size](const std::byte *) {
      uint64_t start = llvm::alignTo(offset, pageSize());
      uint64_t end = llvm::alignDown(offset + size, pageSize());
      if (start < end && file.expired())
        ::madvise(all.get() + start, end - start, MADV_DONTNEED);
    };
    blob =
        Blob::inMemory(Bytes(reinterpret_cast<std::byte *>(pages.get()) + offset, release), size);
    // A smaller weight is copied, so that it does not keep the rest of the file in memory.
    constexpr int64_t worthKeeping = int64_t{128} << 10;
    if (size >= worthKeeping)
      blob->markAsPrivate();
  }
  blob->setOrigin(path(), offset);
  return blob;
}

} // namespace tw
