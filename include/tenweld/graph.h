/* Tenweld's C API for building a graph in code. The rules at the top of tenweld/runtime.h hold here
 * too. Link with libtenweld.
 *
 * Each operation checks its operands at once. A wrong shape or type is a TW_ERROR_MODEL that names
 * the operation and its operands' types, and leaves the graph as it was. A result is stored through
 * the last argument, which is set to null on failure.
 *
 * Shapes broadcast and types combine as in NumPy, except that an integer tensor must be cast before
 * it is combined with f16, bf16 or f32. A negative axis or index counts from the end. */

#ifndef TENWELD_GRAPH_H
#define TENWELD_GRAPH_H

/* NOLINTBEGIN(modernize-*, readability-identifier-naming): this is C. */

#include "tenweld/compiler.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Graphs ---------------------------------------------------------------------------------------*/

/* Calls on one graph or its values are serialised, so threads may share a graph. */
typedef struct tw_graph tw_graph;
/* A tensor in a graph. It never changes, and the graph owns it. */
typedef struct tw_value tw_value;

/* On success the caller frees `*graph`. */
TW_API tw_error *tw_graph_create(tw_graph **graph);

/* These read a model file, ONNX bytes, or IR text such as `tw_graph_print` writes. The graph has
 * that model's inputs and outputs, can be extended, and does not depend on its source. */
TW_API tw_error *tw_graph_read_file(const char *path, tw_graph **graph);
TW_API tw_error *tw_graph_read_onnx(const void *bytes, size_t size, tw_graph **graph);
TW_API tw_error *tw_graph_read_text(const char *text, size_t size, tw_graph **graph);

/* Accepts null. It frees the graph's values too. No other call may be using them. */
TW_API void tw_graph_free(tw_graph *graph);

/* Prints the ops that the outputs depend on as IR text. On success the caller frees `*text`. */
TW_API tw_error *tw_graph_print(tw_graph *graph, char **text);
/* Accepts null. */
TW_API void tw_text_free(char *text);

/* Like `tw_compile_file`, but for a graph that has an output. The model does not depend on the
 * graph, which can be extended and compiled again. */
TW_API tw_error *tw_compile_graph(tw_graph *graph, const tw_compile_options *options,
                                  tw_model **model);

/* Labels the operations that are added from now on, so that errors and profiles call them "add at
 * LABEL" and so on. With a null label they are numbered, as in "add_3". */
TW_API tw_error *tw_graph_set_label(tw_graph *graph, const char *label);

/* Dimensions -----------------------------------------------------------------------------------*/

/* A `tw_dim` stands for its `name`, or for its `size` if the name is null. An input may introduce
 * any new name. Elsewhere a name must belong to an input, or be a formula that this graph has
 * returned. Dimensions with different names do not broadcast together. */

/* `function` is "add", "subtract", "multiply", "floor_divide", "remainder", "minimum" or "maximum".
 * The graph owns the result's name, a formula that is the same for equal polynomials. */
TW_API tw_error *tw_graph_combine_dims(tw_graph *graph, const char *function, tw_dim lhs,
                                       tw_dim rhs, tw_dim *result);

/* Inputs, outputs and constants ----------------------------------------------------------------*/

TW_API tw_error *tw_graph_add_input(tw_graph *graph, const char *name, tw_dtype dtype,
                                    const tw_dim *dims, size_t rank, tw_value **result);
TW_API tw_error *tw_graph_add_output(tw_graph *graph, const char *name, tw_value *value);

/* Inputs and outputs keep the order in which they were added. A bad index gives null. */
TW_API size_t tw_graph_input_count(tw_graph *graph);
TW_API size_t tw_graph_output_count(tw_graph *graph);
TW_API tw_value *tw_graph_input(tw_graph *graph, size_t index);
TW_API tw_value *tw_graph_output(tw_graph *graph, size_t index);

TW_API tw_graph *tw_value_graph(const tw_value *value);
/* Returns the type and shape, which the graph owns. `name` is null, except in the values that
 * `tw_graph_add_input`, `tw_graph_input` and `tw_graph_output` return. */
TW_API const tw_tensor_info *tw_value_info(const tw_value *value);

/* The elements are copied, and the name is ignored. */
TW_API tw_error *tw_graph_constant(tw_graph *graph, const tw_tensor *tensor, tw_value **result);

/* A "number" is a weakly typed scalar. It takes the type of the tensor that it is combined with,
 * like a Python number in NumPy: f32 times 0.5 is f32. Alone it is i64 or f64, and a real number
 * makes an integer tensor f64. Arithmetic on numbers alone gives a number. */
TW_API tw_error *tw_graph_integer(tw_graph *graph, tw_dim number, tw_value **result);
TW_API tw_error *tw_graph_real(tw_graph *graph, double number, tw_value **result);
/* Turns a scalar that is not known before a run, such as an input, into a weakly typed number. */
TW_API tw_error *tw_op_as_number(tw_value *scalar, tw_value **result);

/* Makes the i64 vector `start`, `start + step` and so on, which ends before `stop`. */
TW_API tw_error *tw_graph_arange(tw_graph *graph, tw_dim start, tw_dim stop, int64_t step,
                                 tw_value **result);

/* Arithmetic -----------------------------------------------------------------------------------*/

/* Applies an elementwise function, given by its NumPy name: "add", "exp", "less", "where", "clip".
 * There are also "erf", "rsqrt", "sigmoid", "relu", "silu", "softplus", "gelu" and "gelu_tanh". The
 * error for an unknown name lists them all. */
TW_API tw_error *tw_op_map(const char *function, tw_value *const *operands, size_t count,
                           tw_value **result);

/* A float becomes an integer by truncating and saturating, and NaN gives 0. */
TW_API tw_error *tw_op_cast(tw_value *x, tw_dtype dtype, tw_value **result);

/* Reduces over exactly `axes` with "sum", "prod", "min", "max", "mean", "var", "logsumexp", "any",
 * "all", "argmin" or "argmax". The last two give a flat row-major index into those axes. */
TW_API tw_error *tw_op_reduce(const char *function, tw_value *x, const int64_t *axes, size_t count,
                              bool keep_axes, tw_value **result);

/* `function` is "cumsum", "cumprod", "cummin" or "cummax". */
TW_API tw_error *tw_op_scan(const char *function, tw_value *x, int64_t axis, tw_value **result);

/* Gives the i64 indices that sort `x` along `axis`. Equal elements keep their order. */
TW_API tw_error *tw_op_argsort(tw_value *x, int64_t axis, bool descending, tw_value **result);

TW_API tw_error *tw_op_matmul(tw_value *lhs, tw_value *rhs, tw_value **result);
TW_API tw_error *tw_op_einsum(const char *equation, tw_value *const *operands, size_t count,
                              tw_value **result);

/* Shapes and indexing --------------------------------------------------------------------------*/

/* One dimension may be -1, and is then inferred from the number of elements. */
TW_API tw_error *tw_op_reshape(tw_value *x, const tw_dim *dims, size_t rank, tw_value **result);
/* Axis n of the result is `axes[n]` of `x`. */
TW_API tw_error *tw_op_transpose(tw_value *x, const int64_t *axes, size_t count, tw_value **result);
TW_API tw_error *tw_op_broadcast_to(tw_value *x, const tw_dim *dims, size_t rank,
                                    tw_value **result);
TW_API tw_error *tw_op_concatenate(tw_value *const *parts, size_t count, int64_t axis,
                                   tw_value **result);
/* Pads with the scalar `fill`. `widths` has two entries for each axis: before, and after. */
TW_API tw_error *tw_op_pad(tw_value *x, const tw_dim *widths, size_t count, tw_value *fill,
                           tw_value **result);

/* Takes Python's `start:stop:step` along `axis`. A null bound is like one left out in Python. */
TW_API tw_error *tw_op_slice(tw_value *x, int64_t axis, const tw_dim *start, const tw_dim *stop,
                             int64_t step, tw_value **result);

/* Computes NumPy's `x[..., i, j]`: each of `indices` addresses one axis, from `axis` on. They
 * broadcast together, and their shape replaces those axes. An index out of range fails the run. */
TW_API tw_error *tw_op_take(tw_value *x, tw_value *const *indices, size_t count, int64_t axis,
                            tw_value **result);
TW_API tw_error *tw_op_take_along_axis(tw_value *x, tw_value *indices, int64_t axis,
                                       tw_value **result);
/* Gives a copy of `x` with `updates` written where `tw_op_take_along_axis` would read. With a null
 * `function`, the last update of an element wins. "add", "multiply", "minimum" or "maximum"
 * combines the element with all of its updates. */
TW_API tw_error *tw_op_put_along_axis(tw_value *x, tw_value *indices, tw_value *updates,
                                      int64_t axis, const char *function, tw_value **result);

/* Layers ---------------------------------------------------------------------------------------*/

/* These functions take floats, and build the same ops as the ONNX operators of the same names. Any
 * `scale`, `bias` or `mask` may be null. */

TW_API tw_error *tw_op_softmax(tw_value *x, const int64_t *axes, size_t count, tw_value **result);
TW_API tw_error *tw_op_log_softmax(tw_value *x, const int64_t *axes, size_t count,
                                   tw_value **result);

/* `scale` and `bias` broadcast to `x`. */
TW_API tw_error *tw_op_layer_norm(tw_value *x, tw_value *scale, tw_value *bias, const int64_t *axes,
                                  size_t count, double epsilon, tw_value **result);
TW_API tw_error *tw_op_rms_norm(tw_value *x, tw_value *scale, const int64_t *axes, size_t count,
                                double epsilon, tw_value **result);

/* `x` is `[N, C, ...]`, and the other operands are `[C]`. If both `mean` and `variance` are null,
 * they are computed from the batch. */
TW_API tw_error *tw_op_group_norm(tw_value *x, tw_value *scale, tw_value *bias, int64_t groups,
                                  double epsilon, tw_value **result);
TW_API tw_error *tw_op_batch_norm(tw_value *x, tw_value *scale, tw_value *bias, tw_value *mean,
                                  tw_value *variance, double epsilon, tw_value **result);

/* The stride, dilation and padding of a sliding window along one spatial axis (after `[N, C]`). */
typedef struct tw_slide {
  /* Both are at least 1. */
  int64_t stride, dilation;
  /* The padding at the start and at the end of the axis. */
  int64_t before, after;
} tw_slide;

/* `weights` are `[M, C / groups, kernel sizes...]`, and `bias` is `[M]`. */
TW_API tw_error *tw_op_conv(tw_value *x, tw_value *weights, tw_value *bias, const tw_slide *slides,
                            size_t count, int64_t groups, tw_value **result);
/* `weights` are `[C, M / groups, kernel sizes...]`. The padding is cropped from the result, so
 * negative padding lengthens the result. */
TW_API tw_error *tw_op_conv_transpose(tw_value *x, tw_value *weights, tw_value *bias,
                                      const tw_slide *slides, size_t count, int64_t groups,
                                      tw_value **result);

/* `sizes` has the window's size for each of `slides`. With `ceil_mode`, a last window may hang over
 * the end. */
TW_API tw_error *tw_op_max_pool(tw_value *x, const int64_t *sizes, const tw_slide *slides,
                                size_t count, bool ceil_mode, tw_value **result);
TW_API tw_error *tw_op_avg_pool(tw_value *x, const int64_t *sizes, const tw_slide *slides,
                                size_t count, bool ceil_mode, bool count_padding,
                                tw_value **result);

/* Computes `softmax(scale * queries @ keys.T + mask) @ values` on `[..., heads, length, size]`.
 * Several query heads may share one key and value head. `scale` is 1 / sqrt(size) by default. A
 * bool `mask` is true where a query may attend to a key. With `causal`, query n attends to the keys
 * up to n. A query whose keys are all masked gives zeros. */
TW_API tw_error *tw_op_attention(tw_value *queries, tw_value *keys, tw_value *values,
                                 tw_value *mask, tw_value *scale, bool causal, tw_value **result);

#ifdef __cplusplus
}
#endif

/* NOLINTEND(modernize-*, readability-identifier-naming) */

#endif
