// A workaround for a bug in LLVM 22, and the only place where Tenweld touches LLVM's internals.
//
// The SPIR-V back end keeps its analysis of a module in a static variable. It never clears the map
// from a function's address and a block's number to a label, so a later function at the same
// address gets labels that collide with its other ids. No supported call clears the map, and LLVM
// allocates and frees the functions itself. So this file resets the variable after each use.
//
// llvm/llvm-project pull request 160956, merged after LLVM 22, makes the variable a member of the
// pass. With an LLVM that has it, delete this file and its lines in CMakeLists.txt, and call
// `emitArtifact` directly. The test ImageDoesNotDependOnEarlierOnes checks the result either way.

#include "codegen/gpu/opencl/SpirV.h"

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
