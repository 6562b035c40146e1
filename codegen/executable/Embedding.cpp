// The object is one section of data with no relocations. It is put together here because LLVM's
// writers would hold several copies of the weights.

#include "codegen/executable/Embedding.h"

#include "codegen/executable/Writer.h"
#include "ir/support/Error.h"
#include "ir/support/Try.h"
#include "ir/support/WriteFile.h"
#include "passes/target/Target.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/BinaryFormat/ELF.h"
#include "llvm/Support/Path.h"

namespace tw {
namespace {

namespace elf = llvm::ELF;

/// Code reaches its data by signed 32-bit offsets.
constexpr uint64_t maxEmbeddedBytes = uint64_t{1} << 31;

constexpr const char *headerTemplate =
    R"(/* Written by Tenweld {version}. Link its object file and the Tenweld runtime.
 *
{ports} */

#ifndef TENWELD_MODEL_{prefix}_H
#define TENWELD_MODEL_{prefix}_H

#include <tenweld/runtime.h>

#ifdef __cplusplus
extern "C" {{
#endif

/* The bytes of a .twm file. */
extern const unsigned char {prefix}_twm[];
extern const uint64_t {prefix}_twm_size;

/* As `tw_load_file`. The weights are used where they are. */
static inline tw_error *{prefix}_load(const tw_load_options *options, tw_model **model) {{
  static tw_load_options defaults;
  tw_load_options chosen = options ? *options : defaults;
  if (!options)
    chosen.struct_size = sizeof chosen;
  chosen.borrow = true;
  return tw_load_memory({prefix}_twm, {prefix}_twm_size, &chosen, model);
}}

#ifdef __cplusplus
}}
#endif

#endif
)";

/// A model's names can hold anything. Without these characters, none can end a comment or a line.
std::string commentText(StringRef text) {
  std::string safe;
  for (char character : text)
    safe += llvm::isPrint(character) && !StringRef("/\\?").contains(character) ? character : '_';
  return safe;
}

std::string headerFor(const rt::Package &package, StringRef prefix) {
  std::string ports;
  auto list = [&](StringRef role, ArrayRef<rt::TensorInfo> tensors) {
    for (auto [position, tensor] : llvm::enumerate(tensors))
      ports += fmt::format(" * {} {}: \"{}\" {}\n", role, position, commentText(tensor.name),
                           commentText(tensor.typeText()));
  };
  list("Input", package.inputs);
  list("Output", package.outputs);
  return fmt::format(fmt::runtime(headerTemplate), fmt::arg("version", tw_version()),
                     fmt::arg("ports", ports), fmt::arg("prefix", prefix));
}

/// A package without machine code is taken to be for x86-64.
Expected<uint16_t> machineOf(const rt::Package &package) {
  bool hasArm = false;
  bool hasX86 = false;
  for (const rt::Executable &executable : package.executables)
    if (executable.code)
      (executable.arch.starts_with(Target::aarch64) ? hasArm : hasX86) = true;
  if (hasArm && hasX86)
    return makeError(ErrorKind::Usage, "an object file is for x86-64 or for aarch64, not for both");
  return hasArm ? elf::EM_AARCH64 : elf::EM_X86_64;
}

template <typename T>
StringRef bytesOf(const T &value) {
  return {reinterpret_cast<const char *>(&value), sizeof(value)};
}

/// An ELF file is `head`, which fills a page, then the model's `size` bytes, and then `tail`.
struct ObjectFrame {
  ObjectFrame(uint16_t machine, StringRef prefix, uint64_t size);

  std::string head, tail;
};

ObjectFrame::ObjectFrame(uint16_t machine, StringRef prefix, uint64_t size) {
  enum Section : uint8_t { Null, Data, Stack, Symbols, Names, Count };
  std::string names(1, '\0');
  auto addName = [&](const llvm::Twine &name) {
    auto position = static_cast<uint32_t>(names.size());
    names += name.str() + '\0';
    return position;
  };

  constexpr uint8_t globalObject = elf::STB_GLOBAL << 4 | elf::STT_OBJECT;
  std::array<elf::Elf64_Sym, 3> symbols{{
      {},
      {addName(prefix + "_twm"), globalObject, elf::STV_DEFAULT, Data, 0, size},
      {addName(prefix + "_twm_size"), globalObject, elf::STV_DEFAULT, Data, size, sizeof(size)},
  }};
  uint64_t symbolsOffset = rt::filePageBytes + size + sizeof(size);
  uint64_t sectionsOffset = symbolsOffset + sizeof(symbols);
  std::array<elf::Elf64_Shdr, Count> sections{};
  sections[Data] = {.sh_name = addName(".rodata." + prefix + "_twm"),
                    .sh_type = elf::SHT_PROGBITS,
                    .sh_flags = elf::SHF_ALLOC,
                    .sh_offset = rt::filePageBytes,
                    .sh_size = size + sizeof(size),
                    .sh_addralign = rt::filePageBytes};
  // Without it, a linker makes the program's stack executable.
  sections[Stack] = {.sh_name = addName(".note.GNU-stack"), .sh_type = elf::SHT_PROGBITS};
  sections[Symbols] = {.sh_name = addName(".symtab"),
                       .sh_type = elf::SHT_SYMTAB,
                       .sh_offset = symbolsOffset,
                       .sh_size = sizeof(symbols),
                       .sh_link = Names,
                       .sh_info = 1, // The first global symbol.
                       .sh_addralign = alignof(elf::Elf64_Sym),
                       .sh_entsize = sizeof(elf::Elf64_Sym)};
  sections[Names] = {.sh_name = addName(".strtab"),
                     .sh_type = elf::SHT_STRTAB,
                     .sh_offset = sectionsOffset + sizeof(sections),
                     .sh_size = names.size()};

  elf::Elf64_Ehdr header{
      .e_ident = {0x7f, 'E', 'L', 'F', elf::ELFCLASS64, elf::ELFDATA2LSB, elf::EV_CURRENT},
      .e_type = elf::ET_REL,
      .e_machine = machine,
      .e_version = elf::EV_CURRENT,
      .e_shoff = sectionsOffset,
      .e_ehsize = sizeof(elf::Elf64_Ehdr),
      .e_shentsize = sizeof(elf::Elf64_Shdr),
      .e_shnum = Count,
      .e_shstrndx = Names};
  head = bytesOf(header);
  head.resize(rt::filePageBytes);
  tail = (bytesOf(size) + bytesOf(symbols) + bytesOf(sections) + names).str();
}

bool isIdentifierCharacter(char character) { return llvm::isAlnum(character) || character == '_'; }

} // namespace

std::string Embedding::prefixFor(StringRef path) {
  std::string prefix = llvm::sys::path::stem(path).str();
  std::ranges::replace_if(prefix, std::not_fn(isIdentifierCharacter), '_');
  return llvm::errorToBool(checkPrefix(prefix)) ? "model_" + prefix : prefix;
}

Error Embedding::checkPrefix(StringRef prefix) {
  if (prefix.empty() || !llvm::isAlpha(prefix.front()) ||
      !llvm::all_of(prefix, isIdentifierCharacter) || (prefix.str() + "_").starts_with("tw_"))
    return makeError(ErrorKind::Usage,
                     "the prefix \"{}\" must be a C identifier that starts with a letter, and not "
                     "with Tenweld's own tw_",
                     prefix);
  return Error::success();
}

Error Embedding::write(const rt::Package &package) const {
  uint16_t machine = TW_TRY(machineOf(package));
  PackageBytes bytes(package);
  uint64_t size = 0;
  for (StringRef part : bytes.parts())
    size += part.size();
  if (size >= maxEmbeddedBytes)
    return makeError(ErrorKind::Model,
                     "the model has {} bytes, but a program can link less than 2 GiB of data; "
                     "write a .twm file instead",
                     size);

  ObjectFrame frame(machine, prefix, size);
  SmallVector<StringRef> parts{frame.head};
  llvm::append_range(parts, bytes.parts());
  parts.push_back(frame.tail);
  std::string header = headerFor(package, prefix);
  return writeFiles({{objectPath, parts}, {headerPath, {header}}}, Durability::Machine);
}

} // namespace tw
