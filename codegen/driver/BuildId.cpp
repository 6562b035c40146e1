#include "codegen/driver/BuildId.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

#include <link.h>

namespace tw {

static llvm::StringRef findAmongNotes(const char *notes, const Elf64_Phdr &segment) {
  uint64_t alignment = std::max<uint64_t>(segment.p_align, alignof(Elf64_Nhdr));
  for (uint64_t offset = 0; offset + sizeof(Elf64_Nhdr) <= segment.p_filesz;) {
    const auto &note = *reinterpret_cast<const Elf64_Nhdr *>(notes + offset);
    llvm::StringRef owner(notes + offset + sizeof(note), note.n_namesz);
    offset = llvm::alignTo(offset + sizeof(note) + note.n_namesz, alignment);
    if (note.n_type == NT_GNU_BUILD_ID && owner.rtrim('\0') == ELF_NOTE_GNU)
      return {notes + offset, note.n_descsz};
    offset = llvm::alignTo(offset + note.n_descsz, alignment);
  }
  return {};
}

/// Returns 1, which ends the search, for the loaded file that holds this very function.
static int visitFile(dl_phdr_info *file, size_t, void *result) {
  llvm::ArrayRef segments(file->dlpi_phdr, file->dlpi_phnum);
  uintptr_t here = reinterpret_cast<uintptr_t>(&visitFile) - file->dlpi_addr;
  if (llvm::none_of(segments, [&](const Elf64_Phdr &segment) {
        return segment.p_type == PT_LOAD && here - segment.p_vaddr < segment.p_memsz;
      }))
    return 0;
  auto &id = *static_cast<llvm::StringRef *>(result);
  for (const Elf64_Phdr &segment : segments)
    if (segment.p_type == PT_NOTE && id.empty())
      // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as numbers.
      id = findAmongNotes(reinterpret_cast<char *>(file->dlpi_addr + segment.p_vaddr), segment);
  return 1;
}

llvm::StringRef buildId() {
  llvm::StringRef id;
  ::dl_iterate_phdr(visitFile, &id);
  return id;
}

} // namespace tw
