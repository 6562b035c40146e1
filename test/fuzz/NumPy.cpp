// Fuzzes the readers of .npy and .npz files.

#include "test/fuzz/Fuzzer.h"
#include "tools/cli/Npy.h"
#include "tools/cli/Npz.h"

#include <sys/mman.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  llvm::StringRef bytes(reinterpret_cast<const char *>(data), size);
  llvm::consumeError(tw::cli::parseNpy(bytes).takeError());
  if (!bytes.starts_with("PK"))
    return 0;
  static const int file = ::memfd_create("archive", 0);
  if (::ftruncate(file, 0) != 0 || ::pwrite(file, data, size, 0) != std::ssize(bytes))
    std::abort();
  llvm::consumeError(tw::cli::readNpz(fmt::format("/proc/self/fd/{}", file)).takeError());
  return 0;
}
