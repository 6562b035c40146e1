// MLIR writes to what `malloc` gives it without looking. The linker sends the calls of all that is
// linked statically here, so memory that runs out is reported, as it is in the rest of LLVM.

#include "llvm/Support/ErrorHandling.h"

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" void *__real_malloc(size_t bytes);

extern "C" void *__wrap_malloc(size_t bytes) {
  void *memory = __real_malloc(bytes);
  if (!memory && bytes != 0)
    llvm::report_bad_alloc_error("Allocation failed");
  return memory;
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
