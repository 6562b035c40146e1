// Tenweld's C++20 API for building a graph in code. It is inline code over tenweld/graph.h, which
// says what each operation does. Link with libtenweld. A mistake throws `tenweld::Error`.
//
//   tenweld::Graph graph;
//   tenweld::Value x = graph.input<float>("x", {"rows", 64});
//   graph.output("y", x * rsqrt(mean(x * x, -1, tenweld::keepAxes) + 1e-5));
//   tenweld::Model model = tenweld::compile(graph);

#ifndef TENWELD_GRAPH_HPP
#define TENWELD_GRAPH_HPP

#include "tenweld/values.hpp"

namespace tenweld {

namespace detail {

/// Calls a C function whose first argument is a value.
template <typename Function, typename... Rest>
Value on(Function function, const Value &first, Rest... rest) {
  return first.graph().call(function, first.get(), rest...);
}

/// Converts values to C handles. The C API checks that all of them belong to `graph`.
struct Handles {
  explicit Handles(List<Value> given) : Handles(std::vector<Operand>(given.begin(), given.end())) {}
  explicit Handles(List<Operand> operands) {
    for (const Operand &operand : operands)
      if (!graph.get())
        graph = operand.graph();
    for (const Operand &operand : operands)
      values.push_back(operand.in(graph).get());
  }

  Graph graph{GraphRef()};
  std::vector<tw_value *> values;
};

} // namespace detail

// Elementwise functions ---------------------------------------------------------------------------

/// Applies any elementwise function that `tw_op_map` knows, by name.
inline Value map(const char *function, List<Operand> operands) {
  detail::Handles given(operands);
  return given.graph.call(tw_op_map, function, given.values.data(), operands.size());
}

#define TENWELD_UNARY(function, name)                                                              \
  inline Value function(const Operand &x) { return map(name, {x}); }
#define TENWELD_BINARY(function, name)                                                             \
  inline Value function(const Operand &x, const Operand &y) { return map(name, {x, y}); }

TENWELD_BINARY(operator+, "add")
TENWELD_BINARY(operator-, "subtract")
TENWELD_BINARY(operator*, "multiply")
/// As in NumPy, dividing integers gives f64, and a remainder has the divisor's sign.
TENWELD_BINARY(operator/, "divide")
TENWELD_BINARY(operator%, "remainder")
TENWELD_BINARY(operator==, "equal")
TENWELD_BINARY(operator!=, "not_equal")
TENWELD_BINARY(operator<, "less")
TENWELD_BINARY(operator<=, "less_equal")
TENWELD_BINARY(operator>, "greater")
TENWELD_BINARY(operator>=, "greater_equal")
TENWELD_BINARY(operator&, "bitwise_and")
TENWELD_BINARY(operator|, "bitwise_or")
TENWELD_BINARY(operator^, "bitwise_xor")
TENWELD_BINARY(operator&&, "logical_and")
TENWELD_BINARY(operator||, "logical_or")
TENWELD_BINARY(operator<<, "left_shift")
TENWELD_BINARY(operator>>, "right_shift")
TENWELD_BINARY(floorDivide, "floor_divide")
TENWELD_BINARY(fmod, "fmod")
TENWELD_BINARY(pow, "power")
TENWELD_BINARY(minimum, "minimum")
TENWELD_BINARY(maximum, "maximum")
TENWELD_BINARY(logaddexp, "logaddexp")

TENWELD_UNARY(operator-, "negative")
TENWELD_UNARY(operator~, "invert")
TENWELD_UNARY(operator!, "logical_not")
TENWELD_UNARY(abs, "absolute")
TENWELD_UNARY(sign, "sign")
TENWELD_UNARY(square, "square")
TENWELD_UNARY(reciprocal, "reciprocal")
TENWELD_UNARY(floor, "floor")
TENWELD_UNARY(ceil, "ceil")
TENWELD_UNARY(rint, "rint")
TENWELD_UNARY(trunc, "trunc")
TENWELD_UNARY(sqrt, "sqrt")
TENWELD_UNARY(rsqrt, "rsqrt")
TENWELD_UNARY(exp, "exp")
TENWELD_UNARY(exp2, "exp2")
TENWELD_UNARY(expm1, "expm1")
TENWELD_UNARY(log, "log")
TENWELD_UNARY(log2, "log2")
TENWELD_UNARY(log10, "log10")
TENWELD_UNARY(log1p, "log1p")
TENWELD_UNARY(sin, "sin")
TENWELD_UNARY(cos, "cos")
TENWELD_UNARY(tan, "tan")
TENWELD_UNARY(asin, "arcsin")
TENWELD_UNARY(acos, "arccos")
TENWELD_UNARY(atan, "arctan")
TENWELD_UNARY(sinh, "sinh")
TENWELD_UNARY(cosh, "cosh")
TENWELD_UNARY(tanh, "tanh")
TENWELD_UNARY(asinh, "arcsinh")
TENWELD_UNARY(acosh, "arccosh")
TENWELD_UNARY(atanh, "arctanh")
TENWELD_UNARY(erf, "erf")
TENWELD_UNARY(isnan, "isnan")
TENWELD_UNARY(isinf, "isinf")
TENWELD_UNARY(isfinite, "isfinite")
TENWELD_UNARY(sigmoid, "sigmoid")
TENWELD_UNARY(relu, "relu")
TENWELD_UNARY(silu, "silu")
TENWELD_UNARY(softplus, "softplus")
TENWELD_UNARY(gelu, "gelu")
TENWELD_UNARY(geluTanh, "gelu_tanh")

#undef TENWELD_UNARY
#undef TENWELD_BINARY

/// These make `x` refer to a new value. Copies of `x` keep the old value.
inline Value &operator+=(Value &x, const Operand &y) { return x = x + y; }
inline Value &operator-=(Value &x, const Operand &y) { return x = x - y; }
inline Value &operator*=(Value &x, const Operand &y) { return x = x * y; }
inline Value &operator/=(Value &x, const Operand &y) { return x = x / y; }

inline Value where(const Operand &condition, const Operand &x, const Operand &y) {
  return map("where", {condition, x, y});
}
inline Value clip(const Operand &x, const Operand &low, const Operand &high) {
  return map("clip", {x, low, high});
}

inline Value cast(const Value &x, tw_dtype dtype) { return detail::on(tw_op_cast, x, dtype); }
template <Element T>
Value cast(const Value &x) {
  return cast(x, dtypeOf<T>);
}
inline Value asNumber(const Value &scalar) { return detail::on(tw_op_as_number, scalar); }

// Along axes --------------------------------------------------------------------------------------

/// Pass this to a reduction to keep the reduced axes with size 1, like NumPy's `keepdims`.
inline constexpr struct KeepAxes {
} keepAxes;

/// Applies any reduction that `tw_op_reduce` knows, by name.
inline Value reduce(const char *function, const Value &x, const Axes &axes = {},
                    std::optional<KeepAxes> keep = {}) {
  std::vector<int64_t> list = axes.of(x);
  return x.graph().call(tw_op_reduce, function, x.get(), list.data(), list.size(),
                        keep.has_value());
}

#define TENWELD_REDUCTION(function)                                                                \
  inline Value function(const Value &x, const Axes &axes = {},                                     \
                        std::optional<KeepAxes> keep = {}) {                                       \
    return reduce(#function, x, axes, keep);                                                       \
  }
TENWELD_REDUCTION(sum)
TENWELD_REDUCTION(prod)
TENWELD_REDUCTION(min)
TENWELD_REDUCTION(max)
TENWELD_REDUCTION(mean)
TENWELD_REDUCTION(var)
TENWELD_REDUCTION(logsumexp)
TENWELD_REDUCTION(any)
TENWELD_REDUCTION(all)
TENWELD_REDUCTION(argmin)
TENWELD_REDUCTION(argmax)
#undef TENWELD_REDUCTION

inline Value cumsum(const Value &x, int64_t axis) {
  return x.graph().call(tw_op_scan, "cumsum", x.get(), axis);
}
inline Value cumprod(const Value &x, int64_t axis) {
  return x.graph().call(tw_op_scan, "cumprod", x.get(), axis);
}
inline Value argsort(const Value &x, int64_t axis = -1, bool descending = false) {
  return detail::on(tw_op_argsort, x, axis, descending);
}

inline Value matmul(const Value &x, const Value &y) { return detail::on(tw_op_matmul, x, y.get()); }
inline Value einsum(const std::string &equation, List<Value> operands) {
  detail::Handles given(operands);
  return given.graph.call(tw_op_einsum, equation.c_str(), given.values.data(), operands.size());
}

// Shapes and indexing -----------------------------------------------------------------------------

inline Value reshape(const Value &x, const Shape &shape) {
  return detail::on(tw_op_reshape, x, detail::dimsOf(shape).data(), shape.size());
}
inline Value broadcastTo(const Value &x, const Shape &shape) {
  return detail::on(tw_op_broadcast_to, x, detail::dimsOf(shape).data(), shape.size());
}
inline Value transpose(const Value &x, List<int64_t> axes) {
  return detail::on(tw_op_transpose, x, axes.data(), axes.size());
}
/// Reverses the order of the axes.
inline Value transpose(const Value &x) {
  std::vector<int64_t> axes = Axes().of(x);
  return transpose(x, std::vector(axes.rbegin(), axes.rend()));
}
inline Value concatenate(List<Value> parts, int64_t axis = 0) {
  detail::Handles given(parts);
  return given.graph.call(tw_op_concatenate, given.values.data(), parts.size(), axis);
}
/// `widths` has two entries for each axis: the padding before, and the padding after.
inline Value pad(const Value &x, const Shape &widths, const Operand &fill = false) {
  return detail::on(tw_op_pad, x, detail::dimsOf(widths).data(), widths.size(),
                    fill.in(x.graph()).get());
}

/// Takes Python's `start:stop:step` along `axis`. Write `{}` for a bound that is left out.
inline Value slice(const Value &x, int64_t axis, const std::optional<Dim> &start,
                   const std::optional<Dim> &stop = {}, int64_t step = 1) {
  tw_dim first = start ? start->get() : tw_dim{};
  tw_dim end = stop ? stop->get() : tw_dim{};
  return detail::on(tw_op_slice, x, axis, start ? &first : nullptr, stop ? &end : nullptr, step);
}
/// Indexes several axes at once: `indices` has one tensor for each axis from `axis` on.
inline Value takeAt(const Value &x, List<Value> indices, int64_t axis = 0) {
  return detail::on(tw_op_take, x, detail::Handles(indices).values.data(), indices.size(), axis);
}
inline Value take(const Value &x, const Operand &indices, int64_t axis) {
  return takeAt(x, {indices.in(x.graph())}, axis);
}
inline Value takeAlongAxis(const Value &x, const Value &indices, int64_t axis) {
  return detail::on(tw_op_take_along_axis, x, indices.get(), axis);
}
inline Value putAlongAxis(const Value &x, const Value &indices, const Operand &updates,
                          int64_t axis, const char *function = nullptr) {
  return detail::on(tw_op_put_along_axis, x, indices.get(), updates.in(x.graph()).get(), axis,
                    function);
}

// Layers ------------------------------------------------------------------------------------------

inline Value softmax(const Value &x, const Axes &axes = -1) {
  std::vector<int64_t> list = axes.of(x);
  return detail::on(tw_op_softmax, x, list.data(), list.size());
}
inline Value logSoftmax(const Value &x, const Axes &axes = -1) {
  std::vector<int64_t> list = axes.of(x);
  return detail::on(tw_op_log_softmax, x, list.data(), list.size());
}

inline constexpr double defaultEpsilon = 1e-5;

inline Value layerNorm(const Value &x, const Value &scale = {}, const Value &bias = {},
                       const Axes &axes = -1, double epsilon = defaultEpsilon) {
  std::vector<int64_t> list = axes.of(x);
  return detail::on(tw_op_layer_norm, x, scale.get(), bias.get(), list.data(), list.size(),
                    epsilon);
}
inline Value rmsNorm(const Value &x, const Value &scale = {}, const Axes &axes = -1,
                     double epsilon = defaultEpsilon) {
  std::vector<int64_t> list = axes.of(x);
  return detail::on(tw_op_rms_norm, x, scale.get(), list.data(), list.size(), epsilon);
}
inline Value groupNorm(const Value &x, int64_t groups, const Value &scale = {},
                       const Value &bias = {}, double epsilon = defaultEpsilon) {
  return detail::on(tw_op_group_norm, x, scale.get(), bias.get(), groups, epsilon);
}
inline Value batchNorm(const Value &x, const Value &scale = {}, const Value &bias = {},
                       const Value &mean = {}, const Value &variance = {},
                       double epsilon = defaultEpsilon) {
  return detail::on(tw_op_batch_norm, x, scale.get(), bias.get(), mean.get(), variance.get(),
                    epsilon);
}

/// A sliding window's stride, dilation and padding: `{.stride = 2, .before = 1, .after = 1}`.
struct Slide {
  int64_t stride = 1, dilation = 1;
  int64_t before = 0, after = 0;
};

/// Holds one `Slide` for each spatial axis (after `[N, C]`), or a single `Slide` for all of them.
class Slides {
public:
  Slides() : Slides(Slide()) {}
  Slides(Slide slide) : given{slide} {}
  Slides(std::vector<Slide> slides) : given(std::move(slides)) {}

  std::vector<tw_slide> of(const Value &x) const {
    std::vector<tw_slide> slides;
    slides.reserve(given.size());
    for (Slide slide : given)
      slides.push_back({slide.stride, slide.dilation, slide.before, slide.after});
    if (slides.size() == 1 && x.rank() > 2)
      slides.resize(static_cast<size_t>(x.rank() - 2), slides.front());
    return slides;
  }

private:
  std::vector<Slide> given;
};

inline Value conv(const Value &x, const Value &weights, const Value &bias = {},
                  const Slides &slides = {}, int64_t groups = 1) {
  std::vector<tw_slide> list = slides.of(x);
  return detail::on(tw_op_conv, x, weights.get(), bias.get(), list.data(), list.size(), groups);
}
inline Value convTranspose(const Value &x, const Value &weights, const Value &bias = {},
                           const Slides &slides = {}, int64_t groups = 1) {
  std::vector<tw_slide> list = slides.of(x);
  return detail::on(tw_op_conv_transpose, x, weights.get(), bias.get(), list.data(), list.size(),
                    groups);
}

namespace detail {

template <typename Function, typename... Flags>
Value pool(Function function, const Value &x, List<int64_t> sizes, const Slides &slides,
           Flags... flags) {
  std::vector<tw_slide> list = slides.of(x);
  if (list.size() != sizes.size())
    throw Error(TW_ERROR_MODEL, "a pool along " + std::to_string(list.size()) +
                                    " axes needs as many sizes, not " +
                                    std::to_string(sizes.size()));
  return on(function, x, sizes.data(), list.data(), list.size(), flags...);
}

} // namespace detail

inline Value maxPool(const Value &x, List<int64_t> sizes, const Slides &slides,
                     bool ceilMode = false) {
  return detail::pool(tw_op_max_pool, x, sizes, slides, ceilMode);
}
inline Value avgPool(const Value &x, List<int64_t> sizes, const Slides &slides,
                     bool ceilMode = false, bool countPadding = true) {
  return detail::pool(tw_op_avg_pool, x, sizes, slides, ceilMode, countPadding);
}

struct AttentionOptions {
  // NOLINTBEGIN(readability-redundant-member-init): a caller may leave any out without a warning.
  Value mask{};
  std::optional<Operand> scale{};
  // NOLINTEND(readability-redundant-member-init)
  bool causal = false;
};

inline Value attention(const Value &queries, const Value &keys, const Value &values,
                       const AttentionOptions &options = {}) {
  Value scale = options.scale ? options.scale->in(queries.graph()) : Value();
  return detail::on(tw_op_attention, queries, keys.get(), values.get(), options.mask.get(),
                    scale.get(), options.causal);
}

} // namespace tenweld

#endif
