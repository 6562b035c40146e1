/* Prints the seconds that one call from C takes, of the model of calls.py. */

#include "tenweld/compiler.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { Sets = 21, CallsInSet = 20000 };

static void check(tw_error *error) {
  if (!error)
    return;
  fprintf(stderr, "%s\n", tw_error_get_message(error));
  exit(1);
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

int main(int argc, char **argv) {
  tw_model *model = NULL;
  check(tw_compile_file(argv[argc - 1], NULL, &model));
  float x[] = {1, 2, 3, 4};
  float y[4];
  int64_t shape[] = {1, 4};
  tw_tensor inputs[] = {{"a", TW_F32, 2, shape, x}, {"b", TW_F32, 2, shape, x}};
  tw_buffer output = {y, sizeof(y)};
  for (int set = 0; set < Sets; ++set) {
    double start = now();
    for (int call = 0; call < CallsInSet; ++call)
      check(tw_model_run_into(model, inputs, 2, &output, 1));
    printf("%g\n", (now() - start) / CallsInSet);
  }
  tw_model_free(model);
  return y[3] == 8 ? 0 : 1;
}
