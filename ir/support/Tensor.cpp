#include "ir/support/Tensor.h"

#include "ir/support/Error.h"
#include "ir/support/Try.h"

#include "llvm/Support/MathExtras.h"

#include <cstdlib>
#include <functional>
#include <numeric>

namespace tw {

llvm::Expected<std::shared_ptr<std::byte>> allocateBytes(int64_t size) {
  constexpr uint64_t cacheLine = 64;
  void *memory =
      std::aligned_alloc(cacheLine, llvm::alignTo(std::max<int64_t>(size, 1), cacheLine));
  if (!memory)
    return makeError(ErrorKind::System, "out of memory: could not allocate {} bytes", size);
  return std::shared_ptr<std::byte>(static_cast<std::byte *>(memory), std::free);
}

static llvm::Expected<Tensor> allocate(DType dtype, llvm::ArrayRef<int64_t> shape) {
  int64_t size = sizeOf(dtype);
  for (int64_t extent : shape)
    if (extent < 0 || llvm::MulOverflow(size, extent, size))
      return makeError(ErrorKind::Model, "a tensor cannot have the shape [{}]{}",
                       fmt::join(shape, ", "), extent < 0 ? "" : ": its size overflows");
  std::shared_ptr<std::byte> data = TW_TRY(allocateBytes(size));
  return Tensor{dtype, llvm::SmallVector<int64_t, 4>(shape), std::move(data)};
}

llvm::Expected<Tensor> Tensor::zeros(DType dtype, llvm::ArrayRef<int64_t> shape) {
  llvm::Expected<Tensor> tensor = allocate(dtype, shape);
  if (tensor)
    std::memset(tensor->data.get(), 0, tensor->numBytes());
  return tensor;
}

llvm::Expected<Tensor> Tensor::copyOf(DType dtype, llvm::ArrayRef<int64_t> shape,
                                      const void *elements) {
  llvm::Expected<Tensor> tensor = allocate(dtype, shape);
  if (!tensor || tensor->numBytes() == 0)
    return tensor;
  std::memcpy(tensor->data.get(), elements, tensor->numBytes());
  if (dtype == DType::Bool)
    for (uint8_t &element : tensor->elements<uint8_t>())
      element = element != 0 ? 1 : 0;
  return tensor;
}

int64_t Tensor::numElements() const {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
}

} // namespace tw
