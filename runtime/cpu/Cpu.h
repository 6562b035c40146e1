// What a processor can run. An instruction counts only if the feature bits have it and the system
// saves its registers: a virtual machine may mask some of a named CPU's.

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tw::rt {

/// The feature bits of a processor of the kind that this runtime is built for.
struct Cpu {
  /// The processor that this process runs on.
  static const Cpu &host();

  /// The highest level whose code runs: "x86-64-v3", "aarch64".
  const char *level() const;
  /// That level with all the features that code may use: "x86-64-v4+vnni+bf16".
  const char *bestArch() const;
  /// Higher for code that suits the processor better, and nothing for code that it cannot run.
  /// A higher level counts for more than any feature.
  std::optional<int64_t> scoreOf(std::string_view arch) const;

  /// The vector extensions, separated by spaces: "sse4.2 avx avx2 fma".
  std::string extensions() const;
  /// The extensions that the features of `arch` need and the processor lacks. It is empty if the
  /// processor lacks that level too.
  std::vector<std::string_view> extensionsMissingFor(std::string_view arch) const;

#ifdef __x86_64__
  /// What CPUID returns. A leaf that the processor lacks is zero.
  uint32_t leaf1Ecx = 0, leaf7Ebx = 0, leaf7Ecx = 0, leaf7Edx = 0, leaf7Subleaf1Eax = 0,
           extendedLeaf1Ecx = 0;
#else
  /// AT_HWCAP.
  uint32_t capabilities = 0;
#endif
  /// On x86, XCR0, which says what registers the system saves, less those that it denies this
  /// process.
  uint32_t savedState = 0;
};

/// Tells the processor that this thread waits in a loop.
inline void spinPause() {
#ifdef __x86_64__
  __builtin_ia32_pause();
#else
  // `yield` does nothing on most cores, while this idles for about as long as x86's `pause`.
  asm volatile("isb");
#endif
}

} // namespace tw::rt
