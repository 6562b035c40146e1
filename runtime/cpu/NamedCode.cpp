// The library is the least that the dynamic linker takes. An address equals its offset in the file:
//
//   headers | padding | code | symbols | names

#include "runtime/cpu/NamedCode.h"

#include "runtime/support/OpenFile.h"

#include <dlfcn.h>
#include <elf.h>
#include <link.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <fstream>
#include <utility>

namespace tw::rt {
namespace {

/// The largest that Linux uses on either processor.
constexpr uint64_t pageBytes = 1 << 16;
constexpr uint64_t codeStart = pageBytes;
#ifdef __aarch64__
constexpr Elf64_Half processor = EM_AARCH64;
#else
constexpr Elf64_Half processor = EM_X86_64;
#endif

enum Section : uint8_t { Null, Text, Symbols, Names, SectionCount };

struct Headers {
  Elf64_Ehdr file;
  std::array<Elf64_Phdr, 4> segments;
  std::array<Elf64_Shdr, SectionCount> sections;
  std::array<Elf64_Dyn, 3> dynamic;
};

std::string libraryOf(const MachineCode &code) {
  std::string names(1, '\0');
  auto addName = [&](std::string_view name) {
    auto position = static_cast<Elf64_Word>(names.size());
    names.append(name).push_back('\0');
    return position;
  };
  // A function reaches up to the next one.
  std::map<uint64_t, std::string_view, std::greater<>> lastFirst;
  for (const auto &[name, offset] : code.entries)
    lastFirst[offset] = name;
  std::vector<Elf64_Sym> symbols(1);
  for (uint64_t end = code.bytes.size(); auto [offset, name] : lastFirst)
    symbols.push_back({addName(name), ELF64_ST_INFO(STB_GLOBAL, STT_FUNC), STV_DEFAULT, Text,
                       codeStart + offset, std::exchange(end, offset) - offset});

  uint64_t codeBytes = code.bytes.size();
  uint64_t symbolsStart = codeStart + (codeBytes + 7) / 8 * 8;
  uint64_t symbolBytes = symbols.size() * sizeof(Elf64_Sym);
  uint64_t dynamicStart = offsetof(Headers, dynamic);
  uint64_t dynamicBytes = sizeof(Headers::dynamic);
  Headers headers{
      .file = {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
               .e_type = ET_DYN,
               .e_machine = processor,
               .e_version = EV_CURRENT,
               .e_phoff = offsetof(Headers, segments),
               .e_shoff = offsetof(Headers, sections),
               .e_ehsize = sizeof(Elf64_Ehdr),
               .e_phentsize = sizeof(Elf64_Phdr),
               .e_phnum = sizeof(Headers::segments) / sizeof(Elf64_Phdr),
               .e_shentsize = sizeof(Elf64_Shdr),
               .e_shnum = SectionCount,
               .e_shstrndx = Names},
      .segments = {{{PT_LOAD, PF_R | PF_W, 0, 0, 0, sizeof(Headers), sizeof(Headers), pageBytes},
                    {PT_LOAD, PF_R | PF_X, codeStart, codeStart, codeStart, codeBytes, codeBytes,
                     pageBytes},
                    {PT_DYNAMIC, PF_R | PF_W, dynamicStart, dynamicStart, dynamicStart,
                     dynamicBytes, dynamicBytes, 8},
                    // Without this one, the dynamic linker would make every stack executable.
                    {PT_GNU_STACK, PF_R | PF_W}}},
      .sections = {{{},
                    {addName(".text"), SHT_PROGBITS, SHF_ALLOC | SHF_EXECINSTR, codeStart,
                     codeStart, codeBytes},
                    {addName(".symtab"), SHT_SYMTAB, 0, 0, symbolsStart, symbolBytes, Names, 1, 8,
                     sizeof(Elf64_Sym)},
                    {addName(".strtab"), SHT_STRTAB, 0, 0, symbolsStart + symbolBytes,
                     names.size()}}},
      // The dynamic linker needs both entries, but looks nothing up without a hash table.
      .dynamic = {{{DT_SYMTAB}, {DT_STRTAB}, {DT_NULL}}}};

  std::string library(reinterpret_cast<const char *>(&headers), sizeof(headers));
  library.resize(codeStart);
  library.append(code.bytes).resize(symbolsStart);
  return library.append(reinterpret_cast<const char *>(symbols.data()), symbolBytes) + names;
}

} // namespace

FailureOr<Mapping> loadWithNames(const MachineCode &code, const char *folder) {
  auto refuse = [&](std::string_view reason) {
    return fail(TW_ERROR_SYSTEM, "cannot load kernels from \"{}\", which {} names: {}", folder,
                symbolsVariable, reason);
  };
  // Any failure here shows when the file is made.
  std::error_code ignored;
  std::filesystem::create_directories(folder, ignored);
  std::string path = std::filesystem::absolute(folder, ignored) / "kernels-XXXXXX.so";
  int descriptor = ::mkstemps(path.data(), sizeof(".so") - 1);
  if (descriptor < 0 || ::close(descriptor) != 0 ||
      !(std::ofstream(path, std::ios::binary) << libraryOf(code) << std::flush))
    return refuse(lastSystemError());

  // `dlopen` would replace $LIB, $ORIGIN or $PLATFORM in a path, so a path with a dollar sign is
  // reached through a descriptor. That stays open, which keeps its name for this library alone. A
  // debugger opens the name too, so it has the process's number in place of "self".
  std::shared_ptr<OpenFile> file;
  if (path.find('$') != std::string::npos) {
    file = TW_RT_TRY(OpenFile::open(path.c_str()));
    path = std::filesystem::canonical("/proc/self/fd", ignored) / std::to_string(file->descriptor);
  }
  void *handle = ::dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  link_map *loaded = nullptr;
  if (!handle || ::dlinfo(handle, RTLD_DI_LINKMAP, static_cast<void *>(&loaded)) != 0)
    return refuse(::dlerror());
  const std::byte *start =
      reinterpret_cast<std::byte *>(loaded->l_ld) - offsetof(Headers, dynamic) + codeStart;
  auto unload = [handle, file](const std::byte *) { ::dlclose(handle); };
  return Mapping{{start, unload}, code.bytes.size()};
}

} // namespace tw::rt
