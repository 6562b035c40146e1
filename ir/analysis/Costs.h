// What it costs to compute a map again rather than store its result.

#pragma once

#include "ir/analysis/KernelStructure.h"

namespace tw {

/// True of functions that take an instruction or two.
inline bool isCheap(Fn fn) {
  return !isTranscendental(fn) && !llvm::is_contained({Fn::Div, Fn::Mod, Fn::Rem, Fn::Sqrt}, fn);
}

} // namespace tw
