#include "runtime/Cpu.h"

#include <fmt/format.h>

#include <array>
#include <vector>

namespace tw::rt {

#ifdef __x86_64__

std::span<const char *const> hostArchs() {
  static constexpr std::array levels = {"x86-64-v4", "x86-64-v3", "x86-64-v2", "x86-64"};
  size_t tooHigh = 3;
  if (__builtin_cpu_supports("x86-64-v4"))
    tooHigh = 0;
  else if (__builtin_cpu_supports("x86-64-v3"))
    tooHigh = 1;
  else if (__builtin_cpu_supports("x86-64-v2"))
    tooHigh = 2;
  return std::span(levels).subspan(tooHigh);
}

std::string hostFeatures() {
  std::vector<const char *> present;
  // The built-in function takes only a literal.
#define TW_NOTE(feature) __builtin_cpu_supports(feature) ? present.push_back(feature) : void()
  TW_NOTE("sse4.2");
  TW_NOTE("avx");
  TW_NOTE("avx2");
  TW_NOTE("fma");
  TW_NOTE("avx512f");
  TW_NOTE("avx512bw");
  TW_NOTE("avx512cd");
  TW_NOTE("avx512dq");
  TW_NOTE("avx512vl");
#undef TW_NOTE
  return fmt::to_string(fmt::join(present, " "));
}

#else

// Linux's ABI for AArch64 requires NEON, and kernels use nothing beyond it.

std::span<const char *const> hostArchs() {
  static constexpr std::array levels = {"aarch64"};
  return levels;
}

std::string hostFeatures() { return "neon"; }

#endif

} // namespace tw::rt
