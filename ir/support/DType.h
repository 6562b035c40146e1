// Element types.

#pragma once

#include "ir/support/HalfFloat.h"

#include "llvm/ADT/StringRef.h"

#include <cstdint>
#include <optional>

namespace tw {

/// The numbers are those of ONNX's `TensorProto.DataType`, and of the C API's `tw_dtype`.
enum class DType : uint8_t {
  F32 = 1,
  U8 = 2,
  I8 = 3,
  U16 = 4,
  I16 = 5,
  I32 = 6,
  I64 = 7,
  /// One byte in memory. It is written as 0 or 1, and any other value reads as true.
  Bool = 9,
  F16 = 10,
  F64 = 11,
  U32 = 12,
  U64 = 13,
  BF16 = 16,
};

/// The name in IR text: "f32", "u8", "bool".
llvm::StringRef nameOf(DType type);
std::optional<DType> dtypeNamed(llvm::StringRef name);
std::optional<DType> dtypeNumbered(int64_t number);

/// Bytes in memory.
int64_t sizeOf(DType type);
bool isFloat(DType type);
/// f16 or bf16. Kernels load, store and cast these, and compute in f32.
bool isHalf(DType type);
/// f32 for f16 and bf16, and otherwise `type`.
DType arithmeticTypeOf(DType type);
bool isSignedInteger(DType type);
/// Signed or unsigned, but not bool.
bool isInteger(DType type);

/// Calls `visitor` with a zero of the C++ type that stands for `type`. `FloatElement` tells the
/// floats from the rest, which `std::is_floating_point` does not.
template <typename Visitor>
decltype(auto) withCppType(DType type, Visitor &&visitor) {
  switch (type) {
  case DType::F16:
    return visitor(Float16{});
  case DType::BF16:
    return visitor(BFloat16{});
  case DType::F32:
    return visitor(float{});
  case DType::F64:
    return visitor(double{});
  case DType::I8:
    return visitor(int8_t{});
  case DType::I16:
    return visitor(int16_t{});
  case DType::I32:
    return visitor(int32_t{});
  case DType::I64:
    return visitor(int64_t{});
  case DType::U8:
    return visitor(uint8_t{});
  case DType::U16:
    return visitor(uint16_t{});
  case DType::U32:
    return visitor(uint32_t{});
  case DType::U64:
    return visitor(uint64_t{});
  case DType::Bool:
    break;
  }
  return visitor(bool{});
}

} // namespace tw
