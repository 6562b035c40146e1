// Moves each step that needs only a few numbers to the start of its body, with the ops that compute
// those numbers. A GPU then waits for all such sizes at once, before its real work, and that work
// fuses and writes the outputs as it does in a graph without steps.
//
//   %0 = tw.map exp %x : f32[6]                  tw.read "n" = %shape[0] : i64[1]
//   tw.read "n" = %shape[0] : i64[1]       =>    %0 = tw.map exp %x : f32[6]
//   %1 = tw.reshape %0 : f32[6] -> f32[n]        %1 = tw.reshape %0 : f32[6] -> f32[n]

#include "ir/dialect/Loops.h"
#include "ir/dialect/Steps.h"
#include "passes/pipeline/Passes.h"

#include "llvm/ADT/MapVector.h"

#include <map>

namespace tw {

#define GEN_PASS_DEF_HOISTSIZES
#include "passes/pipeline/Passes.h.inc"

namespace {

/// A few numbers for each axis of a tensor.
constexpr int64_t fewNumbers = 4 * maxRank;

bool isSmall(Value value) { return provablyAtMost(typeOf(value).getNumElements(), fewNumbers); }

class Hoister {
public:
  void hoist(mlir::Block &body) {
    for (Operation &op : body.without_terminator()) {
      visit(&op);
      if (auto step = dyn_cast<StepOp>(op))
        for (StringRef name : step.getDefined())
          definers[name] = step;
    }
    std::multimap<int64_t, Operation *, std::greater<>> moved;
    llvm::DenseSet<Operation *> needed;
    for (auto &[op, light] : llvm::reverse(lights)) {
      if (!isa<StepOp>(op) && !needed.contains(op))
        continue;
      needed.insert_range(light.sources);
      moved.emplace(light.round, op);
    }
    // Both orders are backwards, since each op goes to the very start.
    for (Operation *op : llvm::make_second_range(moved))
      op->moveBefore(&body.front());
  }

private:
  /// An op that may move.
  struct Light {
    /// Launches have the odd rounds and steps the even ones, so the steps of a round are adjacent.
    int64_t round = 0;
    SmallVector<Operation *> sources;
  };

  void visit(Operation *op) {
    if (isa<GuardOp, ControlOp, ExtendOp>(op) || !llvm::all_of(op->getResults(), isSmall) ||
        !llvm::all_of(op->getOperands(), isSmall))
      return;
    Light light;
    for (Value operand : op->getOperands())
      light.sources.push_back(operand.getDefiningOp());
    uses.forEach(op, [&](StringRef name) { light.sources.push_back(definers.lookup(name)); });
    llvm::erase(light.sources, nullptr);
    for (Operation *source : light.sources) {
      const auto *found = lights.find(source);
      if (found == lights.end())
        return;
      light.round = std::max(light.round, found->second.round);
    }
    if (isa<StepOp>(op) == (light.round % 2 == 1))
      ++light.round;
    lights[op] = std::move(light);
  }

  SymbolUses uses;
  llvm::StringMap<Operation *> definers;
  llvm::MapVector<Operation *, Light> lights;
};

struct HoistSizes : impl::HoistSizesBase<HoistSizes> {
  void runOnOperation() override {
    for (mlir::Block *body : bodiesOf(getOperation()))
      if (hasSteps(*body))
        Hoister().hoist(*body);
  }
};

} // namespace
} // namespace tw
