// A thread's part of a matrix that tensor cores accumulate.

#pragma once

#include "codegen/gpu/common/GpuEmitter.h"

namespace tw::gpu {

/// For each 8 columns of a warp's 16 rows there are four: thread `4 * r + c` holds columns `2 * c`
/// and `2 * c + 1` of row `r`, and then those of row `r + 8`.
class Registers {
public:
  Registers(int64_t count, Val initial) {
    for (int64_t number = 0; number < count; ++number)
      variables.emplace_back(initial);
  }
  explicit Registers(ArrayRef<Val> initial) : variables(initial.begin(), initial.end()) {}

  /// The number of columns.
  int64_t width() const { return 2 * std::ssize(variables); }
  const emit::Var &operator[](size_t number) const { return variables[number]; }
  void fill(emit::Operand value) const {
    for (const emit::Var &variable : variables)
      variable.set(value);
  }
  SmallVector<Val> get() const {
    return llvm::map_to_vector(variables, std::mem_fn(&emit::Var::get));
  }
  void set(ArrayRef<Val> values) const {
    for (auto [variable, value] : llvm::zip_equal(variables, values))
      variable.set(value);
  }

private:
  SmallVector<emit::Var, 0> variables;
};

} // namespace tw::gpu
