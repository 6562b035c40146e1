// What the library does about memory that runs out while it compiles. LLVM cannot recover from a
// failed allocation: it aborts on a null from `malloc`, and an exception from `new` leaves its
// objects in a state that crashes their destructors.

#pragma once

#include "runtime/support/Failure.h"

#include "llvm/ADT/STLFunctionalExtras.h"

namespace tw::jit {

/// Runs `body`, which may use LLVM, unless so little memory is left that it would likely run out.
/// If it does run out, the process ends with a message that says so. If this thread's stack is
/// small, `body` runs on another thread.
rt::Failure withHeadroom(llvm::function_ref<rt::Failure()> body);

/// `rt::atBoundary` for such a body.
tw_error *atCompilersBoundary(llvm::function_ref<rt::Failure()> body);

} // namespace tw::jit
