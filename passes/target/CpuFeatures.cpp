#include "passes/target/CpuFeatures.h"

#include "ir/support/Error.h"
#include "ir/support/Suggestion.h"

#include "llvm/ADT/STLExtras.h"

#include <array>

namespace tw {

/// runtime/cpu/Cpu.cpp lists each combination, with the feature bits that it needs.
static constexpr std::array<CpuFeature, 5> features{{
    {"x86-64-v3", "vnni", "avxvnni", "llvm.x86.avx512.vpdp", &Target::hasByteDot},
    {"x86-64-v4", "vnni", "avx512vnni", "llvm.x86.avx512.vpdp", &Target::hasByteDot},
    {"x86-64-v4", "bf16", "avx512bf16", "llvm.x86.avx512bf16.", &Target::hasBf16Dot},
    {"x86-64-v4", "amx", "amx-int8 amx-bf16", "llvm.x86.tile llvm.x86.tdp",
     &Target::hasMatrixTiles},
    {Target::aarch64, "dotprod", "dotprod", "llvm.aarch64.neon.sdot llvm.aarch64.neon.udot",
     &Target::hasByteDot},
}};

CpuFeatures featuresOf(const Target &target) {
  CpuFeatures present;
  for (const CpuFeature &feature : features)
    if (feature.level == target.level() && target.*feature.flag)
      present.push_back(&feature);
  return present;
}

bool includes(const Target &more, const Target &fewer) {
  return more.level() == fewer.level() &&
         llvm::all_of(featuresOf(fewer),
                      [&](const CpuFeature *feature) { return more.*feature->flag; });
}

Target withFeatures(Target target, llvm::function_ref<bool(const CpuFeature &)> wanted) {
  target.name = target.level().str();
  for (const CpuFeature &feature : features) {
    if (feature.level != target.level())
      continue;
    target.*feature.flag = wanted(feature);
    if (target.*feature.flag)
      target.name += ("+" + feature.name).str();
  }
  return target;
}

llvm::Expected<Target> withFeaturesIn(llvm::StringRef name, const Target &level) {
  llvm::SmallVector<llvm::StringRef> parts;
  name.split(parts, '+');
  llvm::ArrayRef listed = llvm::ArrayRef(parts).drop_front();
  for (llvm::StringRef typed : listed) {
    llvm::SmallVector<llvm::StringRef> known;
    llvm::SmallVector<llvm::StringRef> levels;
    for (const CpuFeature &feature : features) {
      if (!llvm::is_contained(known, feature.name))
        known.push_back(feature.name);
      if (feature.name == typed)
        levels.push_back(feature.level);
    }
    if (levels.empty())
      return makeError(ErrorKind::Usage, "unknown feature \"{}\" in architecture \"{}\"; choose {}",
                       typed, name, listChoices(typed, known));
    if (!llvm::is_contained(levels, level.name))
      return makeError(ErrorKind::Usage, "architecture {} cannot have +{}, which is for {}",
                       level.name, typed, fmt::join(levels, " or "));
  }
  return withFeatures(
      level, [&](const CpuFeature &feature) { return llvm::is_contained(listed, feature.name); });
}

} // namespace tw
