/* Prints how often each of a few calls of examples/encoder.onnx asks for memory, on any thread. */

#include "tenweld/compiler.h"

#include <stdatomic.h>
#include <stdio.h>

static atomic_long allocations;

/* NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): the C library's. */
void *__libc_malloc(size_t bytes);
void *__libc_calloc(size_t count, size_t bytes);
void *__libc_realloc(void *block, size_t bytes);
void *__libc_memalign(size_t alignment, size_t bytes);

void *malloc(size_t bytes) { return ++allocations, __libc_malloc(bytes); }
void *calloc(size_t count, size_t bytes) { return ++allocations, __libc_calloc(count, bytes); }
void *realloc(void *block, size_t bytes) { return ++allocations, __libc_realloc(block, bytes); }
void *aligned_alloc(size_t alignment, size_t bytes) {
  return ++allocations, __libc_memalign(alignment, bytes);
}
/* NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming) */

enum { Width = 48, Longest = 200 };

int main(int argc, char **argv) {
  tw_compile_options options = {.struct_size = sizeof(options), .threads = 2};
  tw_model *model = NULL;
  if (tw_compile_file(argv[argc - 1], &options, &model))
    return 1;
  static float x[Longest * Width];
  static float y[Longest * Width];
  const int64_t lengths[] = {Longest, Longest, 3, Longest};
  for (size_t call = 0; call < sizeof(lengths) / sizeof(*lengths); ++call) {
    int64_t shape[] = {1, lengths[call], Width};
    tw_tensor input = {"x", TW_F32, 3, shape, x};
    tw_buffer output = {y, sizeof(y)};
    long before = allocations;
    if (tw_model_run_into(model, &input, 1, &output, 1))
      return 1;
    printf("%ld\n", allocations - before);
  }
  tw_model_free(model);
}
