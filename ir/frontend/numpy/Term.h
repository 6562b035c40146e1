// An operand as NumPy sees it, and the tables in which functions are found by name.

#pragma once

#include "ir/frontend/builder/Formula.h"

namespace tw::numpy {

/// A tensor, or a scalar that takes the type of the tensor that it meets.
struct Term {
  // NOLINTNEXTLINE(google-explicit-constructor)
  Term(Value value, bool isNumber = false) : value(value), isNumber(isNumber) {}

  Value value;
  bool isNumber;
};

template <typename... Args>
Error misuse(fmt::format_string<Args...> format, Args &&...args) {
  return makeError(ErrorKind::Usage, format, std::forward<Args>(args)...);
}

struct NamedFn {
  StringRef name;
  Fn fn;
};

/// The row of `table` whose `name` is `name`.
template <typename Table>
auto findNamed(const Table &table, const char *name) -> Expected<decltype(&*std::begin(table))> {
  for (const auto &row : table)
    if (name && row.name == name)
      return &row;
  auto names = llvm::map_range(table, [](const auto &row) { return StringRef(row.name); });
  return misuse("the function must be one of {}", llvm::join(names, ", "));
}

} // namespace tw::numpy
