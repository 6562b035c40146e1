// A tensor's elements are raw bytes, a list of numbers, or a range of another file.

#include "ir/frontend/onnx/TensorReader.h"

#include "ir/frontend/onnx/Message.h"
#include "ir/support/InputFile.h"
#include "ir/support/LfsPointer.h"

#include "llvm/ADT/SmallString.h"
#include "llvm/Support/MathExtras.h"
#include "llvm/Support/Path.h"

namespace tw::onnx {
namespace {

enum class TensorField : uint8_t {
  Dims = 1,
  DataType = 2,
  Segment = 3,
  FloatData = 4,
  Int32Data = 5,
  Int64Data = 7,
  Name = 8,
  RawData = 9,
  DoubleData = 10,
  Uint64Data = 11,
  ExternalData = 13,
  DataLocation = 14,
};

enum class EntryField : uint8_t { Key = 1, Value = 2 };

std::pair<StringRef, StringRef> readEntry(StringRef bytes) {
  std::pair<StringRef, StringRef> entry;
  for (Message<EntryField> message(bytes, "StringStringEntryProto"); message.next();) {
    if (message.field() == EntryField::Key)
      entry.first = message.bytes();
    else if (message.field() == EntryField::Value)
      entry.second = message.bytes();
  }
  return entry;
}

template <typename T>
T valueOrThrow(Expected<T> result) {
  if (result)
    return std::move(*result);
  CompileError error = takeError(result.takeError());
  ReadFailure failure("{}", error.text);
  failure.kind = error.kind;
  throw std::move(failure);
}

template <typename T>
void appendBytes(std::string &bytes, T value) {
  bytes.append(reinterpret_cast<const char *>(&value), sizeof(value));
}

int64_t byteSize(ElementType type, ArrayRef<int64_t> shape) {
  bool isPacked = type.bits() < CHAR_BIT;
  int64_t size = isPacked ? type.bits() : sizeOf(type.dtype);
  for (int64_t extent : shape)
    if (extent < 0 || llvm::MulOverflow(size, extent, size))
      throw ReadFailure("the shape [{}] is impossible", fmt::join(shape, ", "));
  return isPacked ? llvm::divideCeilSigned(size, CHAR_BIT) : size;
}

/// The low `bits` bits of each code, one after another from the low end of the first byte.
std::string packCodes(ArrayRef<int64_t> codes, int64_t bits) {
  std::string bytes(llvm::divideCeil(codes.size() * bits, CHAR_BIT), 0);
  for (int64_t bit = 0; bit < std::ssize(codes) * bits; ++bit) {
    char &byte = bytes[bit / CHAR_BIT];
    byte = static_cast<char>(byte | ((codes[bit / bits] >> (bit % bits) & 1) << (bit % CHAR_BIT)));
  }
  return bytes;
}

} // namespace

/// The fields that can hold the elements.
struct TensorReader::Storage {
  /// A packed list of floats is their bytes, so it needs no copy either.
  template <typename Field>
  void addReals(Message<Field> &message, DType dtype) {
    realType = dtype;
    if (message.isPacked() && reals.empty() && copiedReals.empty()) {
      reals = message.bytes();
      return;
    }
    copiedReals += std::exchange(reals, {});
    if (message.isPacked())
      copiedReals += message.bytes();
    else if (dtype == DType::F32)
      appendBytes(copiedReals, message.real());
    else
      appendBytes(copiedReals, message.wideReal());
  }

  StringRef raw;
  StringRef reals;
  std::string copiedReals;
  std::optional<DType> realType;
  std::vector<int64_t> integers;
  bool isExternal = false;
  llvm::StringMap<StringRef> externalKeys;
};

StoredTensor TensorReader::read(StringRef bytes) {
  StoredTensor tensor;
  Storage storage;
  for (Message<TensorField> message(bytes, "TensorProto"); message.next();) {
    switch (message.field()) {
    case TensorField::Dims:
      message.appendIntegers(tensor.shape);
      break;
    case TensorField::DataType:
      tensor.elementType = message.integer();
      break;
    case TensorField::Segment:
      throw ReadFailure("tensors that are stored in segments are not supported");
    case TensorField::FloatData:
      storage.addReals(message, DType::F32);
      break;
    case TensorField::DoubleData:
      storage.addReals(message, DType::F64);
      break;
    case TensorField::Int32Data:
    case TensorField::Int64Data:
    case TensorField::Uint64Data:
      message.appendIntegers(storage.integers);
      break;
    case TensorField::Name:
      tensor.name = message.text();
      break;
    case TensorField::RawData:
      storage.raw = message.bytes();
      break;
    case TensorField::ExternalData:
      storage.externalKeys.insert(readEntry(message.bytes()));
      break;
    case TensorField::DataLocation:
      storage.isExternal = message.integer() != 0;
      break;
    }
  }

  std::optional<ElementType> type = elementTypeNumbered(tensor.elementType);
  if (!type)
    return tensor;
  try {
    int64_t size = byteSize(*type, tensor.shape);
    tensor.blob = storage.isExternal ? external(storage, size) : embedded(storage, *type);
    if (tensor.blob->size() != size)
      throw ReadFailure("{}[{}] needs {} bytes, but there are {}", type->name(),
                        fmt::join(tensor.shape, ", "), size, tensor.blob->size());
  } catch (ReadFailure &failure) {
    failure.text = fmt::format("tensor \"{}\": {}", tensor.name, failure.text);
    throw;
  }
  return tensor;
}

BlobRef TensorReader::embedded(const Storage &storage, ElementType type) {
  DType dtype = type.dtype;
  if ((storage.realType && storage.realType != dtype) ||
      (isFloat(dtype) && !isHalf(dtype) && !storage.integers.empty()))
    throw ReadFailure("its elements are not stored as {}", type.name());
  StringRef view = storage.raw.empty() ? storage.reals : storage.raw;
  if (!view.empty() && file)
    return valueOrThrow(file->blobAt(view.data() - file->contents().data(), std::ssize(view)));
  if (!view.empty())
    return Blob::inMemory(Bytes(Bytes(), reinterpret_cast<const std::byte *>(view.data())),
                          std::ssize(view));

  auto copy = std::make_shared<std::string>(storage.copiedReals);
  // The list of integers holds the bits of small floats. Codes of 2 and 4 bits come packed into
  // bytes, and those of 6 bits come one by one.
  if (type.bits() < CHAR_BIT && CHAR_BIT % type.bits() != 0)
    *copy = packCodes(storage.integers, type.bits());
  else
    withCppType(isHalf(dtype) ? DType::U16 : dtype, [&]<typename T>(T) {
      for (int64_t value : storage.integers)
        appendBytes(*copy, static_cast<T>(value));
    });
  return Blob::inMemory(Bytes(copy, reinterpret_cast<const std::byte *>(copy->data())),
                        std::ssize(*copy));
}

BlobRef TensorReader::external(const Storage &storage, int64_t size) {
  namespace path = llvm::sys::path;
  StringRef location = storage.externalKeys.lookup("location");
  if (!file)
    throw ReadFailure("its data is in the file \"{}\"; give the model's path rather than its bytes",
                      location);
  // Symbolic links may lead anywhere: a hub's cache is made of them.
  if (location.empty() || location.contains('\0') || path::is_absolute(location) ||
      std::find(path::begin(location), path::end(location), "..") != path::end(location))
    throw ReadFailure("its external data must be a file within the model's folder, not \"{}\"",
                      location);

  auto number = [&](StringRef key, int64_t value) {
    auto found = storage.externalKeys.find(key);
    if (found != storage.externalKeys.end() && found->second.getAsInteger(10, value))
      throw ReadFailure("the {} of its external data is \"{}\", not a number", key, found->second);
    return value;
  };
  std::shared_ptr<InputFile> &source = externalFiles[location];
  if (!source) {
    llvm::SmallString<256> full(path::parent_path(file->path()));
    path::append(full, location);
    source = valueOrThrow(InputFile::peek(full));
    if (isLfsPointer(source->contents()))
      throw ReadFailure("\"{}\" is {}", location, lfsAdvice);
  }
  return valueOrThrow(source->blobAt(number("offset", 0), number("length", size)));
}

} // namespace tw::onnx
