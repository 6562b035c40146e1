// Functions of f32 on NVIDIA's special function units, which are several times faster than those
// of codegen/emit/Math.h.

#pragma once

#include "codegen/emit/Val.h"

namespace tw::gpu {

/// Each is good to about 22 bits, and takes a denormal operand or result for zero.
emit::Val hardwareExp2(emit::Val x);
emit::Val hardwareReciprocal(emit::Val x);

/// A function whose result is good to about 15 bits, denormal or not. Null if `fn` has none.
emit::Val coarseFunction(Fn fn, emit::Val x);

} // namespace tw::gpu
