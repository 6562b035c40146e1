// The sanitizers' options for every target. They are built in, so that a find can be replayed
// alone.

#include <sanitizer/asan_interface.h>

// The allocators in LLVM's headers poison memory here that LLVM's own, uninstrumented code then
// hands out. A large allocation fails, as it may on any machine, rather than ending the fuzzer.
const char *__asan_default_options() {
  return "allow_user_poisoning=0:allocator_may_return_null=1:max_allocation_size_mb=256";
}
