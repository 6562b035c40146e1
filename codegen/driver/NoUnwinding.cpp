// This file is compiled without unwind tables, so the search for a handler ends at its frame.

#include "codegen/driver/NoUnwinding.h"

void tw::jit::callWithoutUnwinding(llvm::function_ref<void()> body) { body(); }
