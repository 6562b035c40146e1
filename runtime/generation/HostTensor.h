// A tensor that the generator makes for a model, or gets from one.

#pragma once

#include "tenweld/runtime.h"

#include <algorithm>
#include <cstring>
#include <span>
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

  /// Makes it a matrix of `element(row, column)`.
  void fill(tw_dtype type, int64_t rows, int64_t columns, const auto &element) {
    fillRows(type, rows, columns, [&]<typename T>(int64_t row, std::span<T> places) {
      for (int64_t column = 0; column < columns; ++column)
        places[column] = static_cast<T>(element(row, column));
    });
  }

  /// Each row is `padding(row)` zeros, and then ones.
  void fillMask(tw_dtype type, int64_t rows, int64_t columns, const auto &padding) {
    fillRows(type, rows, columns, [&](int64_t row, auto places) {
      std::fill(std::fill_n(places.begin(), std::min(padding(row), columns), 0), places.end(), 1);
    });
  }

  /// The matrix has `type` if that is i32 or bool, and is otherwise i64.
  void fillRows(tw_dtype type, int64_t rows, int64_t columns, const auto &fillRow) {
    dtype = type == TW_I32 || type == TW_BOOL ? type : TW_I64;
    shape.assign({rows, columns});
    bytes.resize(rows * columns * tw_dtype_size(dtype));
    auto fillAs = [&]<typename T>(T) {
      for (int64_t row = 0; row < rows; ++row)
        fillRow(row, std::span(reinterpret_cast<T *>(bytes.data()) + row * columns, columns));
    };
    if (dtype == TW_I64)
      fillAs(int64_t{0});
    else if (dtype == TW_I32)
      fillAs(int32_t{0});
    else
      fillAs(uint8_t{0});
  }

  tw_dtype dtype = TW_U8;
  std::vector<int64_t> shape;
  std::vector<std::byte> bytes;
};

} // namespace tw::rt
