// From the names that users give a device to what the compiler knows of it.

#pragma once

#include "ir/dialect/Dialect.h"
#include "passes/target/Target.h"
#include "runtime/gpu/Devices.h"

namespace tw::jit {

/// The runtime's parser, with a suggestion for a mistyped name.
Expected<rt::DeviceName> deviceNamed(StringRef name);

/// The names in a list with commas, where "x86-64-all" stands for the usual x86 architectures.
SmallVector<StringRef> listedArchs(StringRef archs);
/// True if `archs` has a comma, or a name that stands for several.
bool isArchList(StringRef archs);

/// Within a device's limits. Fails if the device is older than `arch`.
Expected<Target> targetOf(const rt::GpuInfo &gpu, StringRef arch);

/// The target for writing code out, which needs no driver. Without a `language` it is a CPU.
Expected<Target> offlineTarget(std::optional<GpuTarget::Language> language, StringRef arch);

} // namespace tw::jit
