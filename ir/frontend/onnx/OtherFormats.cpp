#include "ir/frontend/onnx/OtherFormats.h"

#include "ir/dialect/Dialect.h"
#include "ir/support/Error.h"
#include "ir/support/LfsPointer.h"

#include "llvm/ADT/StringExtras.h"

#include <array>

namespace tw::onnx {
namespace {

using namespace std::string_view_literals;

struct Format {
  size_t offset;
  std::string_view magic, name, advice;
};

constexpr std::string_view exportIt = "export the model to ONNX first";
constexpr std::string_view decompressIt = "decompress it first";

// A FlatBuffers file starts with a small offset in four bytes. Its upper half belongs to the magic
// here, because the name of an ONNX file's producer starts at byte 4 too, and may be "ORTModule".
constexpr auto formats = std::to_array<Format>({
    // Eight bytes hold the length of a header, which is a JSON object.
    {4, "\0\0\0\0{"sv, "a safetensors file of weights", exportIt},
    {0, "GGUF", "a GGUF file", exportIt},
    {0, "PK\3\4", "a zip archive, such as a PyTorch checkpoint", exportIt},
    {0, "\x89HDF", "an HDF5 file, such as a Keras model", exportIt},
    {2, "\0\0TFL3"sv, "a TensorFlow Lite model", exportIt},
    {2, "\0\0ORTM"sv, "a file in ONNX Runtime's .ort format",
     "give the .onnx file that it was converted from"},
    {0, "\x1f\x8b", "a file compressed with gzip", decompressIt},
    {0, "BZh", "a file compressed with bzip2", decompressIt},
    {0, "\xfd\x37zXZ", "a file compressed with xz", decompressIt},
    {0, "\x28\xb5\x2f\xfd", "a file compressed with Zstandard", decompressIt},
    {257, "ustar\0"sv, "a tar archive", "unpack it first"},
    {257, "ustar  \0"sv, "a tar archive", "unpack it first"},
});

/// The start of `bytes` if that is text, and otherwise nothing. The tags in an ONNX model's first
/// bytes are control characters. Without its zero bytes, UTF-16 shows the same keywords as UTF-8.
std::string leadingText(StringRef bytes) {
  constexpr size_t inspectedBytes = 4096;
  std::string start = bytes.take_front(inspectedBytes).str();
  std::erase(start, 0);
  auto isControl = [](char byte) {
    return llvm::isASCII(byte) && !llvm::isPrint(byte) && !llvm::isSpace(byte);
  };
  return llvm::any_of(start, isControl) ? "" : start;
}

} // namespace

std::optional<std::string> describeOtherFormat(StringRef bytes) {
  if (isLfsPointer(bytes))
    return std::string(lfsAdvice);
  for (const Format &format : formats)
    if (bytes.substr(format.offset).starts_with(format.magic))
      return fmt::format("{}, not an ONNX model; {}", format.name, format.advice);

  std::string start = leadingText(bytes);
  StringRef text = start;
  if (text.contains("tw.graph") || text.contains("tw.kernel"))
    return "IR text, not an ONNX model; give it as a file whose name ends in .mlir";
  // ONNX's own syntax, and the text and JSON forms of protocol buffers.
  for (StringRef word : {"ir_version", "irVersion", "opset_import", "op_type", "opType", ") => ("})
    if (text.contains(word))
      return "ONNX in a text format; load it with the onnx package, and save it as a binary .onnx "
             "file";
  return std::nullopt;
}

} // namespace tw::onnx
