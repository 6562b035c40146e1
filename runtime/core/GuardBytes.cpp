#include "runtime/core/GuardBytes.h"

#include <fmt/ranges.h>

#include <array>
#include <cstdlib>
#include <cstring>

namespace tw::rt {
namespace {

/// Neighbouring bytes differ, and none is 0 or 0xFF, which stray writes often are.
constexpr std::array<std::byte, guardBytes> pattern = [] {
  std::array<std::byte, guardBytes> bytes{};
  for (size_t offset = 0; offset < bytes.size(); ++offset)
    bytes[offset] = static_cast<std::byte>(0xA1 + offset % 61);
  return bytes;
}();

/// The offset of the changed byte that is nearest to the area, counted from 1, or 0 for none.
int64_t distanceOfChange(const std::byte *guard, bool isBehind) {
  if (std::memcmp(guard, pattern.data(), guardBytes) == 0)
    return 0;
  for (int64_t distance = 1;; ++distance)
    if (int64_t offset = isBehind ? distance - 1 : guardBytes - distance;
        guard[offset] != pattern[offset])
      return distance;
}

} // namespace

bool wantsGuardBytes() {
  const char *value = ::secure_getenv(guardBytesVariable);
  return value && std::string_view(value) == "1";
}

GuardedArea GuardedArea::ofSlot(size_t slot, int64_t bytes) {
  return {fmt::format("slot {} of the arena", slot), bytes};
}

GuardedArea GuardedArea::ofOutput(const TensorSpec &output, int64_t bytes) {
  return {fmt::format("output \"{}\"", output.name), bytes};
}

GuardedArea GuardedArea::ofScratch(int64_t bytes) { return {"its scratch memory", bytes}; }

void GuardedArea::writePatterns(std::byte *start) const {
  std::memcpy(start, pattern.data(), guardBytes);
  std::memcpy(start + guardBytes + bytes, pattern.data(), guardBytes);
}

Failure GuardedArea::checkPatterns(const std::byte *start, const Executable &executable,
                                   size_t position) const {
  int64_t before = distanceOfChange(start, /*isBehind=*/false);
  int64_t behind = distanceOfChange(start + guardBytes + bytes, /*isBehind=*/true);
  if (before == 0 && behind == 0)
    return nullptr;
  const Launch &launch = executable.launches[position];
  std::string nodes =
      launch.nodes.empty() ? "" : fmt::format(" (nodes \"{}\")", fmt::join(launch.nodes, "\", \""));
  return fail(
      TW_ERROR_INTERNAL,
      "kernel \"{}\"{}, in launch {}, wrote outside {}: it has {} bytes, and byte {} changed",
      launch.kernel, nodes, position + 1, name, bytes, behind > 0 ? bytes + behind - 1 : -before);
}

} // namespace tw::rt
