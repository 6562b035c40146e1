/* Runs the caller's own OpenCL C. The rules at the top of tenweld/runtime.h hold here too, and
 * linking with libtenweld_runtime is enough. */

#ifndef TENWELD_OPENCL_H
#define TENWELD_OPENCL_H

/* NOLINTBEGIN(modernize-*, readability-identifier-naming): this is C. */

#include "tenweld/runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The argument for one parameter of the kernel. `dtype` must match the parameter's type, unless
 * that type is a struct or a typedef. */
typedef struct tw_opencl_argument {
  tw_dtype dtype;
  /* For a pointer to global or constant memory, an array of `count` elements. It is copied to the
   * device, and back unless the pointer is const. For local memory, only `count` matters. */
  void *data;
  size_t count;
  /* True if the parameter is not a pointer, and takes the elements by value. */
  bool by_value;
} tw_opencl_argument;

typedef struct tw_opencl_options {
  size_t struct_size;
  /* "opencl" (the default, if null), or "opencl:1" for a second device. */
  const char *device;
  /* The kernel's name. It may be null if the source has only one kernel. */
  const char *kernel;
  /* Options for the driver's compiler, such as "-DSCALE=2". It may be null. */
  const char *build_options;
  /* The global size, or 0 for one work item per value that the first global pointer points to. */
  size_t work_items;
  /* The work-group size, or 0 to let the driver choose. */
  size_t group_size;
} tw_opencl_options;

/* Builds `source`, runs its kernel once in one dimension, and waits. `options` may be null. If the
 * source does not build, the error is a TW_ERROR_MODEL whose message has the driver's log. Nothing
 * checks where the kernel reads and writes: trust it as you would your own code. */
TW_API tw_error *tw_run_opencl(const char *source, const tw_opencl_argument *arguments,
                               size_t count, const tw_opencl_options *options);

#ifdef __cplusplus
}
#endif

/* NOLINTEND(modernize-*, readability-identifier-naming) */

#endif
