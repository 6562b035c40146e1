/* Tenweld's C API for functions of scalars, with branches and loops, that are mapped over tensors.
 * The rules of tenweld/graph.h hold here too.
 *
 * Make an element for each argument, and compute the function's result from them with `tw_op_map`,
 * `tw_op_cast`, `tw_op_if` and `tw_op_while`. Any scalar of the graph may take part. Then
 * `tw_op_elementwise` gives the tensor. An output can depend on elements only in that way. */

#ifndef TENWELD_ELEMENTWISE_H
#define TENWELD_ELEMENTWISE_H

/* NOLINTBEGIN(modernize-*, readability-identifier-naming): this is C. */

#include "tenweld/graph.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A new scalar of the type of `like`, which stands for an argument or for what a loop carries. */
TW_API tw_error *tw_op_element(tw_value *like, tw_value **result);

/* Stores `count` results: the scalars `if_true` or else `if_false`, each pair in its common type.
 * What only one side needs runs only if that side is chosen, so it may divide by zero or never
 * end where it is not. */
TW_API tw_error *tw_op_if(tw_value *condition, tw_value *const *if_true, tw_value *const *if_false,
                          size_t count, tw_value **results);

/* Stores `count` results: the last values of the elements `carried`, which start as `initial` and
 * become `next` for as long as `condition` holds. Those two are computed from `carried`. Each
 * element's type must be the common type of itself and of its initial and next values. */
TW_API tw_error *tw_op_while(tw_value *const *carried, tw_value *const *initial,
                             tw_value *condition, tw_value *const *next, size_t count,
                             tw_value **results);

/* `value`, unchanged. A run that needs it where the scalar `condition` is false fails instead, and
 * names the node and `demand`: "the step must not be 0". */
TW_API tw_error *tw_op_require(tw_value *value, tw_value *condition, const char *demand,
                               tw_value **result);

/* The scalar `value` at each position of `operands`, which broadcast together, where each of
 * `elements` is the element of its operand. For several results, call it once for each. */
TW_API tw_error *tw_op_elementwise(tw_value *const *elements, tw_value *const *operands,
                                   size_t count, tw_value *value, tw_value **result);

#ifdef __cplusplus
}
#endif

/* NOLINTEND(modernize-*, readability-identifier-naming) */

#endif
