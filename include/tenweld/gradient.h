/* Tenweld's C API for gradients. It adds operations to a graph of tenweld/graph.h, whose rules hold
 * here too. A gradient is a value like any other: it can be used in operations, made an output, and
 * differentiated again. */

#ifndef TENWELD_GRADIENT_H
#define TENWELD_GRADIENT_H

/* NOLINTBEGIN(modernize-*, readability-identifier-naming): this is C. */

#include "tenweld/graph.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Stores `count` results: the gradient of `output` with respect to each of `inputs`, which may be
 * any floating-point values. With a null `cotangent`, `output` must have a single element.
 * Otherwise the function differentiates the sum of `output * cotangent`. An operation on the path
 * that has no gradient causes a TW_ERROR_MODEL that names the operation. */
TW_API tw_error *tw_op_gradients(tw_value *output, tw_value *cotangent, tw_value *const *inputs,
                                 size_t count, tw_value **results);

/* Makes a copy of `x`, whose gradient counts only what is computed from the copy. Use it to
 * differentiate with respect to a number or a constant, which might otherwise be folded away. */
TW_API tw_error *tw_op_variable(tw_value *x, tw_value **result);

/* Makes a copy of `x` through which no gradient flows. */
TW_API tw_error *tw_op_stop_gradient(tw_value *x, tw_value **result);

/* Modules --------------------------------------------------------------------------------------*/

/* An ONNX model as a function of its inputs and its weights, which any graph can call. Calls on one
 * module are serialised. */
typedef struct tw_module tw_module;

/* On success the caller frees `*module`, which does not depend on its source. */
TW_API tw_error *tw_module_read_file(const char *path, tw_module **module);
TW_API tw_error *tw_module_read_onnx(const void *bytes, size_t size, tw_module **module);
/* Accepts null. Graphs that have called the module do not depend on it. */
TW_API void tw_module_free(tw_module *module);

/* The module owns what these functions return, and an index out of range gives null. A module's
 * weights are its initializers that hold floats and have at least one axis. */
TW_API const char *tw_module_input_name(const tw_module *module, size_t index);
TW_API const char *tw_module_output_name(const tw_module *module, size_t index);
TW_API const tw_tensor *tw_module_weight(const tw_module *module, size_t index);

/* Adds the model's operations to the graph of `values`, and stores a result for each output.
 * `names` must list every input, and may list weights, whose `values` replace the stored ones. */
TW_API tw_error *tw_module_call(tw_module *module, const char *const *names,
                                tw_value *const *values, size_t count, tw_value **results);

#ifdef __cplusplus
}
#endif

/* NOLINTEND(modernize-*, readability-identifier-naming) */

#endif
