// Keeps one of each set of equal kernels, so that a model's repeated layers compile once.
//
//   %0 = tw.launch @map(%x)             %0 = tw.launch @map(%x)
//   %1 = tw.launch @map_0(%0)     =>    %1 = tw.launch @map(%0)
//
// Kernels are equal if their indices, schedules and bodies are. Those that stay are numbered again.
// The layers of a quantised model also differ in their scales, which then become an input. Sizes
// from data and offsets that differ become parameters.

#include "passes/kernels/Kernels.h"
#include "passes/kernels/ShareSizes.h"
#include "passes/pipeline/Passes.h"

#include "llvm/ADT/StringExtras.h"

#include <unordered_map>

namespace tw {

#define GEN_PASS_DEF_MERGEKERNELS
#include "passes/pipeline/Passes.h.inc"

namespace {

/// The constants that only multiply or divide, in a kernel that turns i32 sums into floats.
/// Attention and the operands of a product keep theirs, since their generators look for them.
SmallVector<ConstantOp> scalesOf(KernelOp kernel) {
  mlir::Block &body = *kernel.getBody();
  auto scalesSums = [](MapOp map) {
    return map.getFn() == Fn::Cast && dtypeOf(map) == DType::F32 &&
           dtypeOf(map.getInputs().front()) == DType::I32;
  };
  if (llvm::none_of(body.getOps<MapOp>(), scalesSums) ||
      llvm::any_of(body.getOps<DotOp>(), [](DotOp dot) { return isFloat(dtypeOf(dot)); }))
    return {};
  return llvm::filter_to_vector(body.getOps<ConstantOp>(), [](ConstantOp constant) {
    return dtypeOf(constant) == DType::F32 &&
           llvm::all_of(constant->getUsers(), [](Operation *user) {
             auto map = dyn_cast<MapOp>(user);
             return map && (map.getFn() == Fn::Mul || map.getFn() == Fn::Div);
           });
  });
}

/// A kernel whose scales have been taken out, so that it can be compared with others.
struct Scaled {
  KernelOp kernel;
  SmallVector<ConstantOp> scales;
  SmallVector<StringRef> values;
};

/// Has the kernel load the scales at `places` from a new input, which its launches pass.
void loadScales(Scaled scaled, ArrayRef<size_t> places, ArrayRef<LaunchOp> launches) {
  KernelOp kernel = scaled.kernel;
  Value buffer = kernel.getBody()->insertArgument(
      kernel.getNumInputs(), BufferType::get(kernel.getContext(), DType::F32), kernel.getLoc());
  kernel.setNumInputs(kernel.getNumInputs() + 1);
  std::string bytes;
  for (auto [offset, place] : llvm::enumerate(places)) {
    ConstantOp scale = scaled.scales[place];
    OpBuilder builder(scale);
    scale.replaceAllUsesWith(LoadOp::create(builder, scale.getLoc(), scale.getType(), buffer,
                                            static_cast<int64_t>(offset))
                                 .getResult());
    scale.erase();
    bytes += scaled.values[place];
  }
  auto type = TensorType::get(kernel.getContext(), DType::F32, Shape{std::ssize(places)});
  for (LaunchOp launch : launches) {
    OpBuilder builder(launch);
    launch.getInputsMutable().append(
        ConstantOp::create(builder, launch.getLoc(), type, bytes).getResult());
  }
}

/// Makes kernels equal that differ only in their scales.
void passScalesAsInputs(ModuleOp module) {
  std::unordered_map<KernelOp, size_t, KernelHash, KernelsEqual> numbers;
  SmallVector<SmallVector<Scaled, 0>> groups;
  for (KernelOp kernel : module.getOps<KernelOp>()) {
    Scaled scaled{kernel, scalesOf(kernel)};
    if (scaled.scales.empty())
      continue;
    for (ConstantOp scale : scaled.scales) {
      scaled.values.push_back(scale.getBytes());
      scale.setBytes(identityOf(Fn::Mul, DType::F32));
    }
    size_t number = numbers.try_emplace(kernel, groups.size()).first->second;
    groups.resize(std::max(groups.size(), number + 1));
    groups[number].push_back(scaled);
  }
  auto launches = launchesOf(module);
  for (ArrayRef<Scaled> group : groups) {
    auto differing =
        llvm::filter_to_vector(llvm::seq(group.front().values.size()), [&](size_t place) {
          return llvm::any_of(group, [&](const Scaled &other) {
            return other.values[place] != group.front().values[place];
          });
        });
    for (Scaled scaled : group) {
      for (auto [scale, value] : llvm::zip_equal(scaled.scales, scaled.values))
        scale.setBytes(value);
      if (!differing.empty())
        loadScales(scaled, differing, launches[scaled.kernel.getSymName()]);
    }
  }
}

/// "product" for "product_17".
StringRef stemOf(StringRef name) {
  auto [stem, number] = name.rsplit('_');
  return !stem.empty() && !number.empty() && llvm::all_of(number, llvm::isDigit) ? stemOf(stem)
                                                                                 : name;
}

struct MergeKernels : impl::MergeKernelsBase<MergeKernels> {
  void runOnOperation() override {
    passSizesAsParameters(getOperation());
    passScalesAsInputs(getOperation());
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
