#include "runtime/file/Format.h"

#include <fmt/format.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace tw::rt {

std::string targetOf(const Executable &executable) {
  if (!executable.image)
    return executable.arch;
  if (executable.image->format == GpuImage::Ptx)
    return fmt::format("cuda ({})", executable.arch);
  return executable.image->format == GpuImage::SpirV ? "opencl (SPIR-V)" : "opencl (OpenCL C)";
}

std::string Package::listTargets() const {
  std::vector<std::string> names;
  names.reserve(executables.size());
  for (const Executable &executable : executables)
    names.push_back(targetOf(executable));
  return fmt::to_string(fmt::join(names, ", "));
}

uint64_t checksumOf(std::span<const std::byte> bytes) {
  return XXH3_64bits(bytes.data(), bytes.size());
}

uint64_t FileHeader::computeChecksum() const {
  return checksumOf(std::as_bytes(std::span(this, 1)).first(offsetof(FileHeader, headerChecksum)));
}

uint64_t FileHeader::dataOffset() const {
  return (sizeof(FileHeader) + indexBytes + filePageBytes - 1) / filePageBytes * filePageBytes;
}

} // namespace tw::rt
