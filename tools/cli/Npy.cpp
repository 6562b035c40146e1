// A .npy file is a magic string, a version, the length of a header, the header as a Python
// dictionary, and the elements:
//
//   \x93NUMPY \x01\x00 \x76\x00 {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), } ...

#include "tools/cli/Npy.h"

#include "ir/support/Error.h"
#include "ir/support/LfsPointer.h"
#include "ir/support/Try.h"
#include "tools/cli/Output.h"

#include "llvm/Support/Endian.h"
#include "llvm/Support/MemoryBuffer.h"

namespace tw::cli {
namespace {

constexpr llvm::StringLiteral magic = "\x93NUMPY";
constexpr size_t versionBytes = 2;
/// NumPy pads the header so that the elements start at a multiple of this.
constexpr size_t dataAlignment = 64;

struct Header {
  DType dtype = DType::F32;
  bool isBigEndian = false;
  bool isColumnMajor = false;
  SmallVector<int64_t, 4> shape;
};

template <typename... Args>
Error refuse(fmt::format_string<Args...> format, Args &&...args) {
  return makeError(ErrorKind::Input, format, std::forward<Args>(args)...);
}

/// "f4" for f32. NumPy has no bf16, and saves that of ml_dtypes as two opaque bytes.
std::string typeCode(DType dtype) {
  if (dtype == DType::BF16)
    return "V2";
  char kind = isSignedInteger(dtype) ? 'i' : 'u';
  if (!isInteger(dtype))
    kind = isFloat(dtype) ? 'f' : 'b';
  return fmt::format("{}{}", kind, sizeOf(dtype));
}

std::optional<DType> dtypeWithCode(StringRef code) {
  for (DType dtype :
       {DType::F16, DType::BF16, DType::F32, DType::F64, DType::I8, DType::I16, DType::I32,
        DType::I64, DType::U8, DType::U16, DType::U32, DType::U64, DType::Bool})
    if (typeCode(dtype) == code)
      return dtype;
  return std::nullopt;
}

/// The text from the value of `key` on, or nothing if the dictionary lacks the key.
StringRef valueOf(StringRef dictionary, StringRef key) {
  StringRef rest = dictionary.split(fmt::format("'{}'", key)).second.ltrim();
  return rest.consume_front(":") ? rest.ltrim() : "";
}

Expected<Header> parseHeader(std::string dictionary) {
  // Python has two kinds of quotes, and writers in other languages use either.
  std::ranges::replace(dictionary, '"', '\'');
  auto malformed = [] { return refuse("its header is malformed"); };
  constexpr llvm::StringLiteral supported = "a float of 16 to 64 bits, bool or an integer type";
  Header header;

  StringRef descr = valueOf(dictionary, "descr");
  if (descr.starts_with("["))
    return refuse("it holds a structured array; save an array of {}", supported.data());
  if (!descr.consume_front("'"))
    return malformed();
  descr = descr.split('\'').first;
  std::optional<DType> dtype = dtypeWithCode(descr.ltrim("<>|="));
  if (!dtype)
    return refuse("its dtype '{}' is not supported; save it as {}", descr, supported.data());
  header.dtype = *dtype;
  header.isBigEndian = descr.starts_with(">");

  StringRef order = valueOf(dictionary, "fortran_order");
  header.isColumnMajor = order.starts_with("True");
  if (!header.isColumnMajor && !order.starts_with("False"))
    return malformed();

  StringRef shape = valueOf(dictionary, "shape");
  if (!shape.consume_front("(") || !shape.contains(')'))
    return malformed();
  shape = shape.split(')').first.trim();
  while (!shape.empty()) {
    auto [text, rest] = shape.split(',');
    int64_t extent = 0;
    // NumPy under Python 2 wrote "3L".
    if (text.trim().rtrim('L').getAsInteger(10, extent) || extent < 0)
      return malformed();
    header.shape.push_back(extent);
    shape = rest.trim();
  }
  return header;
}

/// Takes everything before the elements off the front of `file`.
Expected<Header> consumeHeader(StringRef &file) {
  if (file.empty())
    return refuse("it is empty");
  if (file.starts_with("PK"))
    return refuse("it is a zip archive, such as .npz; give it a name that ends in .npz");
  if (isLfsPointer(file))
    return refuse("it is {}", lfsAdvice);
  if (!file.consume_front(magic))
    return refuse("it is not a .npy file; write it with numpy.save");

  auto truncated = [] { return refuse("it is truncated inside its header"); };
  if (file.size() < versionBytes + sizeof(uint32_t))
    return truncated();
  unsigned major = file.bytes_begin()[0];
  if (major < 1 || major > 3)
    return refuse("version {} of the .npy format is not supported", major);
  file = file.drop_front(versionBytes);
  size_t length = major == 1 ? llvm::support::endian::read16le(file.data())
                             : llvm::support::endian::read32le(file.data());
  file = file.drop_front(major == 1 ? sizeof(uint16_t) : sizeof(uint32_t));
  if (file.size() < length)
    return truncated();
  StringRef dictionary = file.take_front(length);
  file = file.drop_front(length);
  return parseHeader(dictionary.str());
}

/// Fills `tensor` from elements whose first axis varies fastest.
void copyColumnMajor(llvm::StringRef elements, Tensor &tensor) {
  int64_t size = sizeOf(tensor.dtype);
  for (int64_t to = 0, count = tensor.numElements(); to < count; ++to) {
    int64_t from = 0;
    int64_t rest = to;
    for (int64_t extent : llvm::reverse(tensor.shape)) {
      from = from * extent + rest % extent;
      rest /= extent;
    }
    std::memcpy(tensor.data.get() + to * size, elements.begin() + from * size, size);
  }
}

void swapBytes(Tensor &tensor) {
  int64_t size = sizeOf(tensor.dtype);
  std::byte *end = tensor.data.get() + tensor.numBytes();
  for (std::byte *element = tensor.data.get(); element != end; element += size)
    std::reverse(element, element + size);
}

} // namespace

Expected<Tensor> parseNpy(StringRef file) {
  Header header = TW_TRY(consumeHeader(file));
  uint64_t needed = sizeOf(header.dtype);
  for (uint64_t extent : header.shape)
    needed = llvm::SaturatingMultiply(needed, extent);
  if (file.size() < needed)
    return refuse("it is truncated: {}[{}] takes {} bytes, but only {} follow the header",
                  nameOf(header.dtype), fmt::join(header.shape, ", "), needed, file.size());

  Tensor tensor = TW_TRY(Tensor::copyOf(header.dtype, header.shape, file.data()));
  if (header.isColumnMajor)
    copyColumnMajor(file, tensor);
  if (header.isBigEndian)
    swapBytes(tensor);
  return tensor;
}

Expected<Tensor> readNpy(StringRef path) {
  // `getFile` would map it, and a file that is truncated meanwhile would then raise SIGBUS.
  auto file = llvm::MemoryBuffer::getFileAsStream(path);
  if (!file)
    return makeError(ErrorKind::System, "cannot read {}: {}", path, file.getError().message());
  Expected<Tensor> tensor = parseNpy((*file)->getBuffer());
  if (tensor)
    return tensor;
  CompileError error = takeError(tensor.takeError());
  return makeError(error.kind, "cannot read {}: {}", path, error.text);
}

Error writeNpy(StringRef path, const Tensor &tensor) {
  std::string dictionary =
      fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                  sizeOf(tensor.dtype) == 1 ? '|' : '<', typeCode(tensor.dtype),
                  fmt::join(tensor.shape, ", "), tensor.shape.size() == 1 ? "," : "");
  size_t prefix = magic.size() + versionBytes + sizeof(uint16_t);
  size_t length = llvm::alignTo(prefix + dictionary.size() + 1, dataAlignment) - prefix;

  std::string header = magic.str();
  header += {1, 0, static_cast<char>(length), static_cast<char>(length >> 8)};
  header += fmt::format("{:{}}\n", dictionary, length - 1);
  StringRef elements(reinterpret_cast<const char *>(tensor.data.get()), tensor.numBytes());
  return writeFile(path, {header, elements});
}

} // namespace tw::cli
