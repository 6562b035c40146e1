#include "ir/support/DType.h"

#include "llvm/ADT/STLExtras.h"

#include <array>

namespace tw {
namespace {

enum class Category : uint8_t { Float, Signed, Unsigned, Bool };

struct Description {
  DType type;
  llvm::StringLiteral name;
  int64_t size;
  Category category;
};

constexpr std::array<Description, 13> descriptions{{
    {DType::F32, "f32", 4, Category::Float},
    {DType::F64, "f64", 8, Category::Float},
    {DType::F16, "f16", 2, Category::Float},
    {DType::BF16, "bf16", 2, Category::Float},
    {DType::I64, "i64", 8, Category::Signed},
    {DType::I32, "i32", 4, Category::Signed},
    {DType::I16, "i16", 2, Category::Signed},
    {DType::I8, "i8", 1, Category::Signed},
    {DType::U64, "u64", 8, Category::Unsigned},
    {DType::U32, "u32", 4, Category::Unsigned},
    {DType::U16, "u16", 2, Category::Unsigned},
    {DType::U8, "u8", 1, Category::Unsigned},
    {DType::Bool, "bool", 1, Category::Bool},
}};

const Description &describe(DType type) {
  return *llvm::find_if(descriptions, [&](const Description &entry) { return entry.type == type; });
}

} // namespace

llvm::StringRef nameOf(DType type) { return describe(type).name; }

std::optional<DType> dtypeNamed(llvm::StringRef name) {
  for (const Description &entry : descriptions)
    if (entry.name == name)
      return entry.type;
  return std::nullopt;
}

std::optional<DType> dtypeNumbered(int64_t number) {
  for (const Description &entry : descriptions)
    if (static_cast<int64_t>(entry.type) == number)
      return entry.type;
  return std::nullopt;
}

int64_t sizeOf(DType type) { return describe(type).size; }
bool isFloat(DType type) { return describe(type).category == Category::Float; }
bool isHalf(DType type) { return type == DType::F16 || type == DType::BF16; }
DType arithmeticTypeOf(DType type) { return isHalf(type) ? DType::F32 : type; }
bool isSignedInteger(DType type) { return describe(type).category == Category::Signed; }
bool isInteger(DType type) { return !isFloat(type) && type != DType::Bool; }

} // namespace tw
