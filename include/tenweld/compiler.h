/* Tenweld's C API for compiling a model in this process. The rules at the top of tenweld/runtime.h
 * hold here too. */

#ifndef TENWELD_COMPILER_H
#define TENWELD_COMPILER_H

/* NOLINTBEGIN(modernize-*, readability-identifier-naming): this is C. */

#include "tenweld/runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tw_fixed_dim {
  const char *name;
  int64_t size;
} tw_fixed_dim;

typedef struct tw_compile_options {
  size_t struct_size;
  /* "cpu", or null for that; "cuda" or "opencl", with ":1" for a second device; or "auto". A named
   * device works or fails with the cause. "auto" chooses the CPU or the first GPU for each run. */
  const char *device;
  /* For "cpu" and "auto", "x86-64-v2", "x86-64-v3" or "x86-64-v4"; for CUDA, "sm_80" or a later
   * one; or "native" or null for what suits the device. */
  const char *arch;
  /* The most threads that one run uses; 0 for as many as the process may run at once. */
  size_t threads;
  /* Named dimensions that have one size in every run. */
  const tw_fixed_dim *dims;
  size_t dim_count;
  /* Named inputs that have one value in every run. They are copied, and are inputs no longer. */
  const tw_tensor *bindings;
  size_t binding_count;
  /* Compiles for `tw_model_save` alone, and opens no device: `device` and `arch` may be ones that
   * this machine lacks. `arch` may then also be "aarch64", or a list such as
   * "x86-64-v4,x86-64-v3". The model describes its inputs and outputs, but cannot run. */
  bool ahead_of_time;
  /* "f32" or null runs the model in the types that it declares. "bf16" and "f16" narrow the f32
   * operands of products, and stored activations; inputs and outputs keep their types. "tf32"
   * allows a product to round its operands to 10 bits of fraction, as CUDA's then do. */
  const char *precision;
} tw_compile_options;

/* Compiles the file at `path`: IR text if the name ends in ".mlir", and otherwise ONNX. `options`
 * may be null. On success the caller frees `*model`, which does not depend on any file.
 *
 * One compilation serves all sizes of the named dimensions. A run compiles only if it breaks an
 * assumption about those sizes, or if the values of an input decide a shape and are new. */
TW_API tw_error *tw_compile_file(const char *path, const tw_compile_options *options,
                                 tw_model **model);

/* The same for an ONNX model in memory, which cannot have external data. */
TW_API tw_error *tw_compile_onnx(const void *bytes, size_t size, const tw_compile_options *options,
                                 tw_model **model);

/* Writes a compiled or loaded model as a .twm file, for `tw_load_file`. `path` keeps its old
 * contents until the new ones are whole, and may be the file that the model was loaded from.
 *
 * A loaded model never compiles, so inputs that break an assumption are an error there. Saving
 * fails if the values of an input decide a shape: bind that input. */
TW_API tw_error *tw_model_save(const tw_model *model, const char *path);

/* The inputs of an ONNX model that have an initializer, and that a run may give by name in its
 * place. An index out of range gives null. The first run that gives a set of them compiles, so a
 * loaded model has none: bind such an input to save a model with another value. */
TW_API const tw_tensor_info *tw_model_optional_input(const tw_model *model, size_t index);

/* How many times the model has been compiled so far. */
TW_API size_t tw_model_compilations(const tw_model *model);

#ifdef __cplusplus
}
#endif

/* NOLINTEND(modernize-*, readability-identifier-naming) */

#endif
