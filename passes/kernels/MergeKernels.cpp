// Keeps one of each set of equal kernels, so that a model's repeated layers compile once.
//
//   %0 = tw.launch @map(%x)             %0 = tw.launch @map(%x)
//   %1 = tw.launch @map_0(%0)     =>    %1 = tw.launch @map(%0)
//
// Kernels are equal if their indices, schedules and bodies are. Those that stay are numbered again.

#include "passes/pipeline/Passes.h"

#include "llvm/ADT/StringExtras.h"

#include <unordered_map>

namespace tw {

#define GEN_PASS_DEF_MERGEKERNELS
#include "passes/pipeline/Passes.h.inc"

namespace {

using Equivalence = mlir::OperationEquivalence;

struct KernelHash {
  size_t operator()(KernelOp kernel) const {
    llvm::hash_code hash = llvm::hash_combine(kernel.getExtentsAttr(), kernel.getScheduleAttr());
    for (Operation &op : *kernel.getBody())
      hash = llvm::hash_combine(hash, Equivalence::computeHash(&op, Equivalence::ignoreHashValue,
                                                               Equivalence::ignoreHashValue,
                                                               Equivalence::IgnoreLocations));
    return hash;
  }
};

struct KernelsEqual {
  bool operator()(KernelOp lhs, KernelOp rhs) const {
    return lhs.getExtentsAttr() == rhs.getExtentsAttr() &&
           lhs.getNumInputs() == rhs.getNumInputs() &&
           lhs.getScheduleAttr() == rhs.getScheduleAttr() &&
           Equivalence::isRegionEquivalentTo(&lhs.getRegion(), &rhs.getRegion(),
                                             Equivalence::IgnoreLocations);
  }
};

/// "product" for "product_17".
StringRef stemOf(StringRef name) {
  auto [stem, number] = name.rsplit('_');
  return !stem.empty() && !number.empty() && llvm::all_of(number, llvm::isDigit) ? stemOf(stem)
                                                                                 : name;
}

struct MergeKernels : impl::MergeKernelsBase<MergeKernels> {
  void runOnOperation() override {
    std::unordered_map<KernelOp, mlir::StringAttr, KernelHash, KernelsEqual> distinct;
    llvm::DenseMap<mlir::StringAttr, mlir::StringAttr> renamed;
    llvm::StringMap<int> stemCounts;
    for (KernelOp kernel : llvm::make_early_inc_range(getOperation().getOps<KernelOp>())) {
      auto [entry, isFirst] = distinct.try_emplace(kernel);
      if (isFirst) {
        StringRef stem = stemOf(kernel.getSymName());
        int count = stemCounts[stem]++;
        entry->second = mlir::StringAttr::get(
            &getContext(), count == 0 ? stem.str() : (stem + "_" + llvm::Twine(count)).str());
      }
      renamed[kernel.getSymNameAttr()] = entry->second;
      if (isFirst)
        kernel.setSymNameAttr(entry->second);
      else
        kernel.erase();
    }
    getOperation().walk([&](LaunchOp launch) {
      launch.setKernelAttr(mlir::FlatSymbolRefAttr::get(renamed[launch.getKernelAttr().getAttr()]));
    });
  }
};

} // namespace
} // namespace tw
