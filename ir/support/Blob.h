// The bytes of weights. They stay outside the IR, which only points at them.

#pragma once

#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/Error.h"

#include <cstddef>
#include <functional>
#include <memory>
#include <string>

namespace tw {

/// Read-only bytes that stay valid for as long as the pointer is held.
using Bytes = std::shared_ptr<const std::byte>;

class InputFile;

/// One weight's bytes, and the packed forms made from them. A JIT model keeps its blobs, so that
/// the executables that it compiles later share one copy of each form. Not thread-safe.
class Blob {
public:
  /// Bytes that `bytes` keeps alive, or that the caller keeps alive until `detach`.
  static std::shared_ptr<Blob> inMemory(Bytes bytes, int64_t size);
  /// Bytes that `fetch` writes when they are first needed.
  using Fetch = std::function<llvm::Error(std::byte *to)>;
  static std::shared_ptr<Blob> deferred(Fetch fetch, int64_t size);

  int64_t size() const { return numBytes; }
  /// The file that the bytes came from, or nothing for a blob made in memory.
  llvm::StringRef path() const { return filePath; }
  int64_t offset() const { return fileOffset; }
  void setOrigin(std::string path, int64_t offset) {
    filePath = std::move(path);
    fileOffset = offset;
  }
  /// Promises that nobody else can change or free the bytes, so that `detach` need not copy them.
  void markAsPrivate() { isPrivate = true; }

  /// The bytes wherever they are now, at any alignment. For use while compiling.
  llvm::Expected<Bytes> read();
  /// An aligned copy that does not depend on the source. For use by an executable.
  llvm::Expected<Bytes> own();

  /// Writes a form of `size` bytes from the plain bytes, or the plain bytes from that form.
  using Convert = std::function<void(const std::byte *from, std::byte *to)>;
  /// The form named `key`, made by `pack` unless someone still holds it. If the form loses nothing,
  /// pass `unpack`: the blob then keeps that form in place of the plain bytes.
  llvm::Expected<Bytes> packed(llvm::StringRef key, int64_t size, const Convert &pack,
                               Convert unpack);

  using Derive = llvm::function_ref<llvm::Expected<std::shared_ptr<Blob>>(const std::byte *plain)>;
  /// The weight named `key` that `make` computes from this one, such as a narrower copy. What it
  /// returns, null included, is kept for later calls.
  llvm::Expected<std::shared_ptr<Blob>> derived(llvm::StringRef key, Derive make);

  /// Lets go of the plain bytes, which `again` can write without the file or the caller's memory.
  void dropUntilNeeded(Fetch again);

  /// Ends the dependence on the file or the caller's memory, by a copy if no form can stand in.
  llvm::Error detach();

private:
  int64_t numBytes = 0;
  std::string filePath;
  int64_t fileOffset = 0;

  bool isPrivate = false;
  /// Null once the bytes have been fetched.
  Fetch fetch;
  /// The plain bytes, unless they have yet to be fetched or `lossless` stands in for them.
  Bytes plain;
  std::weak_ptr<const std::byte> owned;
  Bytes lossless;
  Convert restore;
  llvm::StringMap<std::weak_ptr<const std::byte>> forms;
  llvm::StringMap<std::shared_ptr<Blob>> derivatives;
};

} // namespace tw
