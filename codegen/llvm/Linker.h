// Links object code into one flat image that runs at any address. The JIT and a .twm file use the
// same image.

#pragma once

#include "ir/dialect/Dialect.h"
#include "runtime/core/Executable.h"

namespace tw {

/// The objects see each other and nothing else, not even the C library. A call that LLVM slips in
/// is therefore an error here, rather than a surprise on another machine.
Expected<rt::MachineCode> linkObjects(ArrayRef<std::string> objects);

} // namespace tw
