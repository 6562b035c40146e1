// The whole pipeline, from top to bottom.

#include "codegen/Compiler.h"

#include "codegen/BuildExecutable.h"
#include "codegen/Pipeline.h"
#include "codegen/cpu/Backend.h"
#include "codegen/cpu/KernelModule.h"
#include "codegen/cpu/Linker.h"
#include "codegen/file/CompileCache.h"
#include "codegen/gpu/Backend.h"
#include "codegen/gpu/generators/KernelModule.h"
#include "ir/Context.h"
#include "ir/Loops.h"

#include "llvm/ADT/StringExtras.h"

namespace tw {
namespace {

/// A module's kernels, and the functions that they share, as loops and vector instructions. A GPU
/// has one module for all.
struct Generated {
  SmallVector<ModuleOp> views() const {
    return llvm::map_to_vector(modules, [](const auto &module) { return module.get(); });
  }

  llvm::StringMap<KernelPlan> plans;
  SmallVector<mlir::OwningOpRef<ModuleOp>> modules;
};

Expected<Generated> generateForCpu(ModuleOp module, ArrayRef<KernelOp> kernels,
                                   ArrayRef<std::string> symbols, const Target &target) {
  Generated result;
  cpu::SharedFunctions functions;
  for (KernelOp kernel : kernels) {
    Expected<cpu::KernelModule> generated = cpu::generateKernel(kernel, symbols, target);
    if (!generated)
      return generated.takeError();
    result.plans[kernel.getSymName()] = generated->plan;
    result.modules.push_back(std::move(generated->module));
    functions.merge(generated->functions);
  }
  for (const auto &[name, define] : functions)
    result.modules.push_back(cpu::generateFunction(module.getContext(), target, define));
  return result;
}

Expected<Generated> generate(ModuleOp module, ArrayRef<KernelOp> kernels, const Target &target) {
  SmallVector<std::string> symbols = kernelSymbolsOf(graphOf(module));
  if (!target.gpu)
    return generateForCpu(module, kernels, symbols, target);
  Generated result;
  gpu::GpuEmitter emitter(module.getContext(), *target.gpu);
  for (auto [number, kernel] : llvm::enumerate(kernels))
    if (Error error = gpu::generateKernel(emitter, kernel, number, symbols)
                          .moveInto(result.plans[KernelOp(kernel).getSymName()]))
      return error;
  result.modules.push_back(emitter.takeModule());
  return result;
}

Expected<Artifacts> runLlvm(const Generated &generated, const Target &target) {
  if (!target.gpu)
    return cpu::compileModules(generated.views(), target, Artifact::Object);
  Artifacts image(1);
  if (Error error = gpu::compileToImage(*generated.modules.front(), target).moveInto(image.front()))
    return error;
  return image;
}

rt::GpuImage::Format formatOf(const GpuTarget &target) {
  if (target.language == GpuTarget::Ptx)
    return rt::GpuImage::Ptx;
  return target.language == GpuTarget::SpirV ? rt::GpuImage::SpirV : rt::GpuImage::OpenClC;
}

SmallVector<KernelOp> kernelsOf(ModuleOp module) {
  return llvm::to_vector(module.getOps<KernelOp>());
}

Expected<std::string> textOf(ModuleOp module, ArrayRef<KernelOp> kernels, const Target &target,
                             Stage stage) {
  if (stage == Stage::Graph || stage == Stage::Kernels)
    return printModule(module);
  Expected<Generated> generated = generate(module, kernels, target);
  if (!generated)
    return generated.takeError();
  if (target.gpu)
    return stage == Stage::Llvm ? gpu::compileToLlvmIr(*generated->modules.front(), target)
                                : gpu::compileToImage(*generated->modules.front(), target);
  Artifact artifact = stage == Stage::Llvm ? Artifact::LlvmIr : Artifact::Assembly;
  Expected<std::vector<std::string>> texts =
      cpu::compileModules(generated->views(), target, artifact);
  if (!texts)
    return texts.takeError();
  return llvm::join(*texts, "\n");
}

Expected<rt::Executable> executableOf(ModuleOp module, const Target &target) {
  Expected<Generated> generated = generate(module, kernelsOf(module), target);
  if (!generated)
    return generated.takeError();
  Expected<rt::Executable> executable = buildExecutable(graphOf(module), generated->plans);
  if (!executable)
    return executable.takeError();
  Expected<Artifacts> artifacts = compileCached(module, kernelSymbolsOf(graphOf(module)), target,
                                                [&] { return runLlvm(*generated, target); });
  if (!artifacts)
    return artifacts.takeError();

  executable->arch = target.name;
  if (target.gpu)
    executable->image = {formatOf(*target.gpu), std::move(artifacts->front())};
  else if (Error error = cpu::link(*artifacts).moveInto(executable->code.emplace()))
    return error;
  return executable;
}

} // namespace

Expected<std::string> compileToText(ModuleOp module, const Target &target, Stage stage) {
  std::string text;
  if (Error error = runPasses(module, target, {.stopsBeforeFusion = stage == Stage::Graph}, [&] {
        return textOf(module, kernelsOf(module), target, stage).moveInto(text);
      }))
    return error;
  return text;
}

Expected<rt::Executable> compileToExecutable(ModuleOp module, const Target &target) {
  rt::Executable executable;
  if (Error error = runPasses(module, target, {},
                              [&] { return executableOf(module, target).moveInto(executable); }))
    return error;
  return executable;
}

Expected<std::string> assemblyOf(KernelOp kernel, Target target) {
  if (target.gpu && target.gpu->language == GpuTarget::SpirV)
    target.gpu->language = GpuTarget::OpenClC;
  return textOf(kernel.getParentOp(), kernel, target, Stage::Assembly);
}

} // namespace tw
