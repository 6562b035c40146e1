#include "runtime/file/BestExecutable.h"

#include <algorithm>

namespace tw::rt {

/// `scoreOf` gives nothing for an executable that cannot run.
static const Executable *highest(const Package &package, const auto &scoreOf) {
  auto best = std::ranges::max_element(package.executables, {}, scoreOf);
  return scoreOf(*best) ? &*best : nullptr;
}

const Executable *bestExecutable(const Package &package, const Cpu &cpu) {
  return highest(package, [&](const Executable &executable) {
    return executable.code ? cpu.scoreOf(executable.arch) : std::nullopt;
  });
}

const Executable *bestExecutable(const Package &package, const GpuInfo &gpu) {
  return highest(package, [&](const Executable &executable) {
    bool isReadable = executable.image && executable.image->format == gpu.format;
    return isReadable ? gpu.scoreOf(executable.arch) : std::nullopt;
  });
}

} // namespace tw::rt
