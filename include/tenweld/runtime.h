/* Tenweld's C API for loading and running a model. tenweld/compiler.h compiles one.
 *
 * A function that can fail returns null on success, and otherwise an error that the caller frees.
 * Unless its comment says otherwise, a function may be called from any thread, and keeps no pointer
 * that it was given. No function aborts, exits or prints. Text is UTF-8.
 *
 * A struct that starts with `struct_size` may grow at its end. Set that field to the struct's
 * `sizeof` and every field that you do not use to zero. */

#ifndef TENWELD_RUNTIME_H
#define TENWELD_RUNTIME_H

/* NOLINTBEGIN(modernize-*, readability-identifier-naming, performance-enum-size): this is C. */

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TW_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

/* The library's version, such as "0.1.0". The text is static. */
TW_API const char *tw_version(void);

/* Errors ---------------------------------------------------------------------------------------*/

typedef struct tw_error tw_error;

typedef enum tw_error_kind {
  /* The model is malformed, or uses something that is not supported. */
  TW_ERROR_MODEL = 0,
  /* A tensor given to the model has the wrong name, type, shape or values. */
  TW_ERROR_INPUT = 1,
  /* An option or an argument is wrong. */
  TW_ERROR_USAGE = 2,
  /* A file could not be read, memory ran out, or a GPU is missing or has failed. */
  TW_ERROR_SYSTEM = 3,
  /* A bug in Tenweld. */
  TW_ERROR_INTERNAL = 4,
  /* The function given to `tw_set_cancel_check` asked for the call to stop. */
  TW_ERROR_CANCELLED = 5
} tw_error_kind;

TW_API tw_error_kind tw_error_get_kind(const tw_error *error);
/* The error owns the text, which may have several lines. */
TW_API const char *tw_error_get_message(const tw_error *error);
/* Accepts null. */
TW_API void tw_error_free(tw_error *error);

/* Tensors --------------------------------------------------------------------------------------*/

/* The numbers are those of ONNX's `TensorProto.DataType`. */
typedef int32_t tw_dtype;
enum {
  TW_F32 = 1,
  TW_U8 = 2,
  TW_I8 = 3,
  TW_U16 = 4,
  TW_I16 = 5,
  TW_I32 = 6,
  TW_I64 = 7,
  /* One byte. It is written as 0 or 1, and any other value reads as true. */
  TW_BOOL = 9,
  /* IEEE 754 binary16. */
  TW_F16 = 10,
  TW_F64 = 11,
  TW_U32 = 12,
  TW_U64 = 13,
  /* The upper half of an f32. */
  TW_BF16 = 16
};

/* "f32", "bool", as static text; null for a number that is not listed above. */
TW_API const char *tw_dtype_name(tw_dtype dtype);
/* The bytes in one element; 0 for a number that is not listed above. */
TW_API size_t tw_dtype_size(tw_dtype dtype);

/* A view of a dense row-major tensor. It owns nothing. */
typedef struct tw_tensor {
  /* Null makes an input's position in the array its position in the model. */
  const char *name;
  tw_dtype dtype;
  size_t rank;
  const int64_t *shape;
  /* At any alignment. It may be null if there are no elements. */
  const void *data;
} tw_tensor;

/* Models ---------------------------------------------------------------------------------------*/

/* Any number of threads may use one model at once. */
typedef struct tw_model tw_model;

typedef struct tw_load_options {
  size_t struct_size;
  /* Null for the device that the model was compiled for. Otherwise one that the file has code for,
   * named as in `tw_compile_options`: a model for "auto" can also be loaded on "cpu". */
  const char *device;
  /* The most threads that one run uses; 0 for as many as the process may run at once. */
  size_t threads;
  /* The index and the code are always checked for damage. This reads all weights to check them
   * too. */
  bool verify_weights;
  /* For `tw_load_memory`: the bytes stay valid and unchanged until the model is freed. They are
   * then used in place if they start at a multiple of 64, and are otherwise copied. */
  bool borrow;
} tw_load_options;

/* Loads a .twm file, which holds code: trust it as you would a shared library. `options` may be
 * null. On success the caller frees `*model`.
 *
 * A file of up to 8 MiB is read, and a larger one is mapped. Either may be deleted or replaced by
 * renaming while the model lives. If a mapped file is overwritten or truncated, runs fail with
 * TW_ERROR_SYSTEM. To survive that, the first mapping installs a handler for SIGBUS, which passes
 * on every signal that is not about such a file. */
TW_API tw_error *tw_load_file(const char *path, const tw_load_options *options, tw_model **model);

/* The same for the bytes of such a file, at any alignment. */
TW_API tw_error *tw_load_memory(const void *bytes, size_t size, const tw_load_options *options,
                                tw_model **model);

/* Accepts null. No other call may be using the model. It waits for runs that are in flight. */
TW_API void tw_model_free(tw_model *model);

typedef struct tw_dim {
  /* -1 if it is not fixed. */
  int64_t size;
  /* For a size that is not fixed, its name or formula ("batch", "2 * seq") if it has one. */
  const char *name;
} tw_dim;

typedef struct tw_tensor_info {
  const char *name;
  /* 0 for an output's type that is not known before a run. */
  tw_dtype dtype;
  /* -1 if it is not known before a run. */
  int64_t rank;
  const tw_dim *dims;
} tw_tensor_info;

/* Inputs and outputs are in the graph's order. Inputs that were bound at compile time are left out.
 * The model owns the descriptions, which never change; an index out of range gives null. An
 * output's sizes are those of the first compilation: `tw_model_output_shapes` gives a run's own. */
TW_API size_t tw_model_input_count(const tw_model *model);
TW_API size_t tw_model_output_count(const tw_model *model);
TW_API const tw_tensor_info *tw_model_input(const tw_model *model, size_t index);
TW_API const tw_tensor_info *tw_model_output(const tw_model *model, size_t index);

/* The most threads that one run uses, the caller's included. */
TW_API size_t tw_model_threads(const tw_model *model);

/* The device that the model was compiled for: "cpu", "cuda:0", "opencl:1" or "auto". The model owns
 * the text. */
TW_API const char *tw_model_device(const tw_model *model);

/* Gives memory for the output at position `index`: sets `*data` to `bytes` writable bytes at any
 * alignment and returns true, or returns false to fail the run with TW_ERROR_USAGE. `output` has
 * the name, type and shape, and is valid during the call only. The memory stays the caller's, and
 * must overlap no input and no other output. It may be null if `bytes` is 0.
 *
 * It is called on the thread that runs the model, once for each output in order, after the inputs'
 * shapes were checked and before any kernel runs. It must not throw. */
typedef bool (*tw_output_allocator)(void *user, size_t index, const tw_tensor *output, size_t bytes,
                                    void **data);

/* Runs the model, and returns when the outputs are written. `user` is passed to `allocate`. After a
 * failure the outputs' contents mean nothing, and the model is as good as before.
 *
 * A call with the shapes of an earlier one allocates no memory. The caller's floating-point state
 * has no effect on the results, and is the same afterwards. */
TW_API tw_error *tw_model_run(tw_model *model, const tw_tensor *inputs, size_t input_count,
                              tw_output_allocator allocate, void *user);

typedef struct tw_buffer {
  /* At any alignment. It may be null if `bytes` is 0. */
  void *data;
  size_t bytes;
} tw_buffer;

/* `tw_model_run` with memory that is at hand: a buffer for each output, in the model's order. One
 * may be larger than its output; one that is too small fails the run with TW_ERROR_USAGE. */
TW_API tw_error *tw_model_run_into(tw_model *model, const tw_tensor *inputs, size_t input_count,
                                   const tw_buffer *outputs, size_t output_count);

/* The outputs that a run would have. It does not depend on its model. */
typedef struct tw_shapes tw_shapes;

/* Checks the inputs as a run does, and compiles if a run would, but runs nothing. An input's `data`
 * may be null unless its values decide a shape. On success the caller frees `*shapes`. */
TW_API tw_error *tw_model_output_shapes(tw_model *model, const tw_tensor *inputs,
                                        size_t input_count, tw_shapes **shapes);
/* An output's name, type and shape, which `shapes` owns; an index out of range gives null. */
TW_API const tw_tensor *tw_shapes_output(const tw_shapes *shapes, size_t index);
/* The size of that output; 0 for an index out of range. */
TW_API size_t tw_shapes_bytes(const tw_shapes *shapes, size_t index);
/* Accepts null. */
TW_API void tw_shapes_free(tw_shapes *shapes);

/* The device that finished the calling thread's last successful run of any model: "cpu", "cuda:0".
 * Null before the first. The text is static. */
TW_API const char *tw_last_run_device(void);
/* Null unless that run was of an "auto" model, was meant for its GPU, and was finished on the CPU.
 * It is then the GPU's error, which is valid until this thread's next run. */
TW_API const char *tw_last_run_fallback(void);

/* Device memory and streams --------------------------------------------------------------------*/

/* These are for a model whose GPU is a CUDA device, and fail with TW_ERROR_USAGE for any other. A
 * stream is a `cudaStream_t` or `CUstream` of that device's primary context, which is the one that
 * CUDA's runtime API uses. Null is its legacy default stream. */

/* The GPU that the model can run on, "cuda:0", or null if it has none. The text is static. */
TW_API const char *tw_model_gpu(const tw_model *model);

/* A run that may still be in flight. It does not depend on its model. */
typedef struct tw_pending tw_pending;

/* Puts a run into `stream`, after the work that is there, and returns without waiting for it. An
 * "auto" model uses its GPU. On success the caller must pass `*pending` to `tw_pending_wait`, and
 * keep the memory of the inputs and outputs until the run is done.
 *
 * Each input and output may lie on the model's GPU or on the host. Kernels use the GPU's memory in
 * place if it is aligned to 16 bytes; other memory is copied in the stream. An input whose values
 * decide a shape must lie on the host, and is read at once.
 *
 * Wrong types, shapes and pointers fail here. Wrong values, such as an index out of range, and
 * failures of the running GPU are left for `tw_pending_wait`. */
TW_API tw_error *tw_model_enqueue(tw_model *model, const tw_tensor *inputs, size_t input_count,
                                  tw_output_allocator allocate, void *user, void *stream,
                                  tw_pending **pending);

/* Whether `tw_pending_wait` would return at once. */
TW_API bool tw_pending_is_done(const tw_pending *pending);
/* Makes the work that is put into `stream` from now on wait for the run. The host does not wait. */
TW_API tw_error *tw_pending_precede(const tw_pending *pending, void *stream);
/* Waits for the run, gives its error if it has one, and frees `pending` in either case. No other
 * call may be using `pending`. Accepts null. */
TW_API tw_error *tw_pending_wait(tw_pending *pending);

/* Memory on a GPU, for callers that have no other way to get some. It does not depend on its
 * model. */
typedef struct tw_gpu_memory tw_gpu_memory;

/* Allocates on the model's GPU, aligned to 16 bytes. On success the caller frees `*memory`. */
TW_API tw_error *tw_model_allocate(tw_model *model, size_t bytes, tw_gpu_memory **memory);
TW_API void *tw_gpu_memory_address(const tw_gpu_memory *memory);
/* The driver first waits for the GPU's work. Accepts null. */
TW_API void tw_gpu_memory_free(tw_gpu_memory *memory);

/* Threads --------------------------------------------------------------------------------------*/

typedef void (*tw_work)(void *context, size_t index);

/* Calls `work(context, index)` once for each index below `count`, on any threads and in any order,
 * and returns when all have returned. `count` is at most the model's number of threads. No call
 * waits for another, and those that start late find nothing left to do.
 *
 * It is called on the threads that run models, so on several at once. It must not throw. */
typedef void (*tw_parallel_for)(void *user, size_t count, tw_work work, void *context);

/* Makes all models run through `function` rather than on Tenweld's own threads, or with null, on
 * those again. `user` is kept, and passed to it. No other thread may be in a call of this API. */
TW_API void tw_set_parallel_for(tw_parallel_for function, void *user);

/* Cancelling -----------------------------------------------------------------------------------*/

/* Returns true to stop the call that is under way. It must not throw. */
typedef bool (*tw_cancel_check)(void *user);

/* From now on, the calling thread's runs and compilations call `function(user)` on that thread
 * about every 50 ms, so a short call never does. Once it returns true, the call fails with
 * TW_ERROR_CANCELLED as soon as it can, and its model is as good as before. To cancel from another
 * thread or from a signal's handler, set a flag there that `function` reads.
 *
 * `function` must not use the model or the graph of the call. Null ends the checks. */
TW_API void tw_set_cancel_check(tw_cancel_check function, void *user);

/* The machine ----------------------------------------------------------------------------------*/

/* What there is to run models on. It owns all of its descriptions. */
typedef struct tw_machine tw_machine;

typedef struct tw_cpu_info {
  /* The highest level that it runs, such as "x86-64-v3". */
  const char *arch;
  /* Its vector extensions, separated by spaces: "sse4.2 avx avx2 fma". */
  const char *features;
  /* Data caches; 0 if the system does not tell. */
  int64_t l1_bytes, l2_bytes, l3_bytes;
  /* How many threads the process may run at once. */
  size_t cores;
} tw_cpu_info;

/* A device of CUDA or of OpenCL. Some OpenCL devices are processors. */
typedef struct tw_gpu_info {
  /* What selects it: "cuda:0", "opencl:1". */
  const char *device;
  /* "NVIDIA H100 PCIe" */
  const char *name;
  /* "CUDA 13.0", or an OpenCL platform's version. */
  const char *driver;
  /* What its kernels are compiled to: "ptx", "spirv" or "opencl-c". */
  const char *language;
  /* For CUDA its compute capability, "sm_90"; otherwise empty. */
  const char *arch;
  /* Null if models can run on it, and otherwise why not. */
  const char *problem;
  int64_t compute_units;
  int64_t memory_bytes, max_allocation_bytes;
  /* The threads, and the shared (OpenCL: local) memory, of one group. */
  int64_t max_group_size, shared_bytes;
  bool has_f64;
} tw_gpu_info;

/* Why CUDA or OpenCL has no device. */
typedef struct tw_missing_api {
  /* "cuda" or "opencl" */
  const char *api;
  /* It starts with "no driver", "driver too old", "no device", "no ICD" or "driver failed". */
  const char *reason;
  /* What to do about it. */
  const char *fix;
} tw_missing_api;

/* Opens the GPUs' drivers if they are there. A missing one is no error. On success the caller frees
 * `*machine`. */
TW_API tw_error *tw_describe_machine(tw_machine **machine);

TW_API const tw_cpu_info *tw_machine_cpu(const tw_machine *machine);
/* CUDA's devices come first. An index out of range gives null. */
TW_API size_t tw_machine_gpu_count(const tw_machine *machine);
TW_API const tw_gpu_info *tw_machine_gpu(const tw_machine *machine, size_t index);
TW_API size_t tw_machine_missing_count(const tw_machine *machine);
TW_API const tw_missing_api *tw_machine_missing(const tw_machine *machine, size_t index);
/* Accepts null. */
TW_API void tw_machine_free(tw_machine *machine);

/* Measuring ------------------------------------------------------------------------------------*/

/* What one run did. It does not depend on its model. */
typedef struct tw_profile tw_profile;

typedef struct tw_launch_info {
  const char *kernel;
  /* The source nodes that were fused into the launch. */
  const char *const *nodes;
  size_t node_count;
  double seconds;
  /* The arithmetic in products, and the bytes read and written. */
  int64_t flops, bytes;
} tw_launch_info;

/* `tw_model_run`, timing each launch. On success the caller frees `*profile`. */
TW_API tw_error *tw_model_profile(tw_model *model, const tw_tensor *inputs, size_t input_count,
                                  tw_output_allocator allocate, void *user, tw_profile **profile);

TW_API size_t tw_profile_launch_count(const tw_profile *profile);
/* Launches are in the order that they ran. The profile owns the description; an index out of range
 * gives null. */
TW_API const tw_launch_info *tw_profile_launch(const tw_profile *profile, size_t index);
/* The memory that the run used for the values between its launches. */
TW_API int64_t tw_profile_arena_bytes(const tw_profile *profile);
/* Accepts null. */
TW_API void tw_profile_free(tw_profile *profile);

/* The most that this machine does, by measurement. */
typedef struct tw_ceilings {
  size_t struct_size;
  /* Of f32 multiply-adds in the widest vectors, each counted as two. */
  double flops_per_second;
  /* Bytes read plus bytes written, copying 8 MB. */
  double bytes_per_second;
} tw_ceilings;

/* Fills in `*ceilings`, whose `struct_size` the caller sets. It takes about a tenth of a second.
 * `threads` is 0 for as many as the process may run at once. */
TW_API tw_error *tw_measure_ceilings(size_t threads, tw_ceilings *ceilings);

#ifdef __cplusplus
}
#endif

/* NOLINTEND(modernize-*, readability-identifier-naming, performance-enum-size) */

#endif
