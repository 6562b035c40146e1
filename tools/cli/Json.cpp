#include "tools/cli/Json.h"

#include "ir/support/Error.h"

#include "llvm/Support/FormatVariadic.h"

namespace tw::cli {
namespace {

json::Value elementAt(const Tensor &tensor, int64_t offset) {
  DType dtype = tensor.dtype;
  const std::byte *element = tensor.data.get() + offset * sizeOf(dtype);
  if (isSignedInteger(dtype))
    return readElement<int64_t>(dtype, element);
  if (isInteger(dtype))
    return readElement<uint64_t>(dtype, element);
  if (!isFloat(dtype))
    return readElement<bool>(dtype, element);
  auto value = readElement<double>(dtype, element);
  if (std::isfinite(value))
    return value;
  return std::isnan(value) ? "nan" : fmt::format("{}", value);
}

/// `offset` counts the lists along `axis` that come before this one.
json::Value listAt(const Tensor &tensor, size_t axis, int64_t offset) {
  if (axis == tensor.shape.size())
    return elementAt(tensor, offset);
  json::Array items;
  for (int64_t position : llvm::seq(tensor.shape[axis]))
    items.push_back(listAt(tensor, axis + 1, offset * tensor.shape[axis] + position));
  return items;
}

} // namespace

json::Object describeTensor(StringRef name, const Tensor &tensor) {
  return json::Object{{"name", json::fixUTF8(name)},
                      {"dtype", nameOf(tensor.dtype)},
                      {"shape", json::Array(tensor.shape)}};
}

json::Value valuesOf(const Tensor &tensor) { return listAt(tensor, 0, 0); }

json::Array textsOf(ArrayRef<std::string> texts) {
  return json::Array(llvm::map_range(texts, json::fixUTF8));
}

std::string toLine(json::Object object) {
  return llvm::formatv("{0}\n", json::Value(std::move(object)));
}

} // namespace tw::cli
