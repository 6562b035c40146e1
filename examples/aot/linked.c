/* Runs two models that are linked into the program, so that it needs no file. */

#include "encoder.h"
#include "rms_norm.h"

#include <stdio.h>
#include <stdlib.h>

enum { rows = 5, encoderWidth = 48, normWidth = 64 };

static void check(tw_error *error) {
  if (!error)
    return;
  (void)fprintf(stderr, "%s\n", tw_error_get_message(error));
  tw_error_free(error);
  exit(1);
}

int main(void) {
  tw_load_options options = {.struct_size = sizeof(options), .threads = 1};
  tw_model *encoder = NULL;
  tw_model *norm = NULL;
  check(encoder_load(&options, &encoder));
  check(rms_norm_load(&options, &norm));

  float x[rows * normWidth];
  for (int i = 0; i < rows * normWidth; ++i)
    x[i] = (float)(i % 7);

  float y[rows * encoderWidth];
  tw_tensor tokens = {"x", TW_F32, 3, (int64_t[]){1, rows, encoderWidth}, x};
  check(tw_model_run_into(encoder, &tokens, 1, &(tw_buffer){y, sizeof(y)}, 1));
  printf("y: %f ... %f\n", y[0], y[rows * encoderWidth - 1]);

  float sum[rows * normWidth];
  float normed[rows * normWidth];
  int64_t shape[] = {rows, normWidth};
  tw_tensor inputs[] = {{"x", TW_F32, 2, shape, x}, {"residual", TW_F32, 2, shape, x}};
  tw_buffer outputs[] = {{sum, sizeof(sum)}, {normed, sizeof(normed)}};
  check(tw_model_run_into(norm, inputs, 2, outputs, 2));
  printf("normed: %f ... %f\n", normed[0], normed[rows * normWidth - 1]);

  tw_model_free(norm);
  tw_model_free(encoder);
  return 0;
}
