/* Tenweld's C API for loading and running a model. To compile a model, see tenweld/compiler.h.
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
  /* One byte. Tenweld writes 0 or 1, and reads any nonzero value as true. */
  TW_BOOL = 9,
  /* IEEE 754 binary16. */
  TW_F16 = 10,
  TW_F64 = 11,
  TW_U32 = 12,
  TW_U64 = 13,
  /* The upper half of an f32. */
  TW_BF16 = 16
};

/* Returns a static name such as "f32" or "bool", or null if `dtype` is not listed above. */
TW_API const char *tw_dtype_name(tw_dtype dtype);
/* Returns the size of one element in bytes, or 0 if `dtype` is not listed above. */
TW_API size_t tw_dtype_size(tw_dtype dtype);

/* A view of a dense row-major tensor. It owns nothing. */
typedef struct tw_tensor {
  /* If the name is null, the input is matched by its position in the array. */
  const char *name;
  tw_dtype dtype;
  size_t rank;
  const int64_t *shape;
  /* The elements, at any alignment. The pointer may be null if there are no elements. */
  const void *data;
} tw_tensor;

/* Models ---------------------------------------------------------------------------------------*/

/* Any number of threads may use one model at once. */
typedef struct tw_model tw_model;

typedef struct tw_load_options {
  size_t struct_size;
  /* Null selects the device that the model was compiled for. Any device that the file has code for
   * may be named, as in `tw_compile_options`: a model for "auto" can be loaded on "cpu". */
  const char *device;
  /* The maximum number of threads for one run, or 0 for as many as the process can run at once. */
  size_t threads;
  /* Also checks the weights for damage, which reads them all. The rest is always checked. */
  bool verify_weights;
  /* Promises `tw_load_memory` that the bytes stay valid and unchanged until the model is freed.
   * They are then used in place if they are aligned to 64 bytes, and are otherwise copied. */
  bool borrow;
} tw_load_options;

/* Loads a .twm file, which holds code: trust it as you would a shared library. `options` may be
 * null. On success the caller frees `*model`.
 *
 * A file of up to 8 MiB is read, and a larger file is memory-mapped. Either may be deleted or
 * replaced by renaming while the model lives. If a mapped file is overwritten or truncated, runs
 * fail with TW_ERROR_SYSTEM instead of crashing. For that purpose the first mapping installs a
 * SIGBUS handler, which forwards every signal that is not about such a file. */
TW_API tw_error *tw_load_file(const char *path, const tw_load_options *options, tw_model **model);

/* Like `tw_load_file`, but takes the bytes of a .twm file, at any alignment. */
TW_API tw_error *tw_load_memory(const void *bytes, size_t size, const tw_load_options *options,
                                tw_model **model);

/* Accepts null. No other call may be using the model. Waits for enqueued runs to finish. */
TW_API void tw_model_free(tw_model *model);

typedef struct tw_dim {
  /* The size, or -1 if the size is not fixed. */
  int64_t size;
  /* The name or formula ("batch", "2 * seq") of a size that is not fixed, if it has any. */
  const char *name;
} tw_dim;

typedef struct tw_tensor_info {
  const char *name;
  /* The element type, or 0 for an output whose type is not known before a run. */
  tw_dtype dtype;
  /* The number of axes, or -1 if that is not known before a run. */
  int64_t rank;
  const tw_dim *dims;
} tw_tensor_info;

/* Inputs and outputs are in the graph's order. Inputs that were bound at compile time are left out.
 * The model owns the descriptions, which never change; an index out of range gives null. Output
 * sizes come from the first compilation; for a given run, ask `tw_model_output_shapes`. */
TW_API size_t tw_model_input_count(const tw_model *model);
TW_API size_t tw_model_output_count(const tw_model *model);
TW_API const tw_tensor_info *tw_model_input(const tw_model *model, size_t index);
TW_API const tw_tensor_info *tw_model_output(const tw_model *model, size_t index);

/* Returns the maximum number of threads for one run, including the calling thread. */
TW_API size_t tw_model_threads(const tw_model *model);

/* Returns the device that the model was compiled for: "cpu", "cuda:0", "opencl:1" or "auto". The
 * model owns the text. */
TW_API const char *tw_model_device(const tw_model *model);

/* Makes the model's random operators start the sequence of numbers that belongs to `seed`. Each run
 * differs from the one before, but the same runs after the same seed give the same numbers, on any
 * number of threads. Without a seed, each model has a sequence of its own. */
TW_API void tw_model_set_seed(tw_model *model, uint64_t seed);

/* A callback that supplies the memory for output number `index`. It sets `*data` to `bytes`
 * writable bytes at any alignment (null will do for 0 bytes) and returns true, or returns false to
 * fail the run with TW_ERROR_USAGE. `output` has the name, type and shape, and is valid only during
 * the call. The caller still owns the memory, which must not overlap an input or another output.
 *
 * But it may be exactly the memory of an input of the same size. That input is then updated in
 * place where the kernels allow it, and is otherwise copied first, or refused in a stream.
 *
 * The callback is called on the thread that runs the model, once for each output in order, as soon
 * as all sizes are known. That is before any kernel runs, unless the model computes a size or a
 * condition from data. It must not throw. */
typedef bool (*tw_output_allocator)(void *user, size_t index, const tw_tensor *output, size_t bytes,
                                    void **data);

/* Runs the model, and returns when the outputs are written. `user` is passed to `allocate`. After a
 * failure the outputs' contents are undefined, but the model stays usable.
 *
 * A call with the same sizes as earlier calls allocates no memory. The caller's floating-point
 * state has no effect on the results, and is the same afterwards. */
TW_API tw_error *tw_model_run(tw_model *model, const tw_tensor *inputs, size_t input_count,
                              tw_output_allocator allocate, void *user);

typedef struct tw_buffer {
  /* The memory, at any alignment. The pointer may be null if `bytes` is 0. */
  void *data;
  size_t bytes;
} tw_buffer;

/* Like `tw_model_run`, but writes into one existing buffer for each output, in the model's order. A
 * buffer may be larger than its output. If it is too small, the run fails with TW_ERROR_USAGE. */
TW_API tw_error *tw_model_run_into(tw_model *model, const tw_tensor *inputs, size_t input_count,
                                   const tw_buffer *outputs, size_t output_count);

/* The launches of one run, with their times. This object may outlive its model. */
typedef struct tw_profile tw_profile;

/* The names, types and shapes of a run's outputs. This object may outlive its model. */
typedef struct tw_shapes tw_shapes;

/* Checks the inputs as a run does, and compiles if a run would. It runs nothing, unless the model
 * computes an output's size from data, as NonZero does: then it runs the part that leads to that
 * size. An input's `data` may be null unless that part needs it. On success the caller frees
 * `*shapes`. */
TW_API tw_error *tw_model_output_shapes(tw_model *model, const tw_tensor *inputs,
                                        size_t input_count, tw_shapes **shapes);
/* Returns an output's name, type and shape, owned by `shapes`, or null for a bad index. */
TW_API const tw_tensor *tw_shapes_output(const tw_shapes *shapes, size_t index);
/* Returns the size of that output in bytes, or 0 for an index out of range. */
TW_API size_t tw_shapes_bytes(const tw_shapes *shapes, size_t index);
/* Accepts null. */
TW_API void tw_shapes_free(tw_shapes *shapes);

/* Returns the device that finished the calling thread's last successful run of any model, such as
 * "cpu" or "cuda:0", or null before the first run. The text is static. */
TW_API const char *tw_last_run_device(void);
/* If that run fell back from the GPU of an "auto" model to the CPU, returns the GPU's error, which
 * is valid until this thread's next run. Otherwise returns null. */
TW_API const char *tw_last_run_fallback(void);

/* States ---------------------------------------------------------------------------------------*/

/* Tensors that stay on a model's device from one run to the next, such as a decoder's cache. A
 * state is for one thread at a time. Any number may share a model, which must outlive them. */
typedef struct tw_state tw_state;

typedef struct tw_state_pair {
  const char *input;
  /* The output that gives the input its next value, or null if the input keeps the value that
   * `tw_state_set` gives it. */
  const char *output;
} tw_state_pair;

/* Each input starts as zeros, with the sizes that the first run's inputs give its dimensions, and
 * with no rows along the one axis that they leave open. On success the caller frees `*state`. */
TW_API tw_error *tw_state_create(tw_model *model, const tw_state_pair *pairs, size_t pair_count,
                                 tw_state **state);
/* Accepts null. */
TW_API void tw_state_free(tw_state *state);

/* Like `tw_model_run` and `tw_model_profile`, without the state's inputs and outputs. `allocate` is
 * given each other output's index in the model. After a failure the state is as it was. */
TW_API tw_error *tw_state_run(tw_state *state, const tw_tensor *inputs, size_t input_count,
                              tw_output_allocator allocate, void *user);
TW_API tw_error *tw_state_profile(tw_state *state, const tw_tensor *inputs, size_t input_count,
                                  tw_output_allocator allocate, void *user, tw_profile **profile);

/* Makes the state as it was when it was created, and frees its tensors. */
TW_API void tw_state_reset(tw_state *state);
/* On success the caller frees `*copy`. */
TW_API tw_error *tw_state_copy(const tw_state *state, tw_state **copy);
/* Keeps the first `length` rows of each tensor along the axis that grows. It fails if an output
 * feeds a tensor that has not grown, since that one's earlier value is gone. */
TW_API tw_error *tw_state_truncate(tw_state *state, int64_t length);

/* Copies `tensor`, which is on the host and is named after an input, into the state. */
TW_API tw_error *tw_state_set(tw_state *state, const tw_tensor *tensor);
/* Copies the value of `input` into the host's memory that `allocate` gives for index 0. */
TW_API tw_error *tw_state_get(const tw_state *state, const char *input,
                              tw_output_allocator allocate, void *user);

/* Device memory and streams --------------------------------------------------------------------*/

/* These functions need a model whose GPU is a CUDA device, and otherwise fail with TW_ERROR_USAGE.
 * A stream is a `cudaStream_t` or `CUstream` of that device's primary context, which is the context
 * that CUDA's runtime API uses. A null stream is the legacy default stream. */

/* Returns the model's GPU, such as "cuda:0", or null if it has none. The text is static. */
TW_API const char *tw_model_gpu(const tw_model *model);

/* A run that may still be in flight. This object may outlive its model. */
typedef struct tw_pending tw_pending;

/* Enqueues a run in `stream`, after the work that is already there, and returns without waiting for
 * it. An "auto" model uses its GPU. On success the caller must pass `*pending` to
 * `tw_pending_wait`, and keep the memory of the inputs and outputs until the run is done.
 *
 * Each input and output may lie on the model's GPU or on the host. Kernels use the GPU's memory in
 * place if it is aligned to 16 bytes; other memory is copied in the stream. If a size or a
 * condition comes from the GPU's memory, this call waits for it. An input whose values determine a
 * rank or an axis must lie on the host.
 *
 * Wrong types, shapes and pointers fail here. Wrong values, such as an index out of range, and
 * failures of the running GPU are reported by `tw_pending_wait`. */
TW_API tw_error *tw_model_enqueue(tw_model *model, const tw_tensor *inputs, size_t input_count,
                                  tw_output_allocator allocate, void *user, void *stream,
                                  tw_pending **pending);

/* Returns whether `tw_pending_wait` would return at once. */
TW_API bool tw_pending_is_done(const tw_pending *pending);
/* Makes the work that is put into `stream` from now on wait for the run. The host does not wait. */
TW_API tw_error *tw_pending_precede(const tw_pending *pending, void *stream);
/* Waits for the run, returns its error if it has one, and frees `pending` in either case. No other
 * call may be using `pending`. Accepts null. */
TW_API tw_error *tw_pending_wait(tw_pending *pending);

/* Memory on a GPU, for callers that cannot allocate their own. It may outlive its model. */
typedef struct tw_gpu_memory tw_gpu_memory;

/* Allocates on the model's GPU, aligned to 16 bytes. On success the caller frees `*memory`. */
TW_API tw_error *tw_model_allocate(tw_model *model, size_t bytes, tw_gpu_memory **memory);
TW_API void *tw_gpu_memory_address(const tw_gpu_memory *memory);
/* Work that is still under way may use the memory: it is freed or given out again only after a wait
 * for the whole GPU. The model keeps up to 160 MB of small blocks for that. Accepts null. */
TW_API void tw_gpu_memory_free(tw_gpu_memory *memory);

/* Threads --------------------------------------------------------------------------------------*/

typedef void (*tw_work)(void *context, size_t index);

/* Calls `work(context, index)` once for each index below `count`, on any threads and in any order,
 * and returns when all have returned. `count` is at most the model's number of threads. No call of
 * `work` waits for another, and a call that starts late finds nothing left to do.
 *
 * Every thread that runs a model calls this function, possibly at once. It must not throw. */
typedef void (*tw_parallel_for)(void *user, size_t count, tw_work work, void *context);

/* Makes all models use `function` instead of Tenweld's own threads; null restores those threads.
 * `user` is kept, and passed to `function`. No other thread may be in a call of this API. */
TW_API void tw_set_parallel_for(tw_parallel_for function, void *user);

/* The same for only the runs that the calling thread makes, where it takes the place of the other.
 * It may be called at any time between that thread's runs. */
TW_API void tw_set_thread_parallel_for(tw_parallel_for function, void *user);

/* Cancelling -----------------------------------------------------------------------------------*/

/* Returns true to stop the call that is under way. It must not throw. */
typedef bool (*tw_cancel_check)(void *user);

/* From now on, the calling thread's runs and compilations call `function(user)` on that thread
 * about every 50 ms, so a short run never calls it. Once `function` returns true, the work fails
 * with TW_ERROR_CANCELLED as soon as it can, and the model stays usable. To cancel from another
 * thread or from a signal handler, set a flag there that `function` reads.
 *
 * `function` must not use the model or the graph of that work. Pass null to end the checks. */
TW_API void tw_set_cancel_check(tw_cancel_check function, void *user);

/* The machine ----------------------------------------------------------------------------------*/

/* A description of the CPU and the GPUs. It owns all the structs and strings that it returns. */
typedef struct tw_machine tw_machine;

typedef struct tw_cpu_info {
  /* The highest architecture level that the CPU supports, such as "x86-64-v3". */
  const char *arch;
  /* Its vector extensions, separated by spaces: "sse4.2 avx avx2 fma". */
  const char *features;
  /* The sizes of the data caches, or 0 if the system does not report them. */
  int64_t l1_bytes, l2_bytes, l3_bytes;
  /* How many threads the process may run at once. */
  size_t cores;
} tw_cpu_info;

/* A CUDA or OpenCL device. Some OpenCL devices are CPUs. */
typedef struct tw_gpu_info {
  /* The `device` option that selects this device, such as "cuda:0" or "opencl:1". */
  const char *device;
  /* The product name, such as "NVIDIA H100 PCIe". */
  const char *name;
  /* The driver's version, such as "CUDA 13.0", or an OpenCL platform's version. */
  const char *driver;
  /* The language that its kernels are compiled to: "ptx", "spirv" or "opencl-c". */
  const char *language;
  /* The CUDA compute capability, such as "sm_90". It is empty for OpenCL. */
  const char *arch;
  /* The reason why models cannot run on this device, or null if they can. */
  const char *problem;
  int64_t compute_units;
  int64_t memory_bytes, max_allocation_bytes;
  /* The limits of one thread block (work-group): its threads, and its shared (local) memory. */
  int64_t max_group_size, shared_bytes;
  bool has_f64;
} tw_gpu_info;

/* Why CUDA or OpenCL has no device. */
typedef struct tw_missing_api {
  /* "cuda" or "opencl" */
  const char *api;
  /* Starts with "no driver", "driver too old", "no device", "no ICD" or "driver failed". */
  const char *reason;
  /* What the user can do to get a device. */
  const char *fix;
} tw_missing_api;

/* Loads the GPU drivers that are installed. A missing driver is not an error. On success the caller
 * frees `*machine`. */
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

typedef struct tw_launch_info {
  const char *kernel;
  /* The source nodes that were fused into the launch. */
  const char *const *nodes;
  size_t node_count;
  double seconds;
  /* The floating-point operations in matmuls and convolutions, and the bytes read and written. */
  int64_t flops, bytes;
} tw_launch_info;

/* Like `tw_model_run`, but also times each launch. On success the caller frees `*profile`. */
TW_API tw_error *tw_model_profile(tw_model *model, const tw_tensor *inputs, size_t input_count,
                                  tw_output_allocator allocate, void *user, tw_profile **profile);

TW_API size_t tw_profile_launch_count(const tw_profile *profile);
/* Launches are in the order that they ran. The profile owns the description; an index out of range
 * gives null. */
TW_API const tw_launch_info *tw_profile_launch(const tw_profile *profile, size_t index);
/* Returns the bytes that the run used for the intermediate tensors between its launches. */
TW_API int64_t tw_profile_arena_bytes(const tw_profile *profile);
/* Accepts null. */
TW_API void tw_profile_free(tw_profile *profile);

/* The CPU's measured peak rates. */
typedef struct tw_ceilings {
  size_t struct_size;
  /* The rate of f32 multiply-adds in the widest vectors, each counted as two operations. */
  double flops_per_second;
  /* The bandwidth of an 8 MB copy, counting both the bytes read and the bytes written. */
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
