// Making an executable's machine code callable, without a linker or a file.

#include "runtime/cpu/CpuProgram.h"
#include "runtime/cpu/NamedCode.h"

#include <sys/mman.h>

#include <cstdlib>

namespace tw::rt {

/// The pages are anonymous, since those of a file on a `noexec` mount cannot be run. They are never
/// writable and executable at once.
static FailureOr<Mapping> mapCode(const MachineCode &code) {
  if (code.bytes.empty())
    return Mapping();
  if (const char *folder = ::secure_getenv(symbolsVariable); folder && *folder)
    return loadWithNames(code, folder);
  std::string_view bytes = code.bytes;
  Mapping mapping = TW_RT_TRY(Mapping::copyOf(std::as_bytes(std::span(bytes))));
  auto *start = const_cast<char *>(reinterpret_cast<const char *>(mapping.start.get()));
  if (::mprotect(start, bytes.size(), PROT_READ | PROT_EXEC) != 0)
    return fail(TW_ERROR_SYSTEM, "the system does not let this process run a model's code: {}",
                lastSystemError());
  __builtin___clear_cache(start, start + bytes.size());
  return mapping;
}

FailureOr<ProgramRef> loadOnCpu(Executable executable) {
  if (!executable.code)
    return fail(TW_ERROR_USAGE, "the model was not compiled for the CPU");
  Mapping mapping = TW_RT_TRY(mapCode(*executable.code));
  for (Launch &launch : executable.launches)
    launch.function = reinterpret_cast<KernelFunction>(
        const_cast<std::byte *>(mapping.start.get()) + executable.code->entries.at(launch.entry));

  auto both = std::make_shared<std::pair<Executable, Mapping>>(std::move(executable), mapping);
  return std::make_shared<CpuProgram>(std::shared_ptr<const Executable>(both, &both->first));
}

} // namespace tw::rt
