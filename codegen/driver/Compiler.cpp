// The whole pipeline, from top to bottom.

#include "codegen/driver/Compiler.h"

#include "codegen/cpu/Backend.h"
#include "codegen/cpu/KernelModules.h"
#include "codegen/driver/CompileCache.h"
#include "codegen/driver/Pipeline.h"
#include "codegen/executable/BuildExecutable.h"
#include "codegen/gpu/common/GenerateKernel.h"
#include "codegen/gpu/common/Parameters.h"
#include "codegen/gpu/cuda/CudaBackend.h"
#include "codegen/gpu/opencl/OpenClBackend.h"
#include "codegen/llvm/Linker.h"
#include "ir/dialect/Context.h"
#include "ir/dialect/Loops.h"
#include "ir/support/Try.h"
#include "passes/kernels/Kernels.h"

#include "llvm/ADT/StringExtras.h"

namespace tw {
namespace {

/// All of a GPU's kernels as loops and vector instructions.
struct GpuKernels {
  llvm::StringMap<KernelPlan> plans;
  std::unique_ptr<gpu::GpuEmitter> emitter;
};

Expected<GpuKernels> generateForGpu(ModuleOp module, ArrayRef<KernelOp> kernels,
                                    const GpuTarget &device, StringRef arch) {
  SmallVector<std::string> symbols = kernelSymbolsOf(graphOf(module));
  GpuKernels result{.emitter = device.language == GpuTarget::Ptx
                                   ? gpu::makeCudaEmitter(module.getContext(), device, arch)
                                   : gpu::makeOpenClEmitter(module.getContext(), device)};
  constexpr int64_t largestCacheBytes = int64_t{64} << 20; // An H100 has 50 MB.
  result.emitter->streamsWeights = weightBytesOf(module) > largestCacheBytes;
  for (auto [number, kernel] : llvm::enumerate(kernels))
    result.plans[KernelOp(kernel).getSymName()] =
        TW_TRY(gpu::generateKernel(*result.emitter, kernel, number, symbols));
  mlir::SymbolTable table(module);
  for (LaunchOp launch : graphOf(module).getBody().getOps<LaunchOp>())
    if (std::optional<LaunchGroup> group = LaunchGroup::of(launch);
        group && group->host == launch && result.plans.contains(launch.getKernel()) &&
        !result.plans.contains(group->key())) {
      KernelPlan plan =
          gpu::generateGroup(*result.emitter, *group, table, result.plans.size(), symbols);
      result.plans[group->key()] = std::move(plan);
    }
  gpu::fitParameters(*result.emitter, result.plans);
  return result;
}

SmallVector<KernelOp> kernelsOf(ModuleOp module) {
  return llvm::to_vector(module.getOps<KernelOp>());
}

Expected<std::string> textOf(ModuleOp module, ArrayRef<KernelOp> kernels, const Target &target,
                             Stage stage) {
  if (stage == Stage::Graph || stage == Stage::Kernels)
    return printModule(module);
  if (target.gpu)
    return TW_TRY(generateForGpu(module, kernels, *target.gpu, target.name))
        .emitter->compile(stage == Stage::Llvm);
  cpu::KernelModules modules(module, kernels, kernelSymbolsOf(graphOf(module)), target);
  Artifact artifact = stage == Stage::Llvm ? Artifact::LlvmIr : Artifact::Assembly;
  return llvm::join(TW_TRY(cpu::compileModules(modules, target, artifact)).artifacts, "\n");
}

Expected<rt::Executable> executableForCpu(ModuleOp module, const Target &target) {
  SmallVector<std::string> symbols = kernelSymbolsOf(graphOf(module));
  cpu::KernelModules modules(module, kernelsOf(module), symbols, target);
  // The cache keeps the name of the architecture that the objects need, after the objects.
  auto compile = [&]() -> Expected<Artifacts> {
    cpu::CompiledModules compiled = TW_TRY(cpu::compileModules(modules, target, Artifact::Object));
    compiled.artifacts.push_back(compiled.arch);
    return std::move(compiled.artifacts);
  };
  Artifacts objects =
      TW_TRY(compileCached(module, symbols, target, compile, modules.describeTables()));
  llvm::StringMap<KernelPlan> plans = TW_TRY(modules.takePlans());
  rt::Executable executable = TW_TRY(buildExecutable(graphOf(module), plans));
  executable.arch = objects.back();
  objects.pop_back();
  executable.code = TW_TRY(linkObjects(objects));
  return executable;
}

Expected<rt::Executable> executableForGpu(ModuleOp module, const Target &target,
                                          const GpuTarget &device) {
  GpuKernels generated = TW_TRY(generateForGpu(module, kernelsOf(module), device, target.name));
  rt::Executable executable = TW_TRY(buildExecutable(graphOf(module), generated.plans));
  auto compile = [&]() -> Expected<Artifacts> {
    Artifacts image;
    image.push_back(TW_TRY(generated.emitter->compile(/*stopsAtLlvmIr=*/false)));
    return image;
  };
  Artifacts image =
      TW_TRY(compileCached(module, kernelSymbolsOf(graphOf(module)), target, compile));
  executable.image = {static_cast<rt::GpuImage::Format>(device.language), std::move(image.front())};
  executable.arch = target.name;
  return executable;
}

} // namespace

Expected<std::string> compileToText(ModuleOp module, const Target &target, Stage stage) {
  std::string text;
  TW_TRY(runPasses(module, target, {.stopsBeforeFusion = stage == Stage::Graph}, [&] {
    return textOf(module, kernelsOf(module), target, stage).moveInto(text);
  }));
  return text;
}

Expected<rt::Executable> compileToExecutable(ModuleOp module, const Target &target,
                                             bool isSimplified) {
  rt::Executable executable;
  TW_TRY(runPasses(module, target, {.startsAtFusion = isSimplified}, [&] {
    return (target.gpu ? executableForGpu(module, target, *target.gpu)
                       : executableForCpu(module, target))
        .moveInto(executable);
  }));
  return executable;
}

Expected<std::string> assemblyOf(KernelOp kernel, Target target) {
  if (target.gpu && target.gpu->language == GpuTarget::SpirV)
    target.gpu->language = GpuTarget::OpenClC;
  return textOf(kernel.getParentOp(), kernel, target, Stage::Assembly);
}

} // namespace tw
