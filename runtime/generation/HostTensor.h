// A tensor that the generator makes for a model, or gets from one.

#pragma once

#include "tenweld/runtime.h"

#include <algorithm>
#include <cstring>
#include <vector>

namespace tw::rt {

struct HostTensor {
  /// A `tw_output_allocator` whose `user` is a vector of these, with one for each output.
  static bool allocate(void *user, size_t index, const tw_tensor *output, size_t bytes,
                       void **data) noexcept try {
    HostTensor &tensor = (*static_cast<std::vector<HostTensor> *>(user))[index];
    tensor.dtype = output->dtype;
    tensor.shape.assign(output->shape, output->shape + output->rank);
    tensor.bytes.resize(bytes);
    *data = tensor.bytes.data();
    return true;
  } catch (const std::bad_alloc &) {
    return false;
  }

  tw_tensor view(const char *name) const {
    return {name, dtype, shape.size(), shape.data(), bytes.data()};
  }

  /// Makes it a matrix of `element(row, column)`, as `type` if that is i32 or bool, and else as
  /// i64.
  void fill(tw_dtype type, int64_t rows, int64_t columns, const auto &element) {
    dtype = type == TW_I32 || type == TW_BOOL ? type : TW_I64;
    shape.assign({rows, columns});
    size_t size = tw_dtype_size(dtype);
    bytes.resize(rows * columns * size);
    std::byte *next = bytes.data();
    for (int64_t row = 0; row < rows; ++row)
      for (int64_t column = 0; column < columns; ++column, next += size) {
        int64_t value = element(row, column);
        // All targets are little-endian.
        std::memcpy(next, &value, size);
      }
  }

  tw_dtype dtype = TW_U8;
  std::vector<int64_t> shape;
  std::vector<std::byte> bytes;
};

} // namespace tw::rt
