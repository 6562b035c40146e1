// A call that no exception can leave.

#pragma once

#include "llvm/ADT/STLFunctionalExtras.h"

namespace tw::jit {

/// An exception that `body` does not catch reaches `std::terminate`, which names it, before any
/// destructor has run. `noexcept` would run them first, and a new-handler would affect the host.
void callWithoutUnwinding(llvm::function_ref<void()> body);

} // namespace tw::jit
