#include "ir/Blob.h"

#include "ir/Cancellation.h"
#include "ir/Error.h"
#include "ir/Tensor.h"
#include "ir/WeightMemory.h"

namespace tw {

std::shared_ptr<Blob> Blob::inMemory(Bytes bytes, int64_t size) {
  auto blob = std::make_shared<Blob>();
  blob->plain = std::move(bytes);
  blob->numBytes = size;
  return blob;
}

std::shared_ptr<Blob> Blob::deferred(Fetch fetch, int64_t size) {
  std::shared_ptr<Blob> blob = inMemory(nullptr, size);
  blob->fetch = std::move(fetch);
  return blob;
}

llvm::Expected<Bytes> Blob::read() {
  if (llvm::Error error = checkNotCancelled())
    return error;
  if (lossless)
    return own();
  if (fetch) {
    // These bytes are usually packed and dropped. In the memory for weights they would leave holes.
    llvm::Expected<std::shared_ptr<std::byte>> bytes = allocateBytes(numBytes);
    if (!bytes)
      return bytes.takeError();
    if (llvm::Error error = fetch(bytes->get()))
      return error;
    fetch = nullptr;
    plain = std::move(*bytes);
  }
  return plain;
}

llvm::Expected<Bytes> Blob::own() {
  if (Bytes existing = owned.lock())
    return existing;
  if (llvm::Error error = checkNotCancelled())
    return error;
  llvm::Expected<std::shared_ptr<std::byte>> copy = allocateWeight(numBytes);
  if (!copy)
    return copy.takeError();
  if (lossless) {
    restore(lossless.get(), copy->get());
  } else {
    if (!fetch)
      std::copy_n(plain.get(), numBytes, copy->get());
    else if (llvm::Error error = fetch(copy->get()))
      return error;
    fetch = nullptr;
    plain = *copy;
  }
  owned = *copy;
  return std::move(*copy);
}

llvm::Expected<Bytes> Blob::packed(llvm::StringRef key, int64_t size, const Convert &pack,
                                   Convert unpack) {
  if (Bytes existing = forms.lookup(key).lock())
    return existing;
  llvm::Expected<Bytes> source = read();
  if (!source)
    return source.takeError();
  llvm::Expected<std::shared_ptr<std::byte>> form = allocateWeight(size);
  if (!form)
    return form.takeError();
  pack(source->get(), form->get());
  forms[key] = *form;
  if (unpack && !lossless) {
    lossless = *form;
    restore = std::move(unpack);
    plain.reset();
  }
  return std::move(*form);
}

llvm::Expected<std::shared_ptr<Blob>> Blob::derived(llvm::StringRef key, Derive make) {
  if (auto existing = derivatives.find(key); existing != derivatives.end())
    return existing->second;
  llvm::Expected<Bytes> source = read();
  if (!source)
    return source.takeError();
  llvm::Expected<std::shared_ptr<Blob>> made = make(source->get());
  if (made)
    derivatives[key] = *made;
  return made;
}

llvm::Error Blob::detach() { return lossless ? llvm::Error::success() : own().takeError(); }

} // namespace tw
