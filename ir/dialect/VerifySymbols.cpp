// Checks that each dimension is known where an op uses it.

#include "ir/dialect/Loops.h"
#include "ir/dialect/Steps.h"
#include "ir/dialect/Symbols.h"

using mlir::failure;
using mlir::success;

namespace tw {
namespace {

LogicalResult verifyKnown(Operation *op, ArrayRef<Expr> exprs,
                          llvm::function_ref<bool(StringRef)> isKnown) {
  for (const Expr &expr : exprs)
    if (!expr.indices().empty() && !isa<IotaOp>(op) && !isa<KernelOp>(op->getParentOp()))
      return op->emitOpError() << "cannot use an index, as in " << expr.str();
  std::optional<std::string> unknown;
  forEachSymbol(exprs, [&](StringRef name) {
    if (!isKnown(name))
      unknown = name;
  });
  if (unknown)
    return op->emitOpError() << "uses the dimension \"" << *unknown
                             << "\", which no input or earlier step has";
  return success();
}

class Verifier {
public:
  /// `symbols` is the number of all that a kernel may name.
  Verifier(GraphOp graph, size_t symbols)
      : known(llvm::from_range, graph.getSymbols()), taken(known),
        checksLaunches(symbols > known.size()) {}

  LogicalResult verifyBody(mlir::Block &body) {
    for (Operation &op : body)
      if (!isa<GuardOp>(op) && failed(isa<StepOp>(op) ? verifyStep(&op) : verifyOp(&op)))
        return failure();
    for (GuardOp guard : body.getOps<GuardOp>())
      if (failed(verifyOp(guard)))
        return failure();
    for (StepOp step : body.getOps<StepOp>())
      for (StringRef name : step.getDefined())
        known.erase(name);
    return success();
  }

private:
  LogicalResult verify(Operation *op, ArrayRef<Expr> exprs) const {
    return verifyKnown(op, exprs, [&](StringRef name) { return known.contains(name); });
  }

  LogicalResult verifyBodies(Operation *op) {
    return success(llvm::all_of(op->getRegions(), [&](mlir::Region &region) {
      return region.empty() || succeeded(verifyBody(region.front()));
    }));
  }

  LogicalResult verifyOp(Operation *op) {
    if (auto loop = dyn_cast<LoopOp>(op); loop && taken.contains(loop.getCounter()))
      return op->emitOpError() << "cannot count with the dimension \"" << loop.getCounter() << '"';
    auto loop = dyn_cast<LoopOp>(op->getParentOp());
    auto isInReach = [&](StringRef name) {
      return known.contains(name) ||
             (loop && isa<IotaOp, SliceOp, LaunchOp>(op) && name == loop.getCounter());
    };
    Shape exprs = exprsInAttributes(op);
    auto launch = dyn_cast<LaunchOp>(op);
    for (StringRef name : launch ? launch.getParameterNames() : SmallVector<StringRef>())
      if (isInReach(name))
        return op->emitOpError() << "cannot give a value to the dimension \"" << name << '"';
    if (launch && checksLaunches)
      uses.forEach(op, [&](StringRef name) { exprs.push_back(Expr::symbol(name)); });
    return success(succeeded(verify(op, exprsInTypes(op))) &&
                   succeeded(verifyKnown(op, exprs, isInReach)) && succeeded(verifyBodies(op)));
  }

  LogicalResult verifyStep(Operation *op) {
    auto iterate = dyn_cast<IterateOp>(op);
    if (iterate ? failed(verify(op, iterate.getStarts()))
                : failed(verify(op, exprsInAttributes(op))) || failed(verifyBodies(op)))
      return failure();
    for (StringRef name : cast<StepOp>(op).getDefined()) {
      if (!taken.insert(name).second)
        return op->emitOpError() << "defines the dimension \"" << name << "\" a second time";
      known.insert(name);
    }
    return iterate ? verifyOp(op) : verify(op, exprsInTypes(op));
  }

  /// The names that an op may use here, and those that have been defined anywhere so far.
  llvm::StringSet<> known, taken;
  /// The inputs' dimensions are known at every launch.
  const bool checksLaunches;
  SymbolUses uses;
};

} // namespace

LogicalResult verifySymbols(GraphOp graph) {
  SmallVector<std::string> symbols = kernelSymbolsOf(graph);
  llvm::StringSet<> all(llvm::from_range, symbols);
  auto verifyAnywhere = [&](Operation *op) {
    return verifyKnown(op, exprsInAttributes(op),
                       [&](StringRef name) { return all.contains(name); });
  };
  for (KernelOp kernel : graph.getParentOp().getOps<KernelOp>())
    if (kernel.walk([&](Operation *op) { return mlir::WalkResult(verifyAnywhere(op)); })
            .wasInterrupted())
      return failure();
  return success(succeeded(verifyAnywhere(graph)) &&
                 succeeded(Verifier(graph, all.size()).verifyBody(graph.getBody())));
}

} // namespace tw
