// An entry is a file named by its key. It holds a checksum of the key and of the rest, and then
// each artifact after its length. It is renamed into place whole, so no one takes a lock.

#include "codegen/driver/CompileCache.h"

#include "codegen/driver/BuildId.h"
#include "ir/support/Error.h"
#include "ir/support/InputFile.h"
#include "ir/support/Try.h"
#include "ir/support/WriteFile.h"

#include "llvm/ADT/SmallString.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/BLAKE3.h"
#include "llvm/Support/DataExtractor.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

namespace tw {
namespace {

namespace fs = llvm::sys::fs;

constexpr uint32_t defaultMegabytes = 256;
/// Each miss lists the folder, which at this size takes a few milliseconds.
constexpr size_t maxEntries = 2048;
constexpr llvm::StringLiteral extension = ".twcode";
constexpr size_t digestBytes = 16;

std::string digestOf(StringRef first, StringRef second) {
  llvm::BLAKE3 hash;
  hash.update(first);
  hash.update(second);
  return llvm::toHex(hash.final<digestBytes>(), /*LowerCase=*/true);
}

std::string describe(const Target &target) {
  const auto &[name, vectorBytes, vectorRegisters, l1Bytes, l2Bytes, gpu, precision, hasByteDot,
               hasBf16Dot, hasMatrixTiles] = target;
  std::string text =
      fmt::format("{} {} {} {} {} {} {} {} {}", name, vectorBytes, vectorRegisters, l1Bytes,
                  l2Bytes, static_cast<int>(precision), hasByteDot, hasBf16Dot, hasMatrixTiles);
  if (!gpu)
    return text;
  const auto &[language, maxGroupSize, sharedBytes, parameterBytes, hasF64, capability, hasWgmma,
               dynamicSharedBytes, multiprocessors] = *gpu;
  return fmt::format("{} {} {} {} {} {} {} {} {} {}", text, static_cast<int>(language),
                     maxGroupSize, sharedBytes, parameterBytes, hasF64, capability, hasWgmma,
                     dynamicSharedBytes, multiprocessors);
}

/// Every option has had its effect on the kernels by now, so none can be missed.
std::string keyOf(ModuleOp module, ArrayRef<std::string> symbols, const Target &target,
                  StringRef more) {
  std::string text;
  llvm::raw_string_ostream os(text);
  os << describe(target) << '\n' << more.size() << ' ' << more;
  for (const std::string &symbol : symbols)
    os << symbol.size() << ' ' << symbol << '\n';
  for (auto kernel : module.getOps<KernelOp>())
    kernel->print(os, mlir::OpPrintingFlags().useLocalScope().assumeVerified());
  return digestOf(buildId(), text);
}

class Cache {
public:
  /// Nothing if the cache is off.
  static Expected<std::optional<Cache>> open();

  std::optional<Artifacts> find(StringRef key) const;
  void insert(StringRef key, const Artifacts &artifacts) const;

  std::string folder;
  uint64_t maxBytes;

private:
  std::string pathOf(StringRef key) const { return fmt::format("{}/{}{}", folder, key, extension); }
  void dropOldest() const;
};

StringRef environment(const char *name) { return ::secure_getenv(name); }

/// Empty if there is none. A relative path would put code into the working folder, so it counts as
/// no path, as the XDG Base Directory Specification says.
llvm::SmallString<256> defaultFolder() {
  namespace path = llvm::sys::path;
  llvm::SmallString<256> folder = environment("XDG_CACHE_HOME");
  if (!path::is_absolute(folder)) {
    if (!path::home_directory(folder) || !path::is_absolute(folder))
      return {};
    path::append(folder, ".cache");
  }
  path::append(folder, "tenweld");
  return folder;
}

/// Entries are code, so only a folder or a file that no one else can write to will do.
bool isTrusted(const llvm::Twine &path) {
  fs::file_status status;
  return !fs::status(path, status) && status.getUser() == ::geteuid() &&
         (status.permissions() & (fs::group_write | fs::others_write)) == fs::no_perms;
}

Expected<std::optional<Cache>> Cache::open() {
  uint32_t megabytes = defaultMegabytes;
  if (StringRef text = environment("TENWELD_CACHE_MB");
      !text.empty() && text.getAsInteger(10, megabytes))
    return makeError(ErrorKind::Usage,
                     "TENWELD_CACHE_MB is \"{}\"; set it to a whole number, or to 0 for no cache",
                     text);
  llvm::SmallString<256> folder = environment("TENWELD_CACHE_DIR");
  if (folder.empty())
    folder = defaultFolder();
  if (megabytes == 0 || folder.empty() || buildId().empty())
    return std::nullopt;
  if (fs::create_directories(folder, /*IgnoreExisting=*/true, fs::owner_all) || !isTrusted(folder))
    return std::nullopt;
  return Cache{folder.str().str(), uint64_t{megabytes} << 20};
}

std::optional<Artifacts> Cache::find(StringRef key) const {
  std::string path = pathOf(key);
  if (!isTrusted(path))
    return std::nullopt;
  std::optional<std::shared_ptr<InputFile>> file = llvm::expectedToOptional(InputFile::open(path));
  if (!file)
    return std::nullopt;
  StringRef payload = (*file)->contents().substr(2 * digestBytes);
  if (!(*file)->contents().starts_with(digestOf(key, payload)))
    return std::nullopt;

  Artifacts artifacts;
  llvm::DataExtractor reader(payload, /*IsLittleEndian=*/true, sizeof(uint64_t));
  llvm::DataExtractor::Cursor cursor(0);
  while (cursor && !reader.eof(cursor))
    artifacts.push_back(reader.getBytes(cursor, reader.getU64(cursor)).str());
  if (llvm::errorToBool(cursor.takeError()))
    return std::nullopt;
  ::utimensat(AT_FDCWD, path.c_str(), nullptr, 0); // It is now the latest used.
  return artifacts;
}

void Cache::insert(StringRef key, const Artifacts &artifacts) const {
  std::string payload;
  for (const std::string &artifact : artifacts) {
    uint64_t size = artifact.size();
    payload.append(reinterpret_cast<const char *>(&size), sizeof(size)).append(artifact);
  }
  if (payload.size() < maxBytes &&
      !llvm::errorToBool(writeFile(pathOf(key), {digestOf(key, payload), payload},
                                   Durability::Process, Access::OwnerOnly)))
    dropOldest();
}

// LLVM's `pruneCache` does much the same, but may print or end the process.
void Cache::dropOldest() const {
  struct Entry {
    llvm::sys::TimePoint<> lastUsed;
    uint64_t bytes;
    std::string path;
  };
  std::vector<Entry> entries;
  std::error_code code;
  for (fs::directory_iterator file(folder, code), end; !code && file != end; file.increment(code))
    if (StringRef(file->path()).ends_with(extension))
      if (llvm::ErrorOr<fs::basic_file_status> status = file->status())
        entries.push_back({status->getLastModificationTime(), status->getSize(), file->path()});

  std::ranges::sort(entries, std::greater(), &Entry::lastUsed);
  uint64_t total = 0;
  for (auto [position, entry] : llvm::enumerate(entries)) {
    total += entry.bytes;
    if (total > maxBytes || position >= maxEntries)
      ::unlink(entry.path.c_str());
  }
}

} // namespace

Expected<Artifacts> compileCached(ModuleOp module, ArrayRef<std::string> symbols,
                                  const Target &target,
                                  llvm::function_ref<Expected<Artifacts>()> compile,
                                  StringRef more) {
  std::optional<Cache> cache = TW_TRY(Cache::open());
  if (!cache)
    return compile();
  std::string key = keyOf(module, symbols, target, more);
  if (std::optional<Artifacts> found = cache->find(key))
    return std::move(*found);
  Expected<Artifacts> artifacts = compile();
  if (artifacts)
    cache->insert(key, *artifacts);
  return artifacts;
}

} // namespace tw
