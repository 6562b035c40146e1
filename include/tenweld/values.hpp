// The graphs, values and dimensions of Tenweld's C++ API, which tenweld/graph.hpp introduces.

#ifndef TENWELD_VALUES_HPP
#define TENWELD_VALUES_HPP

#include "tenweld/compiler.hpp"
#include "tenweld/graph.h"

#include <numeric>
#include <utility>
#include <variant>

namespace tenweld {

class Graph;

namespace detail {
using GraphRef = std::shared_ptr<tw_graph>;
} // namespace detail

/// A fixed size or a named dimension. Dimensions from `Value::shape` support arithmetic.
class Dim {
public:
  Dim(std::integral auto size) : number(static_cast<int64_t>(size)) {}
  Dim(const char *name) : label(name) {}
  Dim(std::string name) : label(std::move(name)) {}
  Dim(detail::GraphRef graph, tw_dim dim) : owner(std::move(graph)), number(dim.size) {
    if (dim.name)
      label = dim.name;
  }

  /// Returns the size if the dimension is fixed.
  std::optional<int64_t> size() const { return label ? std::nullopt : std::optional(number); }
  std::string str() const { return label.value_or(std::to_string(number)); }
  /// Returns the C API's struct, which points into this dimension.
  tw_dim get() const { return {number, label ? label->c_str() : nullptr}; }

  /// Returns true if the two formulas show that the sizes are the same in every run.
  friend bool operator==(const Dim &lhs, const Dim &rhs) {
    return lhs.label == rhs.label && lhs.size() == rhs.size();
  }
  friend Dim operator+(const Dim &lhs, const Dim &rhs) { return lhs.combine("add", rhs); }
  friend Dim operator-(const Dim &lhs, const Dim &rhs) { return lhs.combine("subtract", rhs); }
  friend Dim operator-(const Dim &dim) { return dim.combine("multiply", -1); }
  friend Dim operator*(const Dim &lhs, const Dim &rhs) { return lhs.combine("multiply", rhs); }
  friend Dim operator/(const Dim &lhs, const Dim &rhs) { return lhs.combine("floor_divide", rhs); }
  friend Dim operator%(const Dim &lhs, const Dim &rhs) { return lhs.combine("remainder", rhs); }
  friend Dim minimum(const Dim &lhs, const Dim &rhs) { return lhs.combine("minimum", rhs); }
  friend Dim maximum(const Dim &lhs, const Dim &rhs) { return lhs.combine("maximum", rhs); }

private:
  friend class Operand;

  Dim combine(const char *function, const Dim &other) const {
    const detail::GraphRef &graph = owner ? owner : other.owner;
    if (!graph)
      throw Error(TW_ERROR_USAGE,
                  "to compute with the dimension " + str() + ", take it from a value's shape");
    tw_dim result{};
    check(tw_graph_combine_dims(graph.get(), function, get(), other.get(), &result));
    return {graph, result};
  }

  detail::GraphRef owner;
  int64_t number = -1;
  std::optional<std::string> label;
};

using Shape = std::vector<Dim>;

/// A tensor in a graph. It keeps the graph alive. An empty `Value` omits an optional operand.
class Value {
public:
  Value() = default;
  Value(detail::GraphRef graph, tw_value *value) : owner(std::move(graph)), value(value) {}
  /// Returns null for an empty value, such as one that was moved from.
  tw_value *get() const { return owner ? value : nullptr; }
  Graph graph() const;

  /// The name is empty unless the value came from `Graph::input`, `inputs` or `outputs`.
  std::string_view name() const { return info().name ? info().name : ""; }
  tw_dtype dtype() const { return info().dtype; }
  int64_t rank() const { return info().rank; }
  Shape shape() const {
    Shape dims;
    for (tw_dim dim : std::span(info().dims, static_cast<size_t>(rank())))
      dims.emplace_back(owner, dim);
    return dims;
  }
  /// A negative axis counts from the end.
  Dim dim(int64_t axis) const {
    if (axis < -rank() || axis >= rank())
      throw Error(TW_ERROR_MODEL, "axis " + std::to_string(axis) + " is out of range for " +
                                      std::to_string(rank()) + " axes");
    return {owner, info().dims[axis < 0 ? axis + rank() : axis]};
  }

private:
  friend class Operand;

  const tw_tensor_info &info() const {
    if (!get())
      throw Error(TW_ERROR_USAGE, "the value is empty");
    return *tw_value_info(value);
  }

  detail::GraphRef owner;
  tw_value *value = nullptr;
};

namespace detail {

/// Converts a shape to the C API's dimensions, which point into `shape`.
inline std::vector<tw_dim> dimsOf(const Shape &shape) {
  std::vector<tw_dim> dims;
  dims.reserve(shape.size());
  for (const Dim &dim : shape)
    dims.push_back(dim.get());
  return dims;
}

} // namespace detail

/// A graph under construction. Copies of this object refer to the same graph.
class Graph {
public:
  Graph() : Graph(detail::make<tw_graph>(tw_graph_create)) {}
  /// Takes ownership of a graph from the C API.
  explicit Graph(tw_graph *graph) : handle(graph, tw_graph_free) {}
  explicit Graph(detail::GraphRef graph) : handle(std::move(graph)) {}
  tw_graph *get() const { return handle.get(); }

  /// `load` reads the sources that `compile` takes, and `parse` reads the text that `str` returns.
  static Graph load(const std::filesystem::path &path) {
    return Graph(detail::make<tw_graph>(tw_graph_read_file, path.c_str()));
  }
  static Graph load(std::span<const std::byte> onnx) {
    return Graph(detail::make<tw_graph>(tw_graph_read_onnx, onnx.data(), onnx.size()));
  }
  static Graph parse(std::string_view text) {
    return Graph(detail::make<tw_graph>(tw_graph_read_text, text.data(), text.size()));
  }

  /// Returns the ops that the outputs depend on, as IR text.
  std::string str() const {
    return detail::Handle<char, tw_text_free>(detail::make<char>(tw_graph_print, get())).get();
  }

  Value input(const std::string &name, tw_dtype dtype, const Shape &shape) const {
    return call(tw_graph_add_input, get(), name.c_str(), dtype, detail::dimsOf(shape).data(),
                shape.size());
  }
  template <Element T>
  Value input(const std::string &name, const Shape &shape) const {
    return input(name, dtypeOf<T>, shape);
  }
  void output(const std::string &name, const Value &value) const {
    check(tw_graph_add_output(get(), name.c_str(), value.get()));
  }
  std::vector<Value> inputs() const { return collect(tw_graph_input); }
  std::vector<Value> outputs() const { return collect(tw_graph_output); }

  /// The elements are copied.
  Value constant(const View &view) const {
    tw_tensor tensor = view.get();
    return call(tw_graph_constant, get(), &tensor);
  }
  template <Elements Range>
  Value constant(const Range &elements, std::vector<int64_t> shape) const {
    return constant(View("constant", elements, std::move(shape)));
  }
  Value arange(const Dim &stop) const { return arange(0, stop); }
  Value arange(const Dim &start, const Dim &stop, int64_t step = 1) const {
    return call(tw_graph_arange, get(), start.get(), stop.get(), step);
  }

  /// Labels the operations that are added from now on; see `tw_graph_set_label`.
  void setLabel(const std::string &label) const { check(tw_graph_set_label(get(), label.c_str())); }

  /// Calls a C function, and returns the value that it stores through its last argument.
  template <typename Function, typename... Arguments>
  Value call(Function function, Arguments... arguments) const {
    return {handle, detail::make<tw_value>(function, arguments...)};
  }
  /// Like `call`, but for a C function that stores `count` values.
  template <typename Function, typename... Arguments>
  std::vector<Value> callForMany(size_t count, Function function, Arguments... arguments) const {
    std::vector<tw_value *> stored(count);
    check(function(arguments..., stored.data()));
    std::vector<Value> values;
    values.reserve(count);
    for (tw_value *value : stored)
      values.emplace_back(handle, value);
    return values;
  }

private:
  std::vector<Value> collect(tw_value *(*at)(tw_graph *, size_t)) const {
    std::vector<Value> values;
    while (tw_value *value = at(get(), values.size()))
      values.emplace_back(handle, value);
    return values;
  }

  detail::GraphRef handle;
};

inline Graph Value::graph() const { return Graph(owner); }

/// A value, or else a number or a dimension that takes the type of the other operand.
class Operand {
public:
  Operand(const Value &value) : owner(value.owner), content(value) {}
  Operand(const Dim &dim) : owner(dim.owner), content(dim) {}
  Operand(std::floating_point auto number) : content(static_cast<double>(number)) {}
  Operand(std::same_as<bool> auto truth) : content(truth) {}
  template <std::integral T>
    requires(!std::same_as<T, bool>)
  Operand(T number) : content(Dim(number)) {
    if (!std::in_range<int64_t>(+number))
      content = static_cast<uint64_t>(number);
  }

  /// A plain number has no graph, so the result's `get()` is then null.
  Graph graph() const { return Graph(owner); }

  Value in(const Graph &graph) const {
    if (!graph.get())
      throw Error(TW_ERROR_USAGE, "each operand is a number or an empty value");
    if (const auto *value = std::get_if<Value>(&content))
      return *value;
    if (const auto *dim = std::get_if<Dim>(&content))
      return graph.call(tw_graph_integer, graph.get(), dim->get());
    if (const auto *real = std::get_if<double>(&content))
      return graph.call(tw_graph_real, graph.get(), *real);
    if (const auto *large = std::get_if<uint64_t>(&content))
      return graph.constant(std::span(large, 1), {});
    return graph.constant(std::span(std::get_if<bool>(&content), 1), {});
  }

private:
  detail::GraphRef owner;
  std::variant<Value, Dim, double, bool, uint64_t> content;
};

/// One axis, several, or by default all.
class Axes {
public:
  Axes() = default;
  Axes(std::integral auto axis) : Axes(std::vector{static_cast<int64_t>(axis)}) {}
  Axes(std::initializer_list<int64_t> axes) : given(axes) {}
  Axes(std::vector<int64_t> axes) : given(std::move(axes)) {}

  std::vector<int64_t> of(const Value &value) const {
    std::vector<int64_t> all(static_cast<size_t>(value.rank()));
    std::iota(all.begin(), all.end(), 0);
    return given.value_or(all);
  }

private:
  std::optional<std::vector<int64_t>> given;
};

/// Compiles a graph. The model does not depend on the graph afterwards.
inline Model compile(const Graph &graph, const CompileOptions &options = {}) {
  return Model(detail::compileWith(tw_compile_graph, options, graph.get()));
}

} // namespace tenweld

#endif
