// The back end keeps its analysis of a module in a static variable, and never clears the part that
// maps a function's address and a block's number to a label. A later function at the same address
// would get those labels, which collide with its other ids. No interface of LLVM's clears it,
// and LLVM allocates and frees the functions itself. So the variable is reset after each use.

#include "codegen/gpu/SpirV.h"

#include "llvm/Config/llvm-config.h"

#include <array>
#include <mutex>

static_assert(LLVM_VERSION_MAJOR == 22,
              "see whether this LLVM needs the reset, and whether a new MAI still owns no memory");

namespace tw::gpu {

// `SPIRVModuleAnalysis::MAI` and its destructor. LLVM does not install their header, so CMake
// reads the size from the library.
using AnalysisBytes = std::array<std::byte, TENWELD_SPIRV_ANALYSIS_BYTES>;
extern AnalysisBytes analysis asm("_ZN4llvm19SPIRVModuleAnalysis3MAIE");
void destroyAnalysis(AnalysisBytes *) asm("_ZN4llvm5SPIRV18ModuleAnalysisInfoD2Ev");

std::string emitSpirV(llvm::Module &module, llvm::TargetMachine &machine) {
  static std::mutex mutex;
  std::scoped_lock lock(mutex);
  // Before its first use it points only into itself, so its bytes are a new one at its address.
  static const AnalysisBytes unused = analysis;
  std::string image = emitArtifact(module, machine, Artifact::Object);
  destroyAnalysis(&analysis);
  analysis = unused;
  return image;
}

} // namespace tw::gpu
