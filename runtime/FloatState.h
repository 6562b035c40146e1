// The floating-point state that Tenweld computes in.

#pragma once

#include <xmmintrin.h>

namespace tw::rt {

/// For its lifetime, this thread rounds to nearest, keeps denormals and traps nothing. Afterwards
/// its modes and its exception flags are as before.
class DefaultFloatState {
public:
  DefaultFloatState() {
    if ((saved & ~_MM_EXCEPT_MASK) != defaultModes)
      _mm_setcsr(defaultModes);
  }
  DefaultFloatState(const DefaultFloatState &) = delete;
  DefaultFloatState &operator=(const DefaultFloatState &) = delete;
  ~DefaultFloatState() {
    if (_mm_getcsr() != saved)
      _mm_setcsr(saved);
  }

private:
  /// Every exception masked, and all other bits clear.
  static constexpr unsigned defaultModes = _MM_MASK_MASK;

  // Kernels use no x87 instruction, so MXCSR is all the state there is. <cfenv> would save both
  // units', which takes longer than a small model's whole call.
  unsigned saved = _mm_getcsr();
};

} // namespace tw::rt
