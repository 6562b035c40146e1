/* Tenweld's C API for compiling a model in this process. The rules at the top of tenweld/runtime.h
 * hold here too. */

#ifndef TENWELD_COMPILER_H
#define TENWELD_COMPILER_H

/* NOLINTBEGIN(modernize-*, readability-identifier-naming): this is C. */

#include "tenweld/generate.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tw_fixed_dim {
  const char *name;
  int64_t size;
} tw_fixed_dim;

typedef struct tw_compile_options {
  size_t struct_size;
  /* "cpu" (the default, if null); "cuda" or "opencl", with ":1" for a second device; or "auto",
   * which picks the CPU or the first GPU for each run. A named device never falls back. */
  const char *device;
  /* "x86-64-v2", "x86-64-v3" or "x86-64-v4" for the devices "cpu" and "auto", with any features, as
   * in "x86-64-v4+vnni+bf16"; and "sm_80" or later for CUDA. "native" or null picks the
   * architecture that suits the device. */
  const char *arch;
  /* The maximum number of threads for one run, or 0 for as many as the process can run at once. */
  size_t threads;
  /* Named dimensions to fix, so that they have the same size in every run. */
  const tw_fixed_dim *dims;
  size_t dim_count;
  /* Named inputs to turn into constants. Their data is copied, and runs no longer take them. */
  const tw_tensor *bindings;
  size_t binding_count;
  /* Compiles only for `tw_model_save`, and opens no device, so this machine need not have `device`
   * or `arch`. `arch` may then also be "aarch64", a list such as "x86-64-v4,x86-64-v3", or
   * "x86-64-all". The model describes its inputs and outputs, but cannot run. */
  bool ahead_of_time;
  /* "f32" or null runs the model in the types that it declares. "bf16" and "f16" narrow the f32
   * operands of matmuls and the stored activations; inputs and outputs keep their types. "tf32"
   * lets a matmul round its operands to a 10-bit mantissa, which happens on CUDA. "int8"
   * quantises both operands of each product with a weight, and "int4" the weights of matmuls. */
  const char *precision;
  /* Tensors of an ONNX model, declared as outputs or not, to give in place of its outputs. Only the
   * nodes that they need are compiled and have to be supported, and runs take only the inputs that
   * they need. */
  const char *const *outputs;
  size_t output_count;
  /* The model is a decoder for `tw_generator_create`: it gives its next token, not its logits. */
  bool generates;
} tw_compile_options;

/* Compiles the file at `path`: IR text if the name ends in ".mlir", and otherwise ONNX. `options`
 * may be null. On success the caller frees `*model`, which does not depend on any file.
 *
 * One compilation serves all sizes of the named dimensions. A run compiles only if it breaks an
 * assumption about those sizes, or if a shape depends on an input whose values are new. */
TW_API tw_error *tw_compile_file(const char *path, const tw_compile_options *options,
                                 tw_model **model);

/* Like `tw_compile_file`, but for an ONNX model in memory, which cannot have external data. */
TW_API tw_error *tw_compile_onnx(const void *bytes, size_t size, const tw_compile_options *options,
                                 tw_model **model);

/* Makes a generator from a decoder's ONNX file, from a .twm file that was compiled with
 * `generates`, or from a folder as Optimum or onnxruntime-genai writes it. The stop tokens and the
 * length of the context come from the JSON files beside the model. On success the caller frees
 * `*generator`. */
TW_API tw_error *tw_compile_generator(const char *path, const tw_compile_options *options,
                                      tw_generator **generator);

/* Writes a compiled or loaded model as a .twm file, for `tw_load_file`. `path` keeps its old
 * contents until the new file is complete, and may be the file that the model was loaded from.
 *
 * A loaded model never compiles, so inputs that break an assumption fail its run. Saving fails if a
 * rank or an axis depends on the values of an input; put that input in `bindings`. */
TW_API tw_error *tw_model_save(const tw_model *model, const char *path);

/* Describes an ONNX input that has an initializer, which a run may override by name, or returns
 * null for a bad index. The first run that overrides a set of such inputs compiles, so a loaded
 * model has none. To save a model with another value, put the input in `bindings`. */
TW_API const tw_tensor_info *tw_model_optional_input(const tw_model *model, size_t index);

/* Returns how many times the model has been compiled so far. */
TW_API size_t tw_model_compilations(const tw_model *model);

#ifdef __cplusplus
}
#endif

/* NOLINTEND(modernize-*, readability-identifier-naming) */

#endif
