// Gives each launch's results a slot of the call's arena. Results that are not alive at the same
// time share a slot, so a deep model needs no more memory than one of its layers.
//
//   tw.graph(%x: f32[n]) {                   tw.graph(%x: f32[n]) arena [4 * n, 4 * n] {
//     %0 = tw.launch @f(%x)                    %0 = tw.launch @f(%x) slots [0]
//     %1 = tw.launch @f(%0)          =>        %1 = tw.launch @f(%0) slots [1]
//     %2 = tw.launch @f(%1)                    %2 = tw.launch @f(%1) slots [0]
//     %3 = tw.launch @f(%2)                    %3 = tw.launch @f(%2) slots [-1]
//
// Sizes are symbolic, so one plan serves every shape. An output goes to the caller's buffer, and a
// result that is written `into` a tensor stays in that tensor's slot.

#include "ir/Loops.h"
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

class Planner {
public:
  Planner(GraphOp graph, bool reuses) : reuses(reuses) {
    for (Value output : graph.getOutput().getValues())
      slots[storageOf(output)] = LaunchOp::noSlot;
    // The two sides of a swap never give up their slots, whose memory changes places.
    for (auto loop : graph.getBody().getOps<LoopOp>())
      for (auto [current, next] : swapsOf(loop)) {
        Expr bytes = max(typeOf(current).getNumBytes(), typeOf(next).getNumBytes());
        slots[current] = arena.take(bytes);
        slots[next] = arena.take(bytes);
      }
  }

  void plan(mlir::Block &body) {
    llvm::DenseMap<Value, Operation *> lastUser;
    for (Operation &op : body)
      for (Value operand : op.getOperands())
        lastUser[storageOf(operand)] = &op;

    llvm::DenseSet<Value> live;
    for (Operation &op : body) {
      if (auto loop = dyn_cast<LoopOp>(op))
        plan(loop.getBody());
      if (auto launch = dyn_cast<LaunchOp>(op))
        launch.setSlots(llvm::map_to_vector(launch.getOutputs(), [&](Value result) {
          auto [slot, isNew] = slots.try_emplace(storageOf(result));
          if (isNew) {
            slot->second = arena.take(typeOf(result).getNumBytes());
            live.insert(result);
          }
          return slot->second;
        }));
      // Only now, since a kernel's results must not overlap its inputs or each other.
      for (Value used : llvm::concat<Value>(op.getOperands(), op.getResults()))
        if (Value value = storageOf(used);
            lastUser.lookup_or(value, &op) == &op && reuses && live.erase(value))
          arena.release(slots[value]);
    }
  }

  Arena arena;

private:
  bool reuses;
  llvm::DenseMap<Value, int64_t> slots;
};

struct PlanMemory : impl::PlanMemoryBase<PlanMemory> {
  using PlanMemoryBase::PlanMemoryBase;

  void runOnOperation() override {
    GraphOp graph = graphOf(getOperation());
    if (!graph)
      return;
    Planner planner(graph, reuse);
    planner.plan(graph.getBody());
    graph.setArenaAttr(ExprsAttr::get(&getContext(), planner.arena.sizes));
  }
};

} // namespace
} // namespace tw
