// `TensorProto` messages into blobs.

#pragma once

#include "ir/frontend/onnx/Encodings.h"
#include "ir/frontend/onnx/ModelData.h"

namespace tw::onnx {

/// Throws as `Message` does.
class TensorReader {
public:
  /// `file` holds the messages, or is null if the caller's memory does.
  explicit TensorReader(std::shared_ptr<InputFile> file) : file(std::move(file)) {}

  /// Elements that are stored as plain bytes are neither copied nor touched.
  StoredTensor read(StringRef bytes);

private:
  struct Storage;

  BlobRef embedded(const Storage &storage, ElementType type);
  BlobRef external(const Storage &storage, int64_t size);

  std::shared_ptr<InputFile> file;
  llvm::StringMap<std::shared_ptr<InputFile>> externalFiles;
};

} // namespace tw::onnx
