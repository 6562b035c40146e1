// A .npz file is a zip archive with one .npy file for each array.

#include "tools/cli/Npz.h"

#include "ir/support/Error.h"
#include "ir/support/LfsPointer.h"
#include "ir/support/Try.h"
#include "tools/cli/Npy.h"

#include "llvm/Support/MemoryBuffer.h"

#include <minizip/unzip.h>

namespace tw::cli {
namespace {

Expected<std::string> currentName(unzFile archive) {
  std::string name(UINT16_MAX, '\0');
  unz_file_info64 info;
  if (unzGetCurrentFileInfo64(archive, &info, name.data(), name.size(), nullptr, 0, nullptr, 0) !=
      UNZ_OK)
    return makeError(ErrorKind::Input, "its list of arrays is damaged");
  return name.substr(0, info.size_filename);
}

/// Memory grows with what the entry holds, and not with the size that it claims.
Expected<Tensor> currentArray(unzFile archive) {
  constexpr unsigned chunk = 1 << 16;
  std::string bytes;
  int status = unzOpenCurrentFile(archive);
  for (bool hasMore = status == UNZ_OK; hasMore; hasMore = status > 0) {
    size_t size = bytes.size();
    bytes.resize(size + chunk);
    status = unzReadCurrentFile(archive, &bytes[size], chunk);
    bytes.resize(size + std::max(status, 0));
  }
  // Closing compares the checksum.
  if (status != UNZ_OK || unzCloseCurrentFile(archive) != UNZ_OK)
    return makeError(ErrorKind::Input, "it is damaged, or not compressed as NumPy does it");
  return parseNpy(bytes);
}

Expected<NamedArrays> readArrays(StringRef path) {
  // LLVM reads a slice this short, and would map the whole file.
  constexpr uint64_t startBytes = 1024;
  auto file = llvm::MemoryBuffer::getFileSlice(path, startBytes, 0);
  if (!file)
    return makeError(ErrorKind::System, "{}", file.getError().message());
  StringRef bytes = (*file)->getBuffer();
  if (isLfsPointer(bytes))
    return makeError(ErrorKind::Input, "it is {}", lfsAdvice);
  // An archive of nothing starts with its last record, where minizip does not find it.
  if (bytes.starts_with("PK\5\6"))
    return NamedArrays();
  std::unique_ptr<void, decltype(&unzClose)> owner(unzOpen64(path.str().c_str()), unzClose);
  unzFile archive = owner.get();
  unz_global_info64 info;
  if (unzGetGlobalInfo64(archive, &info) != UNZ_OK)
    return makeError(ErrorKind::Input,
                     "it is truncated, or not a .npz file; write it with numpy.savez");

  NamedArrays arrays;
  for (uint64_t number = 0; number < info.number_entry; ++number) {
    if (number > 0 && unzGoToNextFile(archive) != UNZ_OK)
      return makeError(ErrorKind::Input, "its list of arrays is damaged");
    std::string entry = TW_TRY(currentName(archive));
    StringRef name = entry;
    name.consume_back(".npy");
    Expected<Tensor> array = currentArray(archive);
    if (!array)
      return makeError(ErrorKind::Input, "array \"{}\": {}", name, toString(array.takeError()));
    arrays.emplace_back(name, std::move(*array));
  }
  return arrays;
}

} // namespace

bool isNpz(StringRef path) { return path.ends_with_insensitive(".npz"); }

Expected<NamedArrays> readNpz(StringRef path) {
  Expected<NamedArrays> arrays = readArrays(path);
  if (arrays)
    return arrays;
  CompileError error = takeError(arrays.takeError());
  return makeError(error.kind, "cannot read {}: {}", path, error.text);
}

} // namespace tw::cli
