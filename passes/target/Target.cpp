#include "passes/target/Target.h"

#include "ir/support/Error.h"
#include "ir/support/Suggestion.h"
#include "passes/target/CpuFeatures.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/TargetParser/Host.h"

#include <unistd.h>

#include <array>

namespace tw {
namespace {

struct Level {
  llvm::StringLiteral name;
  /// What it needs beyond the level before it.
  llvm::StringLiteral extensions;
  int64_t vectorBytes, vectorRegisters;
  /// The smallest caches among the server processors that stop at this level.
  int64_t l1Bytes, l2Bytes;
};

constexpr int64_t kib = 1024;
constexpr std::array<Level, 3> levels{{
    {"x86-64-v2", "cx16 popcnt sahf sse3 ssse3 sse4.1 sse4.2", 16, 16, 32 * kib, 256 * kib},
    {"x86-64-v3", "avx avx2 bmi bmi2 f16c fma lzcnt movbe xsave", 32, 16, 32 * kib, 256 * kib},
    {"x86-64-v4", "avx512f avx512bw avx512cd avx512dq avx512vl", 64, 32, 32 * kib, 1024 * kib},
}};

struct Generation {
  llvm::StringLiteral name;
  int64_t capability, multiprocessors;
};

constexpr std::array<Generation, 7> generations{{
    {"sm_80", 80, 108},
    {"sm_86", 86, 84},
    {"sm_89", 89, 142},
    {"sm_90", 90, 132},
    {"sm_90a", 90, 132},
    {"sm_100", 100, 148},
    {"sm_120", 120, 188},
}};

llvm::SmallVector<llvm::StringRef> namesOf(const auto &table) {
  return llvm::to_vector_of<llvm::StringRef>(
      llvm::map_range(table, [](const auto &row) { return row.name; }));
}

/// In the order of `Precision`.
constexpr std::array<llvm::StringRef, 6> precisions{"f32", "tf32", "bf16", "f16", "int8", "int4"};

Target targetFor(const Level &level) {
  return {level.name.str(), level.vectorBytes, level.vectorRegisters, level.l1Bytes, level.l2Bytes};
}

// The feature bits decide, not the processor's name: a virtual machine may mask some of them.
const llvm::StringMap<bool> &hostExtensions() {
  static const llvm::StringMap<bool> present = llvm::sys::getHostCPUFeatures();
  return present;
}

llvm::StringRef findMissing(llvm::StringRef extensions, const llvm::StringMap<bool> &present) {
  for (llvm::StringRef extension : llvm::split(extensions, ' '))
    if (!present.lookup(extension))
      return extension;
  return {};
}

/// The first extension that an x86 target needs and that is not `present`, or nothing.
llvm::StringRef findMissing(const Target &target, const llvm::StringMap<bool> &present) {
  for (const Level &level : levels) {
    if (llvm::StringRef missing = findMissing(level.extensions, present); !missing.empty())
      return missing;
    if (level.name == target.level())
      break;
  }
  for (const CpuFeature *feature : featuresOf(target))
    if (llvm::StringRef missing = findMissing(feature->extensions, present); !missing.empty())
      return missing;
  return {};
}

} // namespace

llvm::Expected<Precision> precisionNamed(llvm::StringRef name) {
  const auto *found = name.empty() ? precisions.begin() : llvm::find(precisions, name);
  if (found == precisions.end())
    return makeError(ErrorKind::Usage, "unknown precision \"{}\"; choose {}", name,
                     listChoices(name, precisions));
  return static_cast<Precision>(found - precisions.begin());
}

llvm::StringRef nameOf(Precision precision) { return precisions[static_cast<size_t>(precision)]; }

llvm::Error Target::checkRunsHere() const {
  if (isArm())
    return makeError(ErrorKind::Usage, "this processor is x86-64, so it cannot run aarch64 code");
  if (llvm::StringRef missing = findMissing(*this, hostExtensions()); !missing.empty())
    return makeError(ErrorKind::Usage, "this processor lacks {}, so it cannot run {} code", missing,
                     name);
  return llvm::Error::success();
}

Target bestTargetFor(const llvm::StringMap<bool> &extensions) {
  Target best = targetFor(levels.front());
  for (const Level &level : levels)
    if (findMissing(targetFor(level), extensions).empty())
      best = targetFor(level);
  return withFeatures(best, [&](const CpuFeature &feature) {
    return findMissing(feature.extensions, extensions).empty();
  });
}

llvm::Expected<Target> Target::forGpu(const GpuTarget &gpu, llvm::StringRef arch) {
  constexpr int64_t widestAccess = 16;
  Target target{"", widestAccess, 0, 0, 0, gpu};
  bool isDefault = arch.empty() || arch == "native";
  if (gpu.language != GpuTarget::Ptx) {
    if (!isDefault)
      return makeError(ErrorKind::Usage, "OpenCL has no architecture \"{}\" to choose", arch);
    return target;
  }
  const Generation *found =
      isDefault
          ? generations.begin()
          : llvm::find_if(generations, [&](const Generation &known) { return known.name == arch; });
  if (found == generations.end())
    return makeError(ErrorKind::Usage, "unknown architecture \"{}\" for CUDA; choose {}", arch,
                     listChoices(arch, namesOf(generations)));
  target.name = found->name;
  GpuTarget &described = target.gpu.emplace(gpu);
  described.capability = found->capability;
  described.hasWgmma = found->name == "sm_90a";
  // Other code may meet any later GPU, and sm_86 and sm_120 have the least.
  described.dynamicSharedBytes = (described.hasWgmma ? 227 : 99) * kib;
  if (gpu.multiprocessors == 0)
    described.multiprocessors = found->multiprocessors;
  return target;
}

llvm::Expected<Target> Target::named(llvm::StringRef name) {
  llvm::StringRef levelName = name.split('+').first;
  for (const Level &level : levels)
    if (level.name == levelName)
      return withFeaturesIn(name, targetFor(level));
  // NEON has 32 registers of 16 bytes. The caches are those of Cortex-A72, an early server core.
  if (levelName == aarch64)
    return withFeaturesIn(name, {aarch64.str(), 16, 32, 32 * kib, 512 * kib});
  if (levelName == "native" && name != levelName)
    return makeError(ErrorKind::Usage,
                     "\"native\" has all the features of this processor; to choose them, name a "
                     "level, as in x86-64-v4+vnni");
  if (llvm::is_contained(namesOf(generations), name))
    return makeError(ErrorKind::Usage, "architecture \"{}\" needs the device cuda", name);
  if (!name.empty() && name != "native") {
    llvm::SmallVector<llvm::StringRef> known{"native"};
    known.append(namesOf(levels));
    known.push_back(aarch64);
    return makeError(ErrorKind::Usage, "unknown architecture \"{}\"; choose {}", name,
                     listChoices(levelName, known));
  }

  Target best = bestTargetFor(hostExtensions());
  if (int64_t size = ::sysconf(_SC_LEVEL1_DCACHE_SIZE); size > 0)
    best.l1Bytes = size;
  if (int64_t size = ::sysconf(_SC_LEVEL2_CACHE_SIZE); size > 0)
    best.l2Bytes = size;
  return best;
}

} // namespace tw
