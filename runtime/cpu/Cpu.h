// What this processor can run. An instruction counts only if the feature bits have it and the
// system saves its registers: a virtual machine may mask some of a named CPU's.

#pragma once

#include <span>
#include <string>

namespace tw::rt {

/// Every architecture whose code runs here, the best first: "x86-64-v3", "x86-64-v2", "x86-64".
std::span<const char *const> hostArchs();

/// The vector extensions, separated by spaces: "sse4.2 avx avx2 fma".
std::string hostFeatures();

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
