// The steps through LLVM that the back ends share.

#pragma once

#include "ir/dialect/Dialect.h"

namespace llvm {
class Module;
class TargetMachine;
} // namespace llvm

namespace tw {

/// `registerBackEnd` makes LLVM's back end for `triple` known. It is called only the first time.
Expected<std::unique_ptr<llvm::TargetMachine>> createMachine(void (*registerBackEnd)(),
                                                             StringRef triple, StringRef processor,
                                                             StringRef features = {});

/// The generators have vectorised and unrolled already. What is left is to turn their variables
/// into registers, and to tidy their index arithmetic.
enum class Tidying : uint8_t {
  Vectors,
  /// Leaves vectors only in loads and stores.
  Scalars,
  /// The same, for a driver with an optimiser of its own. It keeps the control flow, and brings in
  /// no instruction or type that the generators did not use.
  ScalarsForDriver,
};

void optimize(llvm::Module &module, llvm::TargetMachine &machine, Tidying tidying);

enum class Artifact : uint8_t { LlvmIr, Assembly, Object };

std::string emitArtifact(llvm::Module &module, llvm::TargetMachine &machine, Artifact artifact);

} // namespace tw
