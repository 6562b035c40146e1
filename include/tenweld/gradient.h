/* Tenweld's C API for gradients. It adds operations to a graph of tenweld/graph.h, whose rules hold
 * here too. A gradient is a value like any other: it can be computed with, made an output, and
 * differentiated again. */

#ifndef TENWELD_GRADIENT_H
#define TENWELD_GRADIENT_H

/* NOLINTBEGIN(modernize-*, readability-identifier-naming): this is C. */

#include "tenweld/graph.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Stores `count` results: the gradient of `output` with respect to each of `inputs`, which may be
 * any values of floats. With a null `cotangent` the output must have a single element. Otherwise it
 * is the gradient of the sum of `output * cotangent`. An operation on the way that has no gradient
 * is a TW_ERROR_MODEL that names it. */
TW_API tw_error *tw_op_gradients(tw_value *output, tw_value *cotangent, tw_value *const *inputs,
                                 size_t count, tw_value **results);

/* A copy of `x`. A gradient with respect to it counts only what is computed from the copy. Use one
 * in the place of a number or a constant, which an operation may otherwise fold away. */
TW_API tw_error *tw_op_variable(tw_value *x, tw_value **result);

/* A copy of `x` through which no gradient flows. */
TW_API tw_error *tw_op_stop_gradient(tw_value *x, tw_value **result);

/* Modules --------------------------------------------------------------------------------------*/

/* An ONNX model as a function of its inputs and its weights, which any graph can call. Calls on one
 * module take turns. */
typedef struct tw_module tw_module;

/* On success the caller frees `*module`, which does not depend on its source. */
TW_API tw_error *tw_module_read_file(const char *path, tw_module **module);
TW_API tw_error *tw_module_read_onnx(const void *bytes, size_t size, tw_module **module);
/* Accepts null. Graphs that have called the module do not depend on it. */
TW_API void tw_module_free(tw_module *module);

/* The module owns what these give, and an index out of range gives null. Its weights are the
 * initializers that hold floats and have at least one axis. */
TW_API const char *tw_module_input_name(const tw_module *module, size_t index);
TW_API const char *tw_module_output_name(const tw_module *module, size_t index);
TW_API const tw_tensor *tw_module_weight(const tw_module *module, size_t index);

/* Adds the model's operations to the graph of `values`, and stores a result for each output.
 * `names` has every input, and any weights that are to be these values and not the stored ones. */
TW_API tw_error *tw_module_call(tw_module *module, const char *const *names,
                                tw_value *const *values, size_t count, tw_value **results);

#ifdef __cplusplus
}
#endif

/* NOLINTEND(modernize-*, readability-identifier-naming) */

#endif
