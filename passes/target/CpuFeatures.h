// The instructions that only some processors of a level have, such as "x86-64-v4+vnni".

#pragma once

#include "passes/target/Target.h"

#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/ADT/SmallVector.h"
#include "llvm/ADT/StringMap.h"

namespace tw {

struct CpuFeature {
  llvm::StringLiteral level;
  /// What follows a "+" in an architecture's name.
  llvm::StringLiteral name;
  /// LLVM's names for the extensions that have the instructions, separated by spaces.
  llvm::StringLiteral extensions;
  /// What the names of those instructions' intrinsics start with, separated by spaces.
  llvm::StringLiteral intrinsics;
  bool Target::*flag;
};

using CpuFeatures = llvm::SmallVector<const CpuFeature *, 2>;

/// In the order in which the target's name lists them.
CpuFeatures featuresOf(const Target &target);

/// True if the two have one level, and `more` has every feature of `fewer`.
bool includes(const Target &more, const Target &fewer);

/// `target` with those of its level's features that are `wanted`, and with no others.
Target withFeatures(Target target, llvm::function_ref<bool(const CpuFeature &)> wanted);

/// `level` with the features that `name` lists, in any order.
llvm::Expected<Target> withFeaturesIn(llvm::StringRef name, const Target &level);

/// The best x86 target for a processor that has the `extensions`, by LLVM's names.
Target bestTargetFor(const llvm::StringMap<bool> &extensions);

} // namespace tw
