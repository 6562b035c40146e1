/* Runs a .twm file with the small runtime alone, as a deployed program does.
 *
 * It reads the inputs of one call after another from standard input, in the model's order, and
 * writes each call's outputs to standard output. A tensor is its sizes as int64, and then its
 * elements. Given a number of seconds, it also repeats each call for so long, and writes the median
 * time to standard error. */

#include <stdio.h>
#include <stdlib.h>
#include <tenweld/runtime.h>
#include <time.h>

enum { MostTensors = 256, MostAxes = 16, MostRepeats = 1 << 16, LineBytes = 64 };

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

static void *allocateLines(size_t bytes) {
  return aligned_alloc(LineBytes, (bytes / LineBytes + 1) * LineBytes);
}

static bool allocate(void *user, size_t index, const tw_tensor *output, size_t bytes, void **data) {
  Tensor *tensor = (Tensor *)user + index;
  *tensor = (Tensor){.rank = output->rank, .bytes = bytes, .data = allocateLines(bytes)};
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
  tensor->data = allocateLines(tensor->bytes);
  return tensor->data && fread(tensor->data, 1, tensor->bytes, stdin) == tensor->bytes;
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static int compareTimes(const void *lhs, const void *rhs) {
  return (*(const double *)lhs > *(const double *)rhs) -
         (*(const double *)lhs < *(const double *)rhs);
}

static double medianTime(tw_model *model, const tw_tensor *inputs, double seconds) {
  static Tensor outputs[MostTensors];
  static double times[MostRepeats];
  size_t count = 0;
  for (double end = now() + seconds; count < 3 || (count < MostRepeats && now() < end); ++count) {
    double start = now();
    check(tw_model_run(model, inputs, tw_model_input_count(model), allocate, outputs));
    for (size_t index = 0; index < tw_model_output_count(model); ++index)
      free(outputs[index].data);
    times[count] = now() - start;
  }
  qsort(times, count, sizeof *times, compareTimes);
  return times[count / 2];
}

static bool runOnce(tw_model *model, double seconds) {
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
  if (seconds > 0)
    (void)fprintf(stderr, "%g\n", medianTime(model, inputs, seconds));
  for (size_t index = 0; index < count; ++index)
    free(given[index].data);
  return true;
}

int main(int argc, char **argv) {
  if (argc != 2 && argc != 3)
    return 2;
  tw_model *model = NULL;
  check(tw_load_file(argv[1], NULL, &model));
  if (tw_model_input_count(model) > MostTensors || tw_model_output_count(model) > MostTensors)
    return 2;
  while (runOnce(model, argc == 3 ? strtod(argv[2], NULL) : 0)) {
  }
  tw_model_free(model);
  return 0;
}
