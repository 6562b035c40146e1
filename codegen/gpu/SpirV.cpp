// The back end keeps its analysis of a module in a static variable, and never clears the part that
// maps a function's address and a block's number to a label. A later function at the same address
// would get those labels, which collide with its other ids. So the variable is reset after each
// use.

#include "codegen/gpu/SpirV.h"

#include "llvm/Config/abi-breaking.h"
#include "llvm/Config/llvm-config.h"

#include <array>
#include <mutex>

static_assert(LLVM_VERSION_MAJOR == 22 && !LLVM_ENABLE_ABI_BREAKING_CHECKS,
              "see whether this LLVM needs the reset, and what size `nm -CS` gives MAI");

namespace tw::gpu {

// `SPIRVModuleAnalysis::MAI` and its destructor. LLVM does not install their header.
using AnalysisBytes = std::array<std::byte, 0x460>;
extern AnalysisBytes analysis asm("_ZN4llvm19SPIRVModuleAnalysis3MAIE");
void destroyAnalysis(AnalysisBytes *) asm("_ZN4llvm5SPIRV18ModuleAnalysisInfoD2Ev");

std::string emitSpirV(llvm::Module &module, llvm::TargetMachine &machine) {
  static std::mutex mutex;
  std::scoped_lock lock(mutex);
  // Before its first use it points only into itself.
  static const AnalysisBytes unused = analysis;
  std::string image = emitArtifact(module, machine, Artifact::Object);
  destroyAnalysis(&analysis);
  analysis = unused;
  return image;
}

} // namespace tw::gpu
