// The running result of a reduction, whose rounding error does not grow with its length.

#pragma once

#include "codegen/emit/Emitter.h"

namespace tw::emit {

/// The most terms that are added one after another to a plain float. Equal terms all round the same
/// way, and this many of them lose at most 4e-6 in f32.
constexpr int64_t longestRun = 128;

/// For sums in memory: adds a vector of `run` to `settled`, and leaves what rounding has lost.
void settle(Ptr settled, Ptr run, int64_t lanes);

/// A long sum of floats is added up in short runs. Each run goes into a compensated sum, and what
/// that loses to rounding starts the next run. Any other reduction is one variable.
class Total {
public:
  /// `steps` bounds the number of elements that each lane takes in.
  Total(Fn fn, Val start, const Expr &steps);

  void add(Val element) const;
  /// `step` folds one element, or `count` of them, into the value that it is given.
  void add(llvm::function_ref<Val(Val)> step, int64_t count = 1) const;
  /// The two halves of that, for a loop too tight to count its steps. It must `count` them at least
  /// once for each `longestRun`.
  void addUncounted(llvm::function_ref<Val(Val)> step) const { run.set(step(run.get())); }
  void count(const Operand &steps) const;

  bool isLong() const { return settled.has_value(); }
  Val get() const { return settled ? settled->sum.get() + run.get() : run.get(); }

private:
  struct Settled {
    Var sum, stepsInRun;
  };

  Fn fn;
  Var run;
  std::optional<Settled> settled;
};

/// Calls `body` for stretches of `size` from `begin` up to `end`, or just once if not `isLong`.
void forEachRun(Val begin, Val end, int64_t size, bool isLong,
                llvm::function_ref<void(Val begin, Val end)> body);

} // namespace tw::emit
