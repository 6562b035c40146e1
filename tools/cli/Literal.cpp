// Parses and prints nested lists of numbers.

#include "tools/cli/Literal.h"

#include "ir/support/Error.h"
#include "ir/support/Try.h"

#include <charconv>

namespace tw::cli {
namespace {

/// The most elements that are printed in full.
constexpr int64_t printLimit = 256;
/// How many are shown at each end of an axis otherwise, as in NumPy.
constexpr int64_t edgeItems = 3;

template <typename T>
bool parseElement(StringRef text, T &value) {
  if constexpr (std::is_same_v<T, bool>) {
    value = text.equals_insensitive("true") || text == "1";
    return value || text.equals_insensitive("false") || text == "0";
  } else {
    auto [end, code] = std::from_chars(text.begin(), text.end(), value);
    return code == std::errc() && end == text.end();
  }
}

template <int Fraction>
bool parseElement(StringRef text, HalfFloat<Fraction> &value) {
  double wide = 0;
  if (!parseElement(text, wide))
    return false;
  value = HalfFloat<Fraction>(wide);
  return std::isfinite(value) == std::isfinite(wide);
}

/// Splits a literal into its shape and the text of its elements.
class ListParser {
public:
  explicit ListParser(StringRef text) : rest(text) {}

  Error parse() {
    // The first element is as deep as all must be.
    for (StringRef front = rest.ltrim(); front.consume_front("["); front = front.ltrim())
      shape.push_back(unknown);
    if (std::ssize(shape) > maxRank)
      return makeError(ErrorKind::Input, "a tensor has at most {} axes", maxRank);
    TW_TRY(parseValue(0));
    return rest.trim().empty() ? Error::success() : expected("the end");
  }

  SmallVector<int64_t, 4> shape;
  SmallVector<StringRef> elements;

private:
  static constexpr int64_t unknown = -1;

  bool consume(StringRef token) {
    rest = rest.ltrim();
    return rest.consume_front(token);
  }

  Error expected(StringRef what) const {
    constexpr size_t shown = 20;
    if (rest.trim().empty())
      return makeError(ErrorKind::Input, "expected {} at the end", what);
    return makeError(ErrorKind::Input, "expected {} at '{}'", what, rest.trim().take_front(shown));
  }

  Error parseValue(size_t axis) {
    if (axis < shape.size())
      return parseList(axis);
    rest = rest.ltrim();
    StringRef element = rest.substr(0, rest.find_first_of("[], \t\r\n"));
    if (element.empty())
      return expected("a number");
    elements.push_back(element);
    rest = rest.drop_front(element.size());
    return Error::success();
  }

  Error parseList(size_t axis) {
    if (!consume("["))
      return expected("'['");
    int64_t count = 0;
    for (; !consume("]"); ++count) {
      if (count > 0 && !consume(","))
        return expected("',' or ']'");
      TW_TRY(parseValue(axis + 1));
    }
    if (shape[axis] != unknown && shape[axis] != count)
      return makeError(ErrorKind::Input, "the lists along axis {} have lengths {} and {}", axis,
                       shape[axis], count);
    shape[axis] = count;
    return Error::success();
  }

  StringRef rest;
};

std::string formatShort(const Tensor &tensor, int64_t offset) {
  if (!isFloat(tensor.dtype))
    return formatElement(tensor, offset);
  auto value = readElement<double>(tensor.dtype, tensor.data.get() + offset * sizeOf(tensor.dtype));
  return std::isnan(value) ? "nan" : fmt::format("{:.6g}", value);
}

/// `offset` counts the lists along `axis` that come before this one.
std::string formatList(const Tensor &tensor, size_t axis, int64_t offset) {
  if (axis == tensor.shape.size())
    return formatShort(tensor, offset);
  int64_t extent = tensor.shape[axis];
  bool isElided = tensor.numElements() > printLimit && extent > 2 * edgeItems;
  SmallVector<std::string> items;
  for (int64_t position = 0; position < extent; ++position) {
    if (isElided && position == edgeItems) {
      items.emplace_back("...");
      position = extent - edgeItems;
    }
    items.push_back(formatList(tensor, axis + 1, offset * extent + position));
  }
  return fmt::format("[{}]", fmt::join(items, ", "));
}

} // namespace

bool isLiteral(StringRef text) {
  text = text.trim();
  double number = 0;
  bool truth = false;
  return (text.starts_with("[") && !text.ends_with(".npy")) || parseElement(text, number) ||
         parseElement(text, truth);
}

Expected<Tensor> parseLiteral(StringRef text, DType dtype) {
  ListParser list(text);
  TW_TRY(list.parse());
  Tensor tensor = TW_TRY(Tensor::zeros(dtype, list.shape));
  return withCppType(dtype, [&]<typename T>(T) -> Expected<Tensor> {
    for (auto [element, value] : llvm::zip_equal(list.elements, tensor.elements<T>()))
      if (!parseElement(element, value))
        return makeError(ErrorKind::Input, "'{}' is not a value of type {}", element,
                         nameOf(dtype));
    return tensor;
  });
}

std::string formatType(const Tensor &tensor) {
  if (tensor.shape.empty())
    return nameOf(tensor.dtype).str();
  return fmt::format("{}[{}]", nameOf(tensor.dtype), fmt::join(tensor.shape, ", "));
}

std::string formatElement(const Tensor &tensor, int64_t offset) {
  return withCppType(arithmeticTypeOf(tensor.dtype), [&]<typename T>(T) {
    return fmt::format(
        "{}", readElement<T>(tensor.dtype, tensor.data.get() + offset * sizeOf(tensor.dtype)));
  });
}

std::string formatValues(const Tensor &tensor) {
  return tensor.numElements() == 0 ? "[]" : formatList(tensor, 0, 0);
}

} // namespace tw::cli
