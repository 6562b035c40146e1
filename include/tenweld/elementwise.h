/* Tenweld's C API for scalar functions, with branches and loops, that are applied elementwise. The
 * rules of tenweld/graph.h hold here too.
 *
 * Make an "element" (a scalar placeholder) for each argument, and compute the function's result
 * from the elements with `tw_op_map`, `tw_op_cast`, `tw_op_if` and `tw_op_while`. Any scalar of the
 * graph may take part. Then `tw_op_elementwise` applies the function to tensors, which is the only
 * way in which an output may depend on an element. */

#ifndef TENWELD_ELEMENTWISE_H
#define TENWELD_ELEMENTWISE_H

/* NOLINTBEGIN(modernize-*, readability-identifier-naming): this is C. */

#include "tenweld/graph.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Makes an element of the type of `like`, which stands for an argument or a loop variable. */
TW_API tw_error *tw_op_element(tw_value *like, tw_value **result);

/* Stores `count` results: the scalars `if_true` if `condition` holds, and otherwise `if_false`.
 * Each pair is promoted to its common type. Work that only one side needs runs only if that side is
 * chosen, so the other side cannot divide by zero or loop forever. */
TW_API tw_error *tw_op_if(tw_value *condition, tw_value *const *if_true, tw_value *const *if_false,
                          size_t count, tw_value **results);

/* Stores `count` results: the final values of the elements `carried`, the loop variables. They
 * start as `initial`, and become `next` while `condition` holds; those two are computed from
 * `carried`. Promoting a variable with its initial and next values must not change its type. */
TW_API tw_error *tw_op_while(tw_value *const *carried, tw_value *const *initial,
                             tw_value *condition, tw_value *const *next, size_t count,
                             tw_value **results);

/* Gives `value` unchanged. If a run needs the result where the scalar `condition` is false, the run
 * fails, and the error has the node and `demand`, such as "the step must not be 0". */
TW_API tw_error *tw_op_require(tw_value *value, tw_value *condition, const char *demand,
                               tw_value **result);

/* Evaluates the scalar `value` at each position of `operands`, which broadcast together. There,
 * `elements[i]` stands for the element of `operands[i]`. Call this once for each result. */
TW_API tw_error *tw_op_elementwise(tw_value *const *elements, tw_value *const *operands,
                                   size_t count, tw_value *value, tw_value **result);

#ifdef __cplusplus
}
#endif

/* NOLINTEND(modernize-*, readability-identifier-naming) */

#endif
