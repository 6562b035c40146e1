/* run_model FILE.twm: runs the model on each set of inputs in standard input, and writes the
 * outputs to standard output. A tensor is its type, rank, shape and size in bytes, each an int64_t,
 * and then its elements.
 *
 * It is an awkward caller: its buffers lie at odd addresses, and it rounds upwards. */

#include <fenv.h>
#include <stdio.h>
#include <stdlib.h>
#include <tenweld/runtime.h>

enum { MaxTensors = 32, MaxRank = 8 };

typedef struct {
  int64_t dtype, rank, shape[MaxRank], bytes;
  /* The elements start at its second byte. */
  char *memory;
} Tensor;

static void require(bool isWell, const char *problem) {
  if (isWell)
    return;
  (void)fprintf(stderr, "%s\n", problem);
  exit(1);
}

static void check(tw_error *error) { require(!error, error ? tw_error_get_message(error) : ""); }

static void readBytes(void *to, size_t bytes) {
  require(fread(to, 1, bytes, stdin) == bytes, "the input ends early");
}

static void writeBytes(const void *from, size_t bytes) {
  require(fwrite(from, 1, bytes, stdout) == bytes, "cannot write");
}

static char *elementsFor(Tensor *tensor) {
  tensor->memory = malloc(tensor->bytes + 1);
  require(tensor->memory, "out of memory");
  return tensor->memory + 1;
}

static tw_tensor readTensor(Tensor *tensor) {
  readBytes(&tensor->dtype, sizeof(int64_t));
  readBytes(&tensor->rank, sizeof(int64_t));
  require(tensor->rank <= MaxRank, "too many dimensions");
  readBytes(tensor->shape, tensor->rank * sizeof(int64_t));
  readBytes(&tensor->bytes, sizeof(int64_t));
  char *elements = elementsFor(tensor);
  readBytes(elements, tensor->bytes);
  return (tw_tensor){NULL, (tw_dtype)tensor->dtype, tensor->rank, tensor->shape, elements};
}

static void writeTensor(const Tensor *tensor) {
  writeBytes(&tensor->dtype, sizeof(int64_t));
  writeBytes(&tensor->rank, sizeof(int64_t));
  writeBytes(tensor->shape, tensor->rank * sizeof(int64_t));
  writeBytes(&tensor->bytes, sizeof(int64_t));
  writeBytes(tensor->memory + 1, tensor->bytes);
}

static bool allocate(void *user, size_t index, const tw_tensor *output, size_t bytes, void **data) {
  require(output->rank <= MaxRank, "too many dimensions");
  Tensor *tensor = (Tensor *)user + index;
  *tensor = (Tensor){output->dtype, (int64_t)output->rank, {0}, (int64_t)bytes, NULL};
  for (size_t axis = 0; axis < output->rank; ++axis)
    tensor->shape[axis] = output->shape[axis];
  *data = elementsFor(tensor);
  return true;
}

static void runOnce(tw_model *model) {
  size_t inputCount = tw_model_input_count(model);
  size_t outputCount = tw_model_output_count(model);
  require(inputCount <= MaxTensors && outputCount <= MaxTensors, "too many tensors");
  Tensor inputs[MaxTensors];
  Tensor outputs[MaxTensors];
  tw_tensor views[MaxTensors];
  for (size_t index = 0; index < inputCount; ++index)
    views[index] = readTensor(&inputs[index]);

  fesetround(FE_UPWARD);
  feclearexcept(FE_ALL_EXCEPT);
  check(tw_model_run(model, views, inputCount, allocate, outputs));
  volatile float tiny = 1e-30F;
  require(!fetestexcept(FE_ALL_EXCEPT) && 1 + tiny > 1, "the floating-point state has changed");

  for (size_t index = 0; index < outputCount; ++index) {
    writeTensor(&outputs[index]);
    free(outputs[index].memory);
  }
  for (size_t index = 0; index < inputCount; ++index)
    free(inputs[index].memory);
}

int main(int argc, char **argv) {
  require(argc == 2, "usage: run_model FILE.twm");
  tw_load_options options = {.struct_size = sizeof(options), .threads = 3};
  tw_model *model = NULL;
  check(tw_load_file(argv[1], &options, &model));
  while (ungetc(getchar(), stdin) != EOF)
    runOnce(model);
  tw_model_free(model);
  return 0;
}
