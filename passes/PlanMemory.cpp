// Gives each launch's results a slot of the call's arena. Results that are not alive at the same
// time share a slot, so a deep model needs no more memory than one of its layers.
//
//   tw.graph(%x: f32[n]) {                   tw.graph(%x: f32[n]) arena [4 * n, 4 * n] {
//     %0 = tw.launch @f(%x)                    %0 = tw.launch @f(%x) slots [0]
//     %1 = tw.launch @f(%0)          =>        %1 = tw.launch @f(%0) slots [1]
//     %2 = tw.launch @f(%1)                    %2 = tw.launch @f(%1) slots [0]
//     %3 = tw.launch @f(%2)                    %3 = tw.launch @f(%2) slots [-1]
//
// Sizes are symbolic, so one plan serves every shape. An output goes to the caller's buffer.

#include "passes/Passes.h"

namespace tw {

#define GEN_PASS_DEF_PLANMEMORY
#include "passes/Passes.h.inc"

namespace {

class Arena {
public:
  int64_t take(const Expr &bytes) {
    auto *chosen = free.end();
    // Of equally good slots, the one freed last is the likeliest to be in the cache.
    for (auto *slot = free.begin(); slot != free.end(); ++slot)
      if (chosen == free.end() || fitOf(*slot, bytes) <= fitOf(*chosen, bytes))
        chosen = slot;
    if (chosen == free.end() || fitOf(*chosen, bytes) == Fit::None) {
      sizes.push_back(bytes);
      return std::ssize(sizes) - 1;
    }
    int64_t slot = *chosen;
    free.erase(chosen);
    sizes[slot] = max(sizes[slot], bytes);
    return slot;
  }

  void release(int64_t slot) { free.push_back(slot); }

  Shape sizes;

private:
  /// Best first.
  enum class Fit : uint8_t { Exact, Roomy, Growing, None };

  Fit fitOf(int64_t slot, const Expr &bytes) const {
    if (sizes[slot] == bytes)
      return Fit::Exact;
    if (provablyAtMost(bytes, sizes[slot]))
      return Fit::Roomy;
    return provablyAtMost(sizes[slot], bytes) ? Fit::Growing : Fit::None;
  }

  SmallVector<int64_t> free;
};

struct PlanMemory : impl::PlanMemoryBase<PlanMemory> {
  void runOnOperation() override {
    GraphOp graph = graphOf(getOperation());
    if (!graph)
      return;
    llvm::DenseMap<Value, Operation *> lastUser;
    for (Operation &op : graph.getBody())
      for (Value operand : op.getOperands())
        lastUser[stripReshapes(operand)] = &op;

    Arena arena;
    llvm::DenseMap<Value, int64_t> live;
    for (Operation &op : graph.getBody()) {
      if (auto launch = dyn_cast<LaunchOp>(op)) {
        SmallVector<int64_t> slots;
        for (Value result : launch.getOutputs()) {
          bool isOutput = lastUser.lookup(result) == graph.getOutput();
          slots.push_back(isOutput ? LaunchOp::noSlot
                                   : live[result] = arena.take(typeOf(result).getNumBytes()));
        }
        launch.setSlots(slots);
      }
      // Only now, since a kernel's results must not overlap its inputs or each other.
      for (Value value : llvm::concat<Value>(llvm::map_to_vector(op.getOperands(), stripReshapes),
                                             llvm::to_vector_of<Value>(op.getResults())))
        if (live.contains(value) && lastUser.lookup_or(value, &op) == &op) {
          arena.release(live[value]);
          live.erase(value);
        }
    }
    graph.setArenaAttr(ExprsAttr::get(&getContext(), arena.sizes));
  }
};

} // namespace
} // namespace tw
