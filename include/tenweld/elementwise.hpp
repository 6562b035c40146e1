// Tenweld's C++20 API for scalar functions. It is inline code over tenweld/elementwise.h.
//
//   Value powers = elementwise(
//       [](Value n) {
//         return whileLoop([&](Value p) { return p < n; }, [](Value p) { return 2 * p; }, 1);
//       },
//       sizes);
//
// Each callable runs while the graph is built. It returns a value or a number, or several in a
// `std::tuple` or a `std::array`. Several results reach you as a `std::array` of values.

#ifndef TENWELD_ELEMENTWISE_HPP
#define TENWELD_ELEMENTWISE_HPP

#include "tenweld/elementwise.h"
#include "tenweld/graph.hpp"

#include <algorithm>
#include <tuple>

namespace tenweld {

namespace detail {

/// Tracks the graph of the scalar function being built, which loops over plain numbers need.
class Enclosing {
public:
  explicit Enclosing(const Graph &graph) : outer(std::exchange(innermost, &graph)) {}
  Enclosing(const Enclosing &) = delete;
  Enclosing &operator=(const Enclosing &) = delete;
  ~Enclosing() { innermost = outer; }

  static const Graph &graph() {
    if (!innermost)
      throw Error(TW_ERROR_USAGE, "cond and whileLoop are for use inside elementwise");
    return *innermost;
  }

private:
  static inline thread_local const Graph *innermost = nullptr;
  const Graph *outer;
};

/// Converts a callable's result to an array of values.
template <typename T>
auto valuesOf(const T &given) {
  if constexpr (std::convertible_to<T, Operand>)
    return std::array{Operand(given).in(Enclosing::graph())};
  else
    return std::apply([](const auto &...each) { return std::array{valuesOf(each)[0]...}; }, given);
}

template <size_t N>
auto unpacked(const std::vector<Value> &values) {
  if constexpr (N == 1)
    return values.front();
  else
    return [&]<size_t... I>(std::index_sequence<I...>) {
      return std::array{values[I]...};
    }(std::make_index_sequence<N>());
}

template <size_t N>
std::array<Value, N> elementsLike(std::array<Value, N> values) {
  for (Value &value : values)
    value = on(tw_op_element, value);
  return values;
}

} // namespace detail

/// Applies `function` at each position, to one element of each operand.
template <typename Function, typename... Rest>
auto elementwise(const Function &function, const Value &first, const Rest &...rest) {
  Graph graph = first.graph();
  detail::Enclosing enclosing(graph);
  auto operands = detail::valuesOf(std::tie(first, rest...));
  auto elements = detail::elementsLike(operands);
  auto scalars = detail::valuesOf(std::apply(function, elements));
  std::vector<Value> results;
  results.reserve(scalars.size());
  for (const Value &scalar : scalars)
    results.push_back(graph.call(tw_op_elementwise, detail::Handles(elements).values.data(),
                                 detail::Handles(operands).values.data(), operands.size(),
                                 scalar.get()));
  return detail::unpacked<std::tuple_size_v<decltype(scalars)>>(results);
}

/// Builds the branch `condition ? ifTrue() : ifFalse()`.
template <typename IfTrue, typename IfFalse>
auto cond(const Value &condition, const IfTrue &ifTrue, const IfFalse &ifFalse) {
  auto yes = detail::valuesOf(ifTrue());
  decltype(yes) no = detail::valuesOf(ifFalse());
  return detail::unpacked<std::tuple_size_v<decltype(yes)>>(condition.graph().callForMany(
      yes.size(), tw_op_if, condition.get(), detail::Handles(yes).values.data(),
      detail::Handles(no).values.data(), yes.size()));
}

/// Builds `for (state = initial; condition(state...); state = step(state...))`, and returns the
/// last state. If a step widens a type, as `0 + 0.5` does, the callables run again.
template <typename Condition, typename Step, typename... Initial>
auto whileLoop(const Condition &condition, const Step &step, const Initial &...initial) {
  auto first = detail::valuesOf(std::tie(initial...));
  for (auto types = first;;) {
    auto carried = detail::elementsLike(types);
    Value goesOn = detail::valuesOf(std::apply(condition, carried))[0];
    decltype(first) next = detail::valuesOf(std::apply(step, carried));
    for (size_t at = 0; at < types.size(); ++at)
      types[at] = where(true, next[at], carried[at]);
    if (std::ranges::equal(types, carried, {}, &Value::dtype, &Value::dtype))
      return detail::unpacked<sizeof...(Initial)>(goesOn.graph().callForMany(
          first.size(), tw_op_while, detail::Handles(carried).values.data(),
          detail::Handles(first).values.data(), goesOn.get(), detail::Handles(next).values.data(),
          first.size()));
  }
}

} // namespace tenweld

#endif
