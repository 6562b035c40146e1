#include "runtime/support/Mapping.h"

#include "runtime/support/OpenFile.h"

#include <sys/mman.h>

#include <algorithm>
#include <system_error>

namespace tw::rt {

std::string lastSystemError() { return std::generic_category().message(errno); }

FailureOr<Mapping> Mapping::ofFile(const char *path) {
  std::unique_ptr<OpenFile> file = TW_RT_TRY(OpenFile::open(path));
  Mapping mapping;
  TW_RT_TRY(file->read(mapping));
  return mapping;
}

FailureOr<Mapping> Mapping::allocate(size_t size) {
  if (size == 0)
    return Mapping();
  void *pages = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED)
    return fail(TW_ERROR_SYSTEM, "out of memory: could not allocate {} bytes", size);
  // Huge pages take fewer faults to fill.
  ::madvise(pages, size, MADV_HUGEPAGE);
  auto unmap = [size](std::byte *start) { ::munmap(start, size); };
  return Mapping{std::shared_ptr<std::byte>(static_cast<std::byte *>(pages), unmap), size};
}

FailureOr<Mapping> Mapping::copyOf(std::span<const std::byte> bytes) {
  Mapping mapping = TW_RT_TRY(allocate(bytes.size()));
  std::ranges::copy(bytes, const_cast<std::byte *>(mapping.start.get()));
  return mapping;
}

Mapping Mapping::borrow(std::span<const std::byte> bytes) {
  // `Gpu::share` keeps a weak pointer to each weight, so even borrowed bytes need an owner.
  return {{bytes.data(), [](const std::byte *) {}}, bytes.size()};
}

} // namespace tw::rt
