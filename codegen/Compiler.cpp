// The whole pipeline, from top to bottom.

#include "codegen/Compiler.h"

#include "codegen/BuildExecutable.h"
#include "codegen/cpu/Backend.h"
#include "ir/Context.h"
#include "passes/Passes.h"

#include "llvm/ADT/StringExtras.h"

namespace tw {
namespace {

Error runPasses(ModuleOp module, const Target &target, Stage stage) {
  mlir::PassManager passes(module.getContext());
  addSimplifyPasses(passes);
  if (stage != Stage::Graph)
    addKernelPasses(passes, target);
  return catchDiagnostics(module.getContext(), ErrorKind::Internal,
                          [&] { return passes.run(module); });
}

/// A module's kernels, and the functions that they share, as loops and vector instructions.
struct Generated {
  llvm::StringMap<cpu::KernelModule> kernels;
  SmallVector<mlir::OwningOpRef<ModuleOp>> tileFunctions;
  SmallVector<ModuleOp> modules;
  SmallVector<std::string> entryPoints;
};

Expected<Generated> generate(ModuleOp module) {
  Generated result;
  SmallVector<std::string> symbols = graphOf(module).getSymbols();
  SmallVector<cpu::TileFunction> defined;
  for (auto kernel : module.getOps<KernelOp>()) {
    cpu::KernelModule &generated = result.kernels[kernel.getSymName()];
    if (Error error = cpu::generateKernel(kernel, symbols).moveInto(generated))
      return error;
    result.modules.push_back(*generated.module);
    result.entryPoints.push_back(cpu::symbolOf(kernel));
    for (const cpu::TileFunction &function : generated.needs.tileFunctions) {
      if (llvm::is_contained(defined, function))
        continue;
      defined.push_back(function);
      result.tileFunctions.push_back(cpu::generateTileFunction(module.getContext(), function));
      result.modules.push_back(*result.tileFunctions.back());
    }
  }
  return result;
}

} // namespace

Expected<std::string> compileToText(ModuleOp module, const Target &target, Stage stage) {
  if (Error error = runPasses(module, target, stage))
    return error;
  if (stage == Stage::Graph || stage == Stage::Kernels)
    return printModule(module);
  Expected<Generated> generated = generate(module);
  if (!generated)
    return generated.takeError();
  cpu::Artifact artifact = stage == Stage::Llvm ? cpu::Artifact::LlvmIr : cpu::Artifact::Assembly;
  Expected<std::vector<std::string>> texts =
      cpu::compileModules(generated->modules, target, artifact);
  if (!texts)
    return texts.takeError();
  return llvm::join(*texts, "\n");
}

Expected<std::shared_ptr<const rt::Executable>> compileToExecutable(ModuleOp module,
                                                                    const Target &target) {
  if (Error error = target.checkRunsHere())
    return error;
  if (Error error = runPasses(module, target, Stage::Kernels))
    return error;
  Expected<Generated> generated = generate(module);
  if (!generated)
    return generated.takeError();
  auto objects = cpu::compileModules(generated->modules, target, cpu::Artifact::Object);
  if (!objects)
    return objects.takeError();
  Expected<cpu::LinkedCode> code = cpu::link(*objects, generated->entryPoints);
  if (!code)
    return code.takeError();
  return buildExecutable(graphOf(module), generated->kernels, *code);
}

} // namespace tw
