// Tensors in host memory: constants, bound inputs, and the interpreter's values.

#pragma once

#include "ir/support/DType.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/SmallVector.h"
#include "llvm/Support/Error.h"

#include <cstddef>
#include <cstring>
#include <memory>

namespace tw {

/// Uninitialised memory that starts on a cache line. Fails if the memory is not there.
llvm::Expected<std::shared_ptr<std::byte>> allocateBytes(int64_t size);

/// A dense row-major tensor. Copies share their elements.
struct Tensor {
  /// A tensor of zeros. Fails if its size overflows or the memory is not there.
  static llvm::Expected<Tensor> zeros(DType dtype, llvm::ArrayRef<int64_t> shape);
  /// A copy of `elements`, which need not be aligned.
  static llvm::Expected<Tensor> copyOf(DType dtype, llvm::ArrayRef<int64_t> shape,
                                       const void *elements);

  int64_t numElements() const;
  int64_t numBytes() const { return numElements() * sizeOf(dtype); }

  /// `T` must be the C++ type of `dtype`.
  template <typename T>
  llvm::MutableArrayRef<T> elements() const {
    return {reinterpret_cast<T *>(data.get()), static_cast<size_t>(numElements())};
  }

  DType dtype = DType::F32;
  llvm::SmallVector<int64_t, 4> shape;
  std::shared_ptr<std::byte> data;
};

/// The element of type `dtype` at `address`, converted to `T` as C++ does.
template <typename T>
T readElement(DType dtype, const void *address) {
  return withCppType(dtype == DType::Bool ? DType::U8 : dtype, [&](auto element) {
    std::memcpy(&element, address, sizeof(element));
    return static_cast<T>(element);
  });
}

} // namespace tw
