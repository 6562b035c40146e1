/* Runs a .twm file with the small runtime alone, as a deployed program does.
 *
 * It reads the inputs of one call after another from standard input, in the model's order, and
 * writes each call's outputs to standard output. A tensor is its sizes as int64, and then its
 * elements. */

#include <stdio.h>
#include <stdlib.h>
#include <tenweld/runtime.h>

enum { MostTensors = 256, MostAxes = 16 };

typedef struct {
  size_t rank, bytes;
  int64_t shape[MostAxes];
  void *data;
} Tensor;

static void check(tw_error *error) {
  if (!error)
    return;
  (void)fprintf(stderr, "%s\n", tw_error_get_message(error));
  exit(1);
}

static bool allocate(void *user, size_t index, const tw_tensor *output, size_t bytes, void **data) {
  Tensor *tensor = (Tensor *)user + index;
  *tensor = (Tensor){.rank = output->rank, .bytes = bytes, .data = malloc(bytes + 1)};
  for (size_t axis = 0; axis < output->rank; ++axis)
    tensor->shape[axis] = output->shape[axis];
  *data = tensor->data;
  return *data != NULL;
}

static bool readInput(const tw_tensor_info *info, Tensor *tensor) {
  *tensor = (Tensor){.rank = info->rank, .bytes = tw_dtype_size(info->dtype)};
  if (fread(tensor->shape, sizeof(int64_t), tensor->rank, stdin) != tensor->rank)
    return false;
  for (size_t axis = 0; axis < tensor->rank; ++axis)
    tensor->bytes *= tensor->shape[axis];
  tensor->data = malloc(tensor->bytes + 1);
  return tensor->data && fread(tensor->data, 1, tensor->bytes, stdin) == tensor->bytes;
}

static bool runOnce(tw_model *model) {
  static Tensor given[MostTensors];
  static Tensor outputs[MostTensors];
  static tw_tensor inputs[MostTensors];
  size_t count = tw_model_input_count(model);
  for (size_t index = 0; index < count; ++index) {
    const tw_tensor_info *info = tw_model_input(model, index);
    Tensor *tensor = &given[index];
    if (!readInput(info, tensor))
      return false;
    inputs[index] = (tw_tensor){info->name, info->dtype, tensor->rank, tensor->shape, tensor->data};
  }
  check(tw_model_run(model, inputs, count, allocate, outputs));
  for (size_t index = 0; index < tw_model_output_count(model); ++index) {
    (void)fwrite(outputs[index].shape, sizeof(int64_t), outputs[index].rank, stdout);
    (void)fwrite(outputs[index].data, 1, outputs[index].bytes, stdout);
    free(outputs[index].data);
  }
  for (size_t index = 0; index < count; ++index)
    free(given[index].data);
  return true;
}

int main(int argc, char **argv) {
  if (argc != 2)
    return 2;
  tw_model *model = NULL;
  check(tw_load_file(argv[1], NULL, &model));
  if (tw_model_input_count(model) > MostTensors || tw_model_output_count(model) > MostTensors)
    return 2;
  while (runOnce(model)) {
  }
  tw_model_free(model);
  return 0;
}
