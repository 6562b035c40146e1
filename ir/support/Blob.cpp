#include "ir/support/Blob.h"

#include "ir/support/CancellationPoint.h"
#include "ir/support/Error.h"
#include "ir/support/Tensor.h"
#include "ir/support/Try.h"
#include "ir/support/WeightMemory.h"

#include <sys/mman.h>

namespace tw {

/// For bytes that are usually packed and then dropped. They would leave holes in the memory for
/// weights, and `malloc` would keep a whole model's worth of them.
static llvm::Expected<std::shared_ptr<std::byte>> allocateBriefly(int64_t size) {
  constexpr int64_t worthPages = int64_t{128} << 10;
  void *start = size < worthPages ? MAP_FAILED
                                  : ::mmap(nullptr, size, PROT_READ | PROT_WRITE,
                                           MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED)
    return allocateBytes(size);
  ::madvise(start, size, MADV_HUGEPAGE);
  return std::shared_ptr<std::byte>(static_cast<std::byte *>(start),
                                    [size](std::byte *pages) { ::munmap(pages, size); });
}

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
  TW_TRY(checkNotCancelled());
  if (lossless)
    return own();
  if (fetch) {
    std::shared_ptr<std::byte> bytes = TW_TRY(allocateBriefly(numBytes));
    TW_TRY(fetch(bytes.get()));
    fetch = nullptr;
    plain = std::move(bytes);
    isPrivate = true;
  }
  return plain;
}

llvm::Expected<Bytes> Blob::own() {
  if (Bytes existing = owned.lock())
    return existing;
  TW_TRY(checkNotCancelled());
  std::shared_ptr<std::byte> copy = TW_TRY(allocateWeight(numBytes));
  if (lossless) {
    restore(lossless.get(), copy.get());
  } else {
    if (!fetch)
      std::copy_n(plain.get(), numBytes, copy.get());
    else
      TW_TRY(fetch(copy.get()));
    fetch = nullptr;
    plain = copy;
  }
  owned = copy;
  return std::move(copy);
}

llvm::Expected<Bytes> Blob::packed(llvm::StringRef key, int64_t size, const Convert &pack,
                                   Convert unpack) {
  if (Bytes existing = forms.lookup(key).lock())
    return existing;
  Bytes source = TW_TRY(read());
  std::shared_ptr<std::byte> form = TW_TRY(allocateWeight(size));
  pack(source.get(), form.get());
  forms[key] = form;
  if (unpack && !lossless) {
    lossless = form;
    restore = std::move(unpack);
    plain.reset();
  }
  return std::move(form);
}

llvm::Expected<std::shared_ptr<Blob>> Blob::derived(llvm::StringRef key, Derive make) {
  if (auto existing = derivatives.find(key); existing != derivatives.end())
    return existing->second;
  Bytes source = TW_TRY(read());
  llvm::Expected<std::shared_ptr<Blob>> made = make(source.get());
  if (made)
    derivatives[key] = *made;
  return made;
}

void Blob::dropUntilNeeded(Fetch again) {
  if (lossless)
    return;
  fetch = std::move(again);
  plain.reset();
  isPrivate = true;
}

llvm::Error Blob::detach() {
  return lossless || isPrivate ? llvm::Error::success() : own().takeError();
}

} // namespace tw
