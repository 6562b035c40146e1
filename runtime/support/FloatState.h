// The floating-point state that Tenweld computes in.

#pragma once

#include <cstdint>

namespace tw::rt {

/// For its lifetime, this thread rounds to nearest, keeps denormals and traps nothing. Afterwards
/// its modes and its exception flags are as before.
class DefaultFloatState {
public:
  DefaultFloatState() {
    if ((saved & ~exceptionFlags) != defaultModes)
      write(defaultModes);
  }
  DefaultFloatState(const DefaultFloatState &) = delete;
  DefaultFloatState &operator=(const DefaultFloatState &) = delete;
  ~DefaultFloatState() {
    if (read() != saved)
      write(saved);
  }

private:
#ifdef __x86_64__
  // Kernels use no x87 instruction, so MXCSR is all the state there is. <cfenv> would save both
  // units', which takes longer than a small model's whole call.
  using State = uint32_t;
  static constexpr State exceptionFlags = 0x3f;
  /// Every exception masked, and all other bits clear.
  static constexpr State defaultModes = 0x1f80;

  static State read() { return __builtin_ia32_stmxcsr(); }
  static void write(State state) { __builtin_ia32_ldmxcsr(state); }
#else
  /// FPCR, with the modes, in the upper half, and FPSR in the lower.
  using State = uint64_t;
  static constexpr State exceptionFlags = 0xffffffff;
  static constexpr State defaultModes = 0;

  static State read() {
    State modes = 0;
    State flags = 0;
    asm volatile("mrs %0, fpcr\n\tmrs %1, fpsr" : "=r"(modes), "=r"(flags));
    return modes << 32 | flags;
  }
  static void write(State state) {
    asm volatile("msr fpcr, %0\n\tmsr fpsr, %1" : : "r"(state >> 32), "r"(state & exceptionFlags));
  }
#endif

  State saved = read();
};

} // namespace tw::rt
