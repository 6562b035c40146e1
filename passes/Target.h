// What the tiling pass and the generators know about a processor.

#pragma once

#include "ir/DType.h"

#include "llvm/Support/Error.h"

#include <string>

namespace tw {

struct Target {
  /// `name` is "x86-64-v2" (SSE4.2), "x86-64-v3" (AVX2) or "x86-64-v4" (AVX-512); or "native" or
  /// nothing for the highest of these that this machine's feature bits allow, with its own caches.
  static llvm::Expected<Target> named(llvm::StringRef name);

  /// Fails, with the reason, if this machine cannot run the target's code.
  llvm::Error checkRunsHere() const;

  int64_t lanesOf(DType dtype) const { return vectorBytes / sizeOf(dtype); }

  /// LLVM's name for the instruction set.
  std::string name;
  int64_t vectorBytes;
  int64_t vectorRegisters;
  /// Of one core.
  int64_t l1Bytes, l2Bytes;
};

} // namespace tw
