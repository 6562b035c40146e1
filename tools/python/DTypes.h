// The element types, as the C API, NumPy and DLPack name them.

#pragma once

#include "tools/python/Calls.h"

#include <nanobind/ndarray.h>

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#include <numpy/ndarraytypes.h>

#include <algorithm>
#include <array>

namespace tw::python {

struct DType {
  using Code = nb::dlpack::dtype_code;

  nb::dlpack::dtype toDlpack() const {
    return {static_cast<uint8_t>(dlpackCode), static_cast<uint8_t>(8 * tw_dtype_size(ours)), 1};
  }

  tw_dtype ours;
  char numpyKind;
  int numpyNumber;
  Code dlpackCode;
};

// NumPy has bfloat16 only as a view of its bits.
inline constexpr std::array<DType, 13> dtypes{{
    {TW_F32, 'f', NPY_FLOAT32, DType::Code::Float},
    {TW_F64, 'f', NPY_FLOAT64, DType::Code::Float},
    {TW_F16, 'f', NPY_FLOAT16, DType::Code::Float},
    {TW_BF16, 'V', NPY_UINT16, DType::Code::Bfloat},
    {TW_I64, 'i', NPY_INT64, DType::Code::Int},
    {TW_I32, 'i', NPY_INT32, DType::Code::Int},
    {TW_I16, 'i', NPY_INT16, DType::Code::Int},
    {TW_I8, 'i', NPY_INT8, DType::Code::Int},
    {TW_U64, 'u', NPY_UINT64, DType::Code::UInt},
    {TW_U32, 'u', NPY_UINT32, DType::Code::UInt},
    {TW_U16, 'u', NPY_UINT16, DType::Code::UInt},
    {TW_U8, 'u', NPY_UINT8, DType::Code::UInt},
    {TW_BOOL, 'b', NPY_BOOL, DType::Code::Bool},
}};

/// `dtype` must be a type of the C API.
inline const DType &namesOf(tw_dtype dtype) {
  return *std::ranges::find(dtypes, dtype, &DType::ours);
}

/// 0 for a type that the C API lacks.
inline tw_dtype fromDlpack(nb::dlpack::dtype dtype) {
  const auto *found = std::ranges::find(dtypes, dtype, &DType::toDlpack);
  return found == dtypes.end() ? 0 : found->ours;
}

} // namespace tw::python
