#include "runtime/support/Mapping.h"

#include "runtime/support/OpenFile.h"

#include <sys/mman.h>

#include <algorithm>
#include <system_error>

namespace tw::rt {

std::string lastSystemError() { return std::generic_category().message(errno); }

Failure Mapping::ofFile(const char *path, Mapping &mapping) {
  std::unique_ptr<OpenFile> file;
  if (Failure failure = OpenFile::open(path, file))
    return failure;
  return file->read(mapping);
}

Failure Mapping::allocate(size_t size, Mapping &mapping) {
  mapping = {};
  if (size == 0)
    return nullptr;
  void *pages = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED)
    return fail(TW_ERROR_SYSTEM, "out of memory: could not allocate {} bytes", size);
  // Huge pages take fewer faults to fill.
  ::madvise(pages, size, MADV_HUGEPAGE);
  auto unmap = [size](std::byte *start) { ::munmap(start, size); };
  mapping = {std::shared_ptr<std::byte>(static_cast<std::byte *>(pages), unmap), size};
  return nullptr;
}

Failure Mapping::copyOf(std::span<const std::byte> bytes, Mapping &mapping) {
  if (Failure failure = allocate(bytes.size(), mapping))
    return failure;
  std::ranges::copy(bytes, const_cast<std::byte *>(mapping.start.get()));
  return nullptr;
}

Mapping Mapping::borrow(std::span<const std::byte> bytes) {
  // A GPU tells weights apart by their owners, so even these have one.
  return {{bytes.data(), [](const std::byte *) {}}, bytes.size()};
}

} // namespace tw::rt
