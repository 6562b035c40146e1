// Graphs and values as the extension holds them, and operations of the C API as its functions.

#pragma once

#include "tenweld/graph.h"
#include "tools/python/Calls.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <tuple>

/// A size or a name. A name is valid while the string that it came from lives.
template <>
struct nanobind::detail::type_caster<tw_dim> {
  NB_TYPE_CASTER(tw_dim, const_name("int | str"))

  // NOLINTBEGIN(readability-identifier-naming): nanobind finds these by name.
  bool from_python(handle source, uint8_t, cleanup_list *) noexcept {
    value = {};
    return try_cast(source, value.size, /*convert=*/false) ||
           try_cast(source, value.name, /*convert=*/false);
  }
  // NOLINTEND(readability-identifier-naming)
};

namespace tw::python {

struct Graph {
  Owned<tw_graph, tw_graph_free> handle;
};

/// The package's `Value` keeps the graph alive.
struct Value {
  tw_value *handle;
};

using Integers = std::vector<int64_t>;
using Dims = std::vector<tw_dim>;
using Values = std::vector<Value>;
/// Python's None.
using OptionalValue = std::optional<Value>;

/// The arguments of the C API that one of Python's stands for.
template <typename T>
std::tuple<T> expand(const T &plain) {
  return {plain};
}
inline auto expand(const Graph &graph) { return std::tuple(graph.handle.get()); }
inline auto expand(const Value &value) { return std::tuple(value.handle); }
inline auto expand(const OptionalValue &value) {
  return std::tuple(value ? value->handle : nullptr);
}
inline auto expand(const std::optional<tw_dim> &dim) { return std::tuple(dim ? &*dim : nullptr); }
inline auto expand(const std::optional<std::string> &text) {
  return std::tuple(text ? text->c_str() : nullptr);
}
inline auto expand(const std::string &text) { return std::tuple(text.c_str()); }
template <typename T>
auto expand(const std::vector<T> &list) {
  return std::tuple(list.data(), list.size());
}
inline auto expand(const Values &values) {
  static_assert(std::is_standard_layout_v<Value> && sizeof(Value) == sizeof(void *));
  return std::tuple(reinterpret_cast<tw_value *const *>(values.data()), values.size());
}

/// The value that `function` stores through its last argument.
template <typename Function, typename... Arguments>
Value callOp(Function function, const Arguments &...arguments) {
  tw_value *result = nullptr;
  check(
      ErrorHandle(std::apply(function, std::tuple_cat(expand(arguments)..., std::tuple(&result)))));
  return {result};
}

/// Makes `function` one of Python's, with `Parameters` for all of its own but the last.
template <typename... Parameters, typename Function>
void defineOp(nb::module_ &module, const char *name, Function function) {
  module.def(name,
             [function](const Parameters &...arguments) { return callOp(function, arguments...); });
}

} // namespace tw::python
