// The arguments of the kernel function that is being emitted.

#pragma once

#include "codegen/emit/Emitter.h"
#include "ir/analysis/KernelStructure.h"

namespace tw::emit {

/// What generators need of a kernel function, however its target passes the arguments.
class Frame {
public:
  struct Arguments {
    /// The kernel's own buffers, and then any extra ones.
    std::function<Ptr(int64_t position, DType)> buffer;
    /// What every buffer is aligned to.
    int64_t alignment;
    llvm::StringMap<Val> dims;
    Val task;
    Ptr scratch, fault;
    /// Sets the status word at `word` to the kernel's fault `site`, counted from 1, unless it is
    /// set. It returns whether it did.
    std::function<Val(Ptr word, int64_t site)> claim;
  };

  /// Call it at the start of the function's body.
  Frame(Emitter &emitter, const KernelStructure &structure, Arguments given);

  Val task() const { return arguments.task; }
  int64_t alignment() const { return arguments.alignment; }
  /// For one of the kernel's block arguments.
  Ptr buffer(Value argument) const { return buffers.lookup(argument); }
  /// The buffer that a launch passes at `position` after the kernel's own.
  Ptr extraBuffer(int64_t position, DType dtype) const;

  /// Emits an expression. `indexValue` gives the indices in it.
  Val evaluate(const Expr &expr, llvm::function_ref<Val(unsigned)> indexValue = nullptr) const;

  /// `index`, or else an index of extent one that no op uses. A generator can then treat a loop
  /// that the kernel lacks as a loop of one step.
  unsigned orUnit(std::optional<unsigned> index) const;
  /// An index that runs over all of `indices` in row-major order, which may be none or several.
  unsigned join(IndexSet indices);
  /// The indices that `index` joins, or else `index` alone. The last of them moves fastest.
  IndexSet membersOf(unsigned index) const;
  unsigned innermostOf(unsigned index) const { return membersOf(index).list().back(); }
  Expr extent(unsigned index) const;
  /// The extent of `index`, as a value in the generated code.
  Val lengthOf(unsigned index) const { return evaluate(extent(index)); }

  /// Takes `count` elements of the task's scratch memory, starting on a cache line.
  Ptr allocate(DType dtype, const Expr &count);
  const Expr &scratchBytes() const { return scratchUsed; }

  bool canFail(Operation *op) const { return llvm::is_contained(fallibleOps, op); }
  /// Records that `op` failed, if any lane of `failed` is set.
  void reportFault(Operation *op, Val failed, Val index = {}, Val size = {}) const;
  /// On a CPU, asks the runtime whether the run is cancelled. True unless it is, or has failed.
  Val mayGoOn() const;

  /// Every place that emits a store calls this, for the sake of stores that find their range.
  void noteStored(StoreOp op, Val value, Val mask) const {
    if (op.getRange())
      extendRange(op, value, mask);
  }

  /// Set by a back end that finds ranges.
  std::function<void(StoreOp, Val value, Val mask)> extendRange;
  /// For each buffer that a back end keeps in another layout: reads the elements at plain offsets.
  llvm::SmallDenseMap<Value, std::function<Val(Val offsets, Val mask)>, 1> packedTables;
  Emitter &emitter;
  const KernelStructure &structure;

private:
  Val divide(const Expr::Atom &atom, Val lhs, Val rhs) const;

  llvm::DenseMap<Value, Ptr> buffers;
  Arguments arguments;
  SmallVector<Operation *> fallibleOps;
  Expr scratchUsed = 0;
  /// The members of the indices from `IndexSet::capacity` on.
  SmallVector<IndexSet> joined;
};

} // namespace tw::emit
