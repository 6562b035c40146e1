/* Loads examples/encoder.onnx as a .twm file, and runs it at two shapes. */

#include <stdio.h>
#include <stdlib.h>
#include <tenweld/runtime.h>

static void check(tw_error *error) {
  if (!error)
    return;
  (void)fprintf(stderr, "%s\n", tw_error_get_message(error));
  tw_error_free(error);
  exit(1);
}

static float *allocate(size_t bytes) {
  float *memory = malloc(bytes);
  if (!memory)
    abort();
  return memory;
}

static void encode(tw_model *model, int64_t batch, int64_t length) {
  int64_t width = tw_model_input(model, 0)->dims[2].size;
  int64_t shape[] = {batch, length, width};
  size_t count = batch * length * width;
  float *x = allocate(count * sizeof(float));
  for (size_t i = 0; i < count; ++i)
    x[i] = (float)(i % 7);
  tw_tensor input = {.name = "x", .dtype = TW_F32, .rank = 3, .shape = shape, .data = x};

  /* The model says how large its output will be. */
  tw_shapes *shapes = NULL;
  check(tw_model_output_shapes(model, &input, 1, &shapes));
  size_t bytes = tw_shapes_bytes(shapes, 0);
  tw_shapes_free(shapes);

  float *y = allocate(bytes);
  check(tw_model_run_into(model, &input, 1, &(tw_buffer){y, bytes}, 1));
  printf("y: %f ... %f\n", y[0], y[bytes / sizeof(float) - 1]);
  free(y);
  free(x);
}

int main(int argc, char **argv) {
  if (argc != 2) {
    (void)fprintf(stderr, "usage: %s encoder.twm\n", argv[0]);
    return 2;
  }
  tw_model *model = NULL;
  check(tw_load_file(argv[1], NULL, &model));
  encode(model, 1, 5);
  encode(model, 3, 100);
  tw_model_free(model);
  return 0;
}
