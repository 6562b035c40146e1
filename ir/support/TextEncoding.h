// Text files as Windows writes them: its editors start UTF-8 with a byte-order mark, and its shell
// redirects into UTF-16.

#pragma once

#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/ConvertUTF.h"
#include "llvm/Support/MemoryBuffer.h"

namespace tw {

/// A copy of `text` in plain UTF-8 that ends in a zero, as MLIR's lexer needs. UTF-16 that is not
/// valid stays as it is, and the lexer refuses it.
inline std::unique_ptr<llvm::MemoryBuffer> decodeText(llvm::StringRef text, llvm::StringRef path) {
  std::string converted;
  if (llvm::ArrayRef<char> bytes(text.data(), text.size());
      llvm::hasUTF16ByteOrderMark(bytes) && llvm::convertUTF16ToUTF8String(bytes, converted))
    text = converted;
  text.consume_front("\xEF\xBB\xBF");
  return llvm::MemoryBuffer::getMemBufferCopy(text, path);
}

} // namespace tw
