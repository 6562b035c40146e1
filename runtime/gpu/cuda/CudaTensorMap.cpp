// What the driver makes of a `TensorMap`.

#include "runtime/gpu/cuda/Cuda.h"

#include <algorithm>
#include <array>
#include <bit>

namespace tw::rt::cuda {

static TensorMapType typeOf(tw_dtype dtype) {
  if (dtype == TW_F32)
    return Tfloat32;
  if (dtype == TW_U32)
    return Uint32;
  if (dtype == TW_U8 || dtype == TW_I8)
    return Uint8;
  return dtype == TW_F16 ? Float16 : Bfloat16;
}

Result encodeTensorMap(const Driver &driver, const TensorMap &map, Address buffer,
                       std::span<const int64_t> sizes, EncodedMap &encoded) {
  constexpr uint64_t leastStride = 16;
  constexpr size_t most = TensorMap::maxAxes;
  uint64_t elementBytes = tw_dtype_size(map.dtype);
  std::array<uint64_t, most> extents{};
  std::array<uint64_t, most> strides{};
  std::array<uint32_t, most> box{};
  encoded = {};
  for (size_t position = 0; position < map.axes.size(); ++position) {
    const TensorMap::Axis &axis = map.axes[position];
    // No box of an empty tensor is ever copied, and the driver would refuse it.
    if (sizes[axis.extent] <= 0)
      return Success;
    // A kernel's coordinates have 32 bits.
    if (sizes[axis.extent] > INT32_MAX)
      return InvalidValue;
    extents[position] = sizes[axis.extent];
    strides[position] = extents[position] == 1 ? leastStride : sizes[axis.stride] * elementBytes;
    box[position] = static_cast<uint32_t>(sizes[axis.box]);
  }

  static constexpr std::array<uint32_t, most> everyElement{1, 1, 1, 1, 1};
  auto rank = static_cast<uint32_t>(map.axes.size());
  Address start = buffer + sizes[map.offset] * elementBytes;
  // 1 for 32 bytes, and 3 for 128.
  int swizzle = std::countr_zero(box[0] * elementBytes) - 4;
  if (map.pixels == 0)
    return driver.cuTensorMapEncodeTiled(&encoded, typeOf(map.dtype), rank, start, extents.data(),
                                         &strides[1], box.data(), everyElement.data(), noInterleave,
                                         swizzle, promoteTo128Bytes, fillWithZeros);
  // Pixels run through a bounding box, which these corners cut down to the first of the taps.
  std::array<int, 3> lower{};
  std::array<int, 3> upper{0, 0, 1 - static_cast<int>(extents[TensorMap::tapAxis])};
  return driver.cuTensorMapEncodeIm2col(&encoded, typeOf(map.dtype), rank, start, extents.data(),
                                        &strides[1], lower.data(), upper.data(), box[0], map.pixels,
                                        everyElement.data(), noInterleave, swizzle,
                                        promoteTo128Bytes, fillWithZeros);
}

} // namespace tw::rt::cuda
