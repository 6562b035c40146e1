#include "ir/dialect/Steps.h"

#include "ir/dialect/Symbols.h"

namespace tw {

Expr withSymbols(const Expr &expr, ArrayRef<StringRef> names, ArrayRef<Expr> values) {
  return expr.rewrite([&](const Expr::Atom &atom) -> std::optional<Expr> {
    const StringRef *found = llvm::find(names, atom.name);
    if (atom.kind != Expr::Atom::Symbol || found == names.end())
      return std::nullopt;
    return values[found - names.begin()];
  });
}

GuardsByStep guardsByStep(mlir::Block &body) {
  llvm::StringMap<Operation *> definers;
  for (StepOp step : body.getOps<StepOp>())
    for (StringRef name : step.getDefined())
      definers[name] = step;
  GuardsByStep guards;
  for (GuardOp guard : body.getOps<GuardOp>()) {
    Operation *last = nullptr;
    forEachSymbol({guard.getLhs(), guard.getRhs()}, [&](StringRef name) {
      if (Operation *step = definers.lookup(name); step && (!last || last->isBeforeInBlock(step)))
        last = step;
    });
    guards[last].push_back(guard);
  }
  return guards;
}

BranchOp tailBranchOf(mlir::Block &body) {
  Operation *end = &body.back();
  Operation *last = end->getPrevNode();
  while (llvm::isa_and_present<GuardOp>(last))
    last = last->getPrevNode();
  auto branch = llvm::dyn_cast_if_present<BranchOp>(last);
  bool givesAll = branch && branch.getNumResults() == end->getNumOperands() &&
                  llvm::all_of(branch.getResults(), std::mem_fn(&Value::hasOneUse));
  return givesAll && !guardsByStep(body).contains(branch) ? branch : nullptr;
}

bool givesOutputs(mlir::Block &body) {
  Operation *owner = body.getParentOp();
  return isa<GraphOp>(owner) || (isa<BranchOp>(owner) && givesOutputs(*owner->getBlock()) &&
                                 tailBranchOf(*owner->getBlock()) == owner);
}

void SymbolUses::forEach(Operation *op, llvm::function_ref<void(StringRef)> visit) {
  forEachSymbol(exprsInTypes(op), visit);
  forEachSymbol(exprsInAttributes(op), visit);
  auto launch = dyn_cast<LaunchOp>(op);
  Operation *kernel =
      launch ? tables.lookupSymbolIn(op->getParentOfType<ModuleOp>(), launch.getKernelAttr())
             : nullptr;
  if (!kernel)
    return;
  auto [entry, isNew] = ofKernels.try_emplace(kernel);
  if (isNew)
    kernel->walk([&](Operation *inner) {
      forEachSymbol(exprsInAttributes(inner), [&](StringRef name) { entry->second.insert(name); });
    });
  SmallVector<StringRef> parameters = launch.getParameterNames();
  for (StringRef name : entry->second.keys())
    if (!llvm::is_contained(parameters, name))
      visit(name);
}

namespace {

class Eraser {
public:
  explicit Eraser(GraphOp graph) : tracksSymbols(hasSteps(graph.getBody())) {}

  void visit(mlir::Block &body) {
    for (GuardOp guard : body.getOps<GuardOp>())
      keepSymbols(guard);
    for (Operation &op : llvm::make_early_inc_range(llvm::reverse(body))) {
      if (!isNeeded(&op)) {
        op.erase();
        continue;
      }
      keepSymbols(&op);
      if (auto control = dyn_cast<ControlOp>(op))
        visitBodies(control);
    }
  }

private:
  bool isNeeded(Operation *op) const {
    auto step = dyn_cast<StepOp>(op);
    return !op->use_empty() || isa<GuardOp, OutputOp, YieldOp>(op) ||
           (step &&
            llvm::any_of(step.getDefined(), [&](StringRef name) { return needed.contains(name); }));
  }

  void keepSymbols(Operation *op) {
    if (tracksSymbols)
      uses.forEach(op, [&](StringRef name) { needed.insert(name); });
  }

  void visitBodies(ControlOp op) {
    for (mlir::Region &region : op->getRegions())
      visit(region.front());
    for (unsigned read : llvm::reverse(llvm::seq(op.getNumCarried(), op->getNumOperands()))) {
      auto isUnread = [&](mlir::Region &region) { return region.getArgument(read).use_empty(); };
      if (!llvm::all_of(op->getRegions(), isUnread))
        continue;
      for (mlir::Region &region : op->getRegions())
        region.eraseArgument(read);
      op->eraseOperand(read);
    }
  }

  const bool tracksSymbols;
  SymbolUses uses;
  llvm::StringSet<> needed;
};

} // namespace

void eraseUnusedOps(GraphOp graph) { Eraser(graph).visit(graph.getBody()); }

} // namespace tw
