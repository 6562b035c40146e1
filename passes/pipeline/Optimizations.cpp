#include "passes/pipeline/Optimizations.h"

#include "ir/support/Error.h"
#include "ir/support/Suggestion.h"

#include "llvm/ADT/StringExtras.h"

#include <array>

namespace tw {

/// In the order of `Optimization`.
constexpr auto optimizationNames = std::to_array<llvm::StringRef>({"integer-products",
                                                                   "sink-transposes",
                                                                   "fold-constants",
                                                                   "fold-scales",
                                                                   "simplify-arithmetic",
                                                                   "fold-views",
                                                                   "cse",
                                                                   "fuse",
                                                                   "fuse-attention",
                                                                   "compact-weights",
                                                                   "transpose-weights",
                                                                   "merge-products",
                                                                   "fuse-ranges",
                                                                   "tile",
                                                                   "prepack",
                                                                   "winograd",
                                                                   "tensor-cores",
                                                                   "merge-kernels",
                                                                   "group-kernels",
                                                                   "reuse-memory"});
static_assert(optimizationNames.size() == static_cast<size_t>(Optimization::ReuseMemory) + 1);

llvm::Expected<Optimizations> Optimizations::without(llvm::StringRef names) {
  Optimizations result;
  for (llvm::StringRef entry : llvm::split(names, ',')) {
    llvm::StringRef name = entry.trim();
    if (!name.empty() && name != "all" && !llvm::is_contained(optimizationNames, name))
      return makeError(ErrorKind::Usage,
                       "unknown optimisation \"{}\" to disable; choose {} or all{}", name,
                       llvm::join(optimizationNames, ", "), suggestionFor(name, optimizationNames));
    for (auto [number, known] : llvm::enumerate(optimizationNames))
      if (name == known || name == "all")
        result.disabled |= bitOf(static_cast<Optimization>(number));
  }
  return result;
}

std::string Optimizations::listDisabled() const {
  llvm::SmallVector<llvm::StringRef> names;
  for (auto [number, name] : llvm::enumerate(optimizationNames))
    if (!has(static_cast<Optimization>(number)))
      names.push_back(name);
  return llvm::join(names, ",");
}

} // namespace tw
