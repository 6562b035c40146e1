// DLPack's structures, and its table of C functions, through which a library such as PyTorch gives
// a tensor without running any Python.

#pragma once

#include "tools/python/DTypes.h"

namespace tw::python {

/// `DLManagedTensorVersioned`, whose flags nanobind does not show.
struct VersionedTensor {
  static constexpr uint64_t isReadOnlyFlag = 1, isCopiedFlag = 2;

  uint32_t major, minor;
  void *manager;
  void (*deleter)(VersionedTensor *);
  uint64_t flags;
  nb::dlpack::dltensor tensor;
};

/// The capsule that `value.__dlpack__(stream=stream)` would give, if `value` is a dense tensor of
/// `dtype` on a GPU, and its library works in that stream already. Otherwise null.
nb::object exchangeIfPlain(nb::handle value, tw_dtype dtype, uintptr_t stream, bool isWritten);

} // namespace tw::python
