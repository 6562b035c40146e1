#include "codegen/driver/AheadOfTime.h"

#include "codegen/driver/Bridge.h"
#include "codegen/driver/Compiler.h"
#include "ir/support/Try.h"
#include "runtime/support/FloatState.h"

namespace tw::jit {

using rt::DeviceName;

namespace {

class TargetList {
public:
  /// Adds a target for each of `archs`, or the default one if there are none.
  Error add(StringRef device, ArrayRef<StringRef> archs,
            std::optional<GpuTarget::Language> language = {}) {
    size_t first = targets.size();
    for (StringRef arch : archs.empty() ? ArrayRef(defaultArch) : archs) {
      Target target = TW_TRY(offlineTarget(device, arch, language));
      if (llvm::none_of(ArrayRef(targets).drop_front(first),
                        [&](const Target &other) { return other.name == target.name; }))
        targets.push_back(std::move(target));
    }
    // The order in which they were named has no effect on the file.
    std::ranges::sort(llvm::drop_begin(targets, first), {}, &Target::name);
    return Error::success();
  }

  /// By default the code for all GPUs, and that for the tensor cores of Hopper.
  Error addCuda(StringRef device, ArrayRef<StringRef> archs) {
    constexpr std::array<StringRef, 2> defaults{"sm_80", "sm_90a"};
    return add(device,
               archs.empty() || archs == ArrayRef(defaultArch) ? ArrayRef(defaults) : archs);
  }

  Error addOpenCl(ArrayRef<StringRef> archs) {
    TW_TRY(add("opencl", archs, GpuTarget::SpirV));
    return add("opencl", archs, GpuTarget::OpenClC);
  }

  Error addEveryKind(SmallVector<StringRef> archs) {
    auto isCuda = [](StringRef arch) { return arch.starts_with("sm_"); };
    TW_TRY(addCuda("cuda", llvm::filter_to_vector(archs, isCuda)));
    TW_TRY(addOpenCl({}));
    llvm::erase_if(archs, isCuda);
    return add("cpu", archs);
  }

  SmallVector<Target> targets;

private:
  static constexpr StringRef defaultArch = "native";
};

std::vector<rt::TensorInfo> copyOf(std::span<const tw_tensor_info> views) {
  std::vector<rt::TensorInfo> tensors;
  for (const tw_tensor_info &view : views) {
    std::vector<rt::TensorInfo::Dim> dims;
    for (const tw_dim &dim : ArrayRef(view.dims, view.rank))
      dims.push_back({dim.size, StringRef(dim.name).str()});
    tensors.push_back({view.name, view.dtype, std::move(dims)});
  }
  return tensors;
}

} // namespace

Expected<Destination> Destination::parse(StringRef device, StringRef archs, StringRef precision) {
  DeviceName name = TW_TRY(deviceNamed(device));
  SmallVector<StringRef> listed;
  archs.split(listed, ',', /*MaxSplit=*/-1, /*KeepEmpty=*/false);
  for (StringRef &arch : listed)
    arch = arch.trim();

  TargetList list;
  auto addTargets = [&] {
    if (name.kind == DeviceName::Auto)
      return list.addEveryKind(listed);
    if (name.kind == DeviceName::Cuda)
      return list.addCuda(device, listed);
    return name.kind == DeviceName::OpenCl ? list.addOpenCl(listed) : list.add(device, listed);
  };
  TW_TRY(addTargets());
  for (Target &target : list.targets)
    target.precision = TW_TRY(precisionNamed(precision));
  return Destination{name, std::move(list.targets)};
}

Expected<rt::Package> Destination::compile(ModuleOp module) const {
  bool isGpu = device.kind == DeviceName::Cuda || device.kind == DeviceName::OpenCl;
  std::string name = rt::nameOf(device.kind);
  rt::Package package = packageFor(signatureOf(graphOf(module)),
                                   isGpu ? fmt::format("{}:{}", name, device.index) : name);
  // Constants are folded in the state that kernels run in.
  rt::DefaultFloatState floatState;
  for (const Target &target : targets) {
    mlir::OwningOpRef<ModuleOp> copy = module.clone();
    Expected<rt::Executable> executable = compileToExecutable(*copy, target);
    if (executable) {
      package.executables.push_back(std::move(*executable));
      continue;
    }
    // As in the JIT, "auto" leaves a model that a GPU refuses to the CPU.
    CompileError error = takeError(executable.takeError());
    if (isGpu || !target.gpu || error.kind != ErrorKind::Model)
      return llvm::make_error<CompileError>(std::move(error));
  }
  return package;
}

rt::Package packageFor(const rt::Signature &signature, std::string device) {
  return {std::move(device), copyOf(signature.inputs()), copyOf(signature.outputs())};
}

rt::Failure PackagedModel::dispatch(const rt::Call &) {
  return rt::fail(TW_ERROR_USAGE, "a model that is compiled ahead of time runs only after it is "
                                  "saved and loaded");
}

} // namespace tw::jit
