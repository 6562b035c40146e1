#include "ir/Blob.h"

#include "ir/Error.h"
#include "ir/Tensor.h"
#include "ir/WeightMemory.h"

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

namespace tw {

llvm::Expected<std::shared_ptr<MappedFile>> MappedFile::open(llvm::StringRef path) {
  auto failure = [&](const std::string &reason) {
    return makeError(ErrorKind::System, "cannot read {}: {}", path, reason);
  };
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  int descriptor = ::open(path.str().c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0)
    return failure(llvm::sys::StrError());
  llvm::scope_exit closer([&] { ::close(descriptor); });

  struct stat status{};
  if (::fstat(descriptor, &status) != 0)
    return failure(llvm::sys::StrError());
  if (!S_ISREG(status.st_mode))
    return failure(S_ISDIR(status.st_mode) ? "it is a folder" : "it is not a regular file");
  void *start = nullptr;
  if (status.st_size > 0)
    start = ::mmap(nullptr, status.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (start == MAP_FAILED)
    return failure(llvm::sys::StrError());

  llvm::SmallString<256> absolute(path);
  if (llvm::sys::fs::make_absolute(absolute))
    absolute = path;
  return std::make_shared<MappedFile>(absolute.str().str(), static_cast<const char *>(start),
                                      status.st_size);
}

MappedFile::~MappedFile() {
  if (!bytes.empty())
    ::munmap(const_cast<char *>(bytes.data()), bytes.size());
}

void MappedFile::evict(int64_t offset, int64_t size) const {
  uint64_t start = llvm::alignDown(offset, llvm::sys::Process::getPageSizeEstimate());
  if (size > 0)
    ::madvise(const_cast<char *>(bytes.data()) + start, offset + size - start, MADV_DONTNEED);
}

llvm::Expected<std::shared_ptr<Blob>> Blob::inFile(std::shared_ptr<MappedFile> file, int64_t offset,
                                                   int64_t size) {
  auto fileSize = static_cast<int64_t>(file->contents().size());
  if (offset < 0 || size < 0 || offset > fileSize || size > fileSize - offset)
    return makeError(ErrorKind::Model, "{} has {} bytes, too few for {} bytes at offset {}",
                     file->path(), fileSize, size, offset);
  const auto *start = reinterpret_cast<const std::byte *>(file->contents().data()) + offset;
  std::shared_ptr<Blob> blob = inMemory(Bytes(file, start), size);
  blob->filePath = file->path();
  blob->fileOffset = offset;
  blob->file = std::move(file);
  return blob;
}

std::shared_ptr<Blob> Blob::inMemory(Bytes bytes, int64_t size) {
  auto blob = std::make_shared<Blob>();
  blob->plain = std::move(bytes);
  blob->numBytes = size;
  return blob;
}

llvm::Expected<Bytes> Blob::read() {
  if (lossless)
    return own();
  return plain;
}

llvm::Expected<Bytes> Blob::own() {
  if (Bytes existing = owned.lock())
    return existing;
  llvm::Expected<std::shared_ptr<std::byte>> copy = allocateWeight(numBytes);
  if (!copy)
    return copy.takeError();
  if (lossless) {
    restore(lossless.get(), copy->get());
  } else {
    std::copy_n(plain.get(), numBytes, copy->get());
    releaseSource();
    plain = *copy;
  }
  owned = *copy;
  return std::move(*copy);
}

llvm::Expected<Bytes> Blob::packed(llvm::StringRef key, int64_t size, const Convert &pack,
                                   Convert unpack) {
  if (Bytes existing = forms.lookup(key).lock())
    return existing;
  llvm::Expected<Bytes> source = read();
  if (!source)
    return source.takeError();
  llvm::Expected<std::shared_ptr<std::byte>> form = allocateWeight(size);
  if (!form)
    return form.takeError();
  pack(source->get(), form->get());
  forms[key] = *form;
  if (unpack && !lossless) {
    lossless = *form;
    restore = std::move(unpack);
    releaseSource();
  }
  return std::move(*form);
}

llvm::Expected<std::shared_ptr<Blob>> Blob::derived(llvm::StringRef key, Derive make) {
  if (auto existing = derivatives.find(key); existing != derivatives.end())
    return existing->second;
  llvm::Expected<Bytes> source = read();
  if (!source)
    return source.takeError();
  llvm::Expected<std::shared_ptr<Blob>> made = make(source->get());
  if (made)
    derivatives[key] = *made;
  return made;
}

llvm::Error Blob::detach() { return lossless ? llvm::Error::success() : own().takeError(); }

void Blob::releaseSource() {
  if (file)
    file->evict(fileOffset, numBytes);
  file.reset();
  plain.reset();
}

} // namespace tw
