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

#include "ir/analysis/Prologues.h"
#include "ir/analysis/Storages.h"
#include "ir/dialect/Loops.h"
#include "ir/dialect/Steps.h"
#include "passes/pipeline/Passes.h"

#include "llvm/ADT/TypeSwitch.h"

#include <list>
#include <map>

namespace tw {

#define GEN_PASS_DEF_PLANMEMORY
#include "passes/pipeline/Passes.h.inc"

namespace {

class Arena {
public:
  int64_t take(const Expr &bytes) {
    auto chosen = choose(bytes);
    if (chosen == free.end()) {
      sizes.push_back(bytes);
      return std::ssize(sizes) - 1;
    }
    int64_t slot = *chosen;
    free.erase(chosen);
    freeBySize[sizes[slot]].pop_back();
    sizes[slot] = max(sizes[slot], bytes);
    return slot;
  }

  void release(int64_t slot) { freeBySize[sizes[slot]].push_back(free.insert(free.begin(), slot)); }

  Shape sizes;

private:
  using Place = std::list<int64_t>::iterator;

  /// A slot of the very size, or else a larger one, or else one that can grow to it. Of equally
  /// good slots, the one freed last is the likeliest to be in the cache.
  Place choose(const Expr &bytes) {
    // Symbolic sizes have no order to search by, so only this many are compared.
    constexpr int mostCompared = 64;
    if (ArrayRef<Place> exact = freeBySize[bytes]; !exact.empty())
      return exact.back();
    auto end = std::ranges::next(free.begin(), mostCompared, free.end());
    auto chosen = std::find_if(free.begin(), end,
                               [&](int64_t slot) { return provablyAtMost(bytes, sizes[slot]); });
    if (chosen == end)
      chosen = std::find_if(free.begin(), end,
                            [&](int64_t slot) { return provablyAtMost(sizes[slot], bytes); });
    return chosen == end ? free.end() : chosen;
  }

  /// The one freed last comes first.
  std::list<int64_t> free;
  /// Here it comes last.
  std::map<Expr, SmallVector<Place, 1>, Expr::Less> freeBySize;
};

class Planner {
public:
  Planner(GraphOp graph, bool reuses) : reuses(reuses) {
    for (mlir::Block *body : bodiesOf(graph)) {
      if (givesOutputs(*body))
        for (Value output : body->back().getOperands())
          slots[storages.of(output)] = LaunchOp::noSlot;
      // The two sides of a swap never give up their slots, whose memory changes places.
      for (auto loop : body->getOps<LoopOp>())
        for (auto [current, next] : storages.swapsOf(loop)) {
          Expr bytes = max(typeOf(current).getNumBytes(), typeOf(next).getNumBytes());
          slots[current] = arena.take(bytes);
          slots[next] = arena.take(bytes);
        }
    }
  }

  void plan(mlir::Block &body) {
    llvm::DenseMap<Value, Operation *> lastUser;
    for (Operation &op : body)
      for (Value operand : op.getOperands())
        lastUser[storages.of(operand)] = &op;

    llvm::DenseSet<Value> live;
    SmallVector<int64_t> spent;
    bool awaitsHost = false;
    for (Operation &op : body) {
      llvm::TypeSwitch<Operation *>(&op).Case<LaunchOp, BranchOp, IterateOp>([&](auto writer) {
        writer.setSlots(llvm::map_to_vector(writer.getOutputs(), [&](Value result) {
          auto [slot, isNew] = slots.try_emplace(storages.of(result));
          if (isNew) {
            slot->second = arena.take(typeOf(result).getNumBytes());
            live.insert(result);
          }
          return slot->second;
        }));
      });
      for (mlir::Region &region : op.getRegions())
        plan(region.front());
      // Only now, since a kernel's results must not overlap its inputs or each other.
      for (Value used : llvm::concat<Value>(op.getOperands(), op.getResults()))
        if (Value value = storages.of(used);
            lastUser.lookup_or(value, &op) == &op && reuses && live.erase(value))
          spent.push_back(slots[value]);
      // A prologue may run inside its host.
      awaitsHost = isa<LaunchOp>(op) ? op.hasAttr(prologueName) : awaitsHost;
      if (!awaitsHost)
        for (int64_t slot : std::exchange(spent, {}))
          arena.release(slot);
    }
  }

  Arena arena;

private:
  bool reuses;
  Storages storages;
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
