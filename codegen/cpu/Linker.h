// Links object code into this process with LLVM's ORC JIT.

#pragma once

#include "ir/Dialect.h"
#include "runtime/Executable.h"

namespace tw::cpu {

struct LinkedCode {
  /// The functions are valid while this is held.
  std::shared_ptr<const void> memory;
  llvm::StringMap<rt::KernelFunction> functions;
};

/// The objects see each other and nothing else, not even the C library. A call that LLVM slips in
/// is therefore an error here, rather than a surprise on another machine.
Expected<LinkedCode> link(ArrayRef<std::string> objects, ArrayRef<std::string> functions);

} // namespace tw::cpu
