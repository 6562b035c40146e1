#include "codegen/driver/Headroom.h"

#include "codegen/driver/NoUnwinding.h"
#include "codegen/llvm/Lowering.h"
#include "ir/support/CancellationPoint.h"
#include "ir/support/ParallelWork.h"
#include "runtime/support/LargeStack.h"

#include <sys/mman.h>

namespace tw::jit {

/// Enough for most models besides their weights, whose allocations can fail without harm.
constexpr size_t headroomMegabytes = 64;

rt::Failure withHeadroom(llvm::function_ref<rt::Failure()> body) {
  constexpr size_t bytes = headroomMegabytes << 20;
  void *probe = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (probe == MAP_FAILED)
    return rt::fail(TW_ERROR_SYSTEM, "out of memory: the compiler needs {} MiB to work in",
                    headroomMegabytes);
  ::munmap(probe, bytes);
  cancellationPoll = rt::isCancelled;
  threadRunner = runOnThreads;
  return rt::withLargeStack([&] {
    rt::Failure failure;
    callWithoutUnwinding([&] { failure = body(); });
    return failure;
  });
}

tw_error *atCompilersBoundary(llvm::function_ref<rt::Failure()> body) {
  return rt::atBoundary([&] { return withHeadroom(body); });
}

} // namespace tw::jit
