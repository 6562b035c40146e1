#include "runtime/Mapping.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>
#include <system_error>

namespace tw::rt {

std::string lastSystemError() { return std::generic_category().message(errno); }

static Mapping adopt(void *pages, size_t size) {
  auto unmap = [size](std::byte *start) { ::munmap(start, size); };
  return {std::shared_ptr<std::byte>(static_cast<std::byte *>(pages), unmap), size};
}

Failure Mapping::ofFile(const char *path, Mapping &mapping) {
  auto refuse = [&](const std::string &reason) {
    return fail(TW_ERROR_SYSTEM, "cannot read {}: {}", path, reason);
  };
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  int descriptor = ::open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0)
    return refuse(lastSystemError());
  auto close = [](const int *open) { ::close(*open); };
  std::unique_ptr<const int, decltype(close)> closer(&descriptor);

  struct stat status{};
  if (::fstat(descriptor, &status) != 0)
    return refuse(lastSystemError());
  if (!S_ISREG(status.st_mode))
    return refuse(S_ISDIR(status.st_mode) ? "it is a folder" : "it is not a regular file");
  mapping = {};
  if (status.st_size == 0)
    return nullptr;
  void *pages = ::mmap(nullptr, status.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (pages == MAP_FAILED)
    return refuse(lastSystemError());
  mapping = adopt(pages, status.st_size);
  return nullptr;
}

Failure Mapping::copyOf(std::span<const std::byte> bytes, Mapping &mapping) {
  mapping = {};
  if (bytes.empty())
    return nullptr;
  void *pages =
      ::mmap(nullptr, bytes.size(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED)
    return fail(TW_ERROR_SYSTEM, "out of memory: could not allocate {} bytes", bytes.size());
  std::memcpy(pages, bytes.data(), bytes.size());
  mapping = adopt(pages, bytes.size());
  return nullptr;
}

Mapping Mapping::borrow(std::span<const std::byte> bytes) {
  // A GPU tells weights apart by their owners, so even these have one.
  return {{bytes.data(), [](const std::byte *) {}}, bytes.size()};
}

} // namespace tw::rt
