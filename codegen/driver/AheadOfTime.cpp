#include "codegen/driver/AheadOfTime.h"

#include "codegen/driver/Bridge.h"
#include "codegen/driver/Compiler.h"
#include "codegen/driver/Pipeline.h"
#include "ir/support/Try.h"
#include "passes/target/CpuFeatures.h"
#include "runtime/support/FloatState.h"

namespace tw::jit {

using rt::DeviceName;

/// Adds a target for each of `archs`, or the default targets if there are none. Without a
/// `language` they are CPUs.
static Error addTargets(SmallVector<Target> &targets, std::optional<GpuTarget::Language> language,
                        ArrayRef<StringRef> archs) {
  constexpr StringRef native = "native";
  // The code for all GPUs, and that for the tensor cores of Hopper.
  constexpr std::array<StringRef, 2> cudaDefaults{"sm_80", "sm_90a"};
  if (archs.empty())
    archs = native;
  if (language == GpuTarget::Ptx && archs == ArrayRef(native))
    archs = cudaDefaults;

  size_t first = targets.size();
  for (StringRef arch : archs) {
    Target target = TW_TRY(offlineTarget(language, arch));
    if (llvm::none_of(llvm::drop_begin(targets, first),
                      [&](const Target &other) { return other.name == target.name; }))
      targets.push_back(std::move(target));
  }
  // The order in which they were named has no effect on the file.
  std::ranges::sort(llvm::drop_begin(targets, first), {}, &Target::name);
  return Error::success();
}

Expected<Destination> Destination::parse(StringRef device, StringRef archs, StringRef precision) {
  DeviceName name = TW_TRY(deviceNamed(device));
  bool isAuto = name.kind == DeviceName::Auto;
  // "auto" gives each architecture to the kind of device that has it, and none to OpenCL.
  SmallVector<StringRef> cudaArchs;
  SmallVector<StringRef> otherArchs;
  for (StringRef arch : listedArchs(archs)) {
    bool isForCuda = isAuto ? arch.starts_with("sm_") : name.kind == DeviceName::Cuda;
    (isForCuda ? cudaArchs : otherArchs).push_back(arch);
  }

  SmallVector<Target> targets;
  if (isAuto || name.kind == DeviceName::Cuda)
    TW_TRY(addTargets(targets, GpuTarget::Ptx, cudaArchs));
  if (isAuto || name.kind == DeviceName::OpenCl)
    for (GpuTarget::Language language : {GpuTarget::SpirV, GpuTarget::OpenClC})
      TW_TRY(addTargets(targets, language, isAuto ? ArrayRef<StringRef>() : otherArchs));
  if (!name.isGpu())
    TW_TRY(addTargets(targets, std::nullopt, otherArchs));
  for (Target &target : targets)
    target.precision = TW_TRY(precisionNamed(precision));
  return Destination{name, std::move(targets)};
}

namespace {

/// Compiles one graph for several targets. Those that simplify it in the same way do so once, and
/// so share the weights that are folded or quantised, and the packed forms of those.
class SharedGraph {
public:
  SharedGraph(ModuleOp given, bool hasSeveralTargets)
      : given(given), hasSeveralTargets(hasSeveralTargets) {}

  Expected<rt::Executable> compileFor(const Target &target) {
    mlir::OwningOpRef<ModuleOp> copy =
        (hasSeveralTargets ? TW_TRY(simplifiedFor(target)) : given).clone();
    return compileToExecutable(*copy, target, /*isSimplified=*/hasSeveralTargets);
  }

private:
  Expected<ModuleOp> simplifiedFor(const Target &target) {
    mlir::OwningOpRef<ModuleOp> &kept = simplified[describeSimplifying(target)];
    if (!kept) {
      mlir::OwningOpRef<ModuleOp> copy = given.clone();
      TW_TRY(runPasses(*copy, target, {.stopsBeforeFusion = true}));
      kept = std::move(copy);
    }
    return *kept;
  }

  ModuleOp given;
  bool hasSeveralTargets;
  llvm::StringMap<mlir::OwningOpRef<ModuleOp>> simplified;
};

} // namespace

/// Adds code for the CPUs in `targets`, which are sorted by name. A model that uses no feature of
/// a level gets one executable for that level, and is compiled for it once.
static Error addCpuCode(rt::Package &package, SharedGraph &graph, ArrayRef<Target> targets) {
  std::map<std::string, rt::Executable> executables;
  // The last has the most features of its level.
  SmallVector<Target> left(targets);
  while (!left.empty()) {
    Target offered = left.pop_back_val();
    rt::Executable executable = TW_TRY(graph.compileFor(offered));
    Target needed = TW_TRY(Target::named(executable.arch));
    llvm::erase_if(left, [&](const Target &other) {
      return includes(offered, other) && includes(other, needed);
    });
    executables.try_emplace(needed.name, std::move(executable));
  }
  for (auto &[arch, executable] : executables)
    package.executables.push_back(std::move(executable));
  return Error::success();
}

Expected<rt::Package> Destination::compile(ModuleOp module) const {
  rt::Package package = packageFor(signatureOf(graphOf(module)), device.str());
  // Constants are folded in the state that kernels run in.
  rt::DefaultFloatState floatState;
  SharedGraph graph(module, targets.size() > 1);
  ArrayRef<Target> gpus =
      ArrayRef(targets).take_while([](const Target &target) { return target.gpu.has_value(); });
  for (const Target &target : gpus) {
    Expected<rt::Executable> executable = graph.compileFor(target);
    if (executable) {
      package.executables.push_back(std::move(*executable));
      continue;
    }
    // As in the JIT, "auto" leaves a model that a GPU refuses to the CPU.
    CompileError error = takeError(executable.takeError());
    if (device.isGpu() || error.kind != ErrorKind::Model)
      return llvm::make_error<CompileError>(std::move(error));
  }
  TW_TRY(addCpuCode(package, graph, ArrayRef(targets).drop_front(gpus.size())));
  return package;
}

rt::Package packageFor(const rt::Signature &signature, std::string device) {
  std::span<const rt::TensorInfo> tensors = signature.all();
  auto firstOutput = tensors.begin() + std::ssize(signature.inputs());
  return {std::move(device), {tensors.begin(), firstOutput}, {firstOutput, tensors.end()}};
}

rt::Failure PackagedModel::dispatch(const rt::Call &) {
  return rt::fail(TW_ERROR_USAGE, "a model that is compiled ahead of time runs only after it is "
                                  "saved and loaded");
}

} // namespace tw::jit
