/* Runs the caller's own OpenCL C. The rules at the top of tenweld/runtime.h hold here too, and
 * libtenweld_runtime is enough. */

#ifndef TENWELD_OPENCL_H
#define TENWELD_OPENCL_H

/* NOLINTBEGIN(modernize-*, readability-identifier-naming): this is C. */

#include "tenweld/runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

/* What one parameter of the kernel gets. Its type must be the parameter's, unless that is a struct
 * or a typedef. */
typedef struct tw_opencl_argument {
  tw_dtype dtype;
  /* For a pointer to global or constant memory, an array of `count` elements. It is copied to the
   * device, and back unless the pointer is const. For one to local memory only `count` matters. */
  void *data;
  size_t count;
  /* The parameter is no pointer, and takes the elements by value. */
  bool by_value;
} tw_opencl_argument;

typedef struct tw_opencl_options {
  size_t struct_size;
  /* "opencl", or null for that; or "opencl:1" for a second device. */
  const char *device;
  /* Null if the source has only one kernel. */
  const char *kernel;
  /* For the driver's compiler, such as "-DSCALE=2". It may be null. */
  const char *build_options;
  /* 0 for one work item for each value that the first pointer to global memory points to. */
  size_t work_items;
  /* 0 to let the driver choose. */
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
