// The running result of a reduction, whose rounding error does not grow with its length.

#pragma once

#include "codegen/emit/Emitter.h"

namespace tw::emit {

/// The most terms that are added one after another to a plain float. Equal terms all round the same
/// way, and this many of them lose at most 4e-6 in f32.
constexpr int64_t longestRun = 128;

/// Adds `run` to `settled`. It returns the rounded sum, and what the rounding has lost.
std::pair<Val, Val> addExactly(Val settled, Val run);

/// A long sum of floats is added up in short runs. Each run goes into a compensated sum, and what
/// that loses to rounding starts the next run. Any other reduction is one variable.
class Total {
public:
  /// `steps` bounds the number of elements that each lane takes in.
  Total(Fn fn, Val start, const Expr &steps);

  /// `step` folds `count` elements into the value that it is given.
  void add(llvm::function_ref<Val(Val)> step, int64_t count = 1) const;
  void add(Val element) const;
  Val get() const { return settled ? settled->sum.get() + run.get() : run.get(); }

private:
  struct Settled {
    Var sum, stepsInRun;
  };

  Fn fn;
  Var run;
  std::optional<Settled> settled;
};

} // namespace tw::emit
