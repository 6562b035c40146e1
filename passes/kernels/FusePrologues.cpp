// Lets the products and the attention of a decoder's step do the small launches before them.
//
//   %n = tw.launch @norm(%x)                %r = tw.launch @other(%x)
//   %r = tw.launch @other(%x)        =>     %n = tw.launch @norm(%x) {tw.prologue}
//   %y = tw.launch @product(%n, %w)         %y = tw.launch @product(%n, %w)
//
// ir/analysis/Prologues.h says which can be prologues, and at which sizes.

#include "ir/analysis/Prologues.h"
#include "ir/analysis/Storages.h"
#include "ir/analysis/Updates.h"
#include "ir/dialect/ScatterMarks.h"
#include "passes/pipeline/Passes.h"

namespace tw {

#define GEN_PASS_DEF_FUSEPROLOGUES
#include "passes/pipeline/Passes.h.inc"

namespace {

/// A producer lies at most this many ops before its host, which bounds the search.
constexpr int64_t farthest = 64;

class Grouper {
public:
  Grouper(ModuleOp module, GraphOp graph) : kernels(module), graph(graph) {
    keepsCache = graph.getExtends().has_value();
    module.walk([&](UpdateOp update) { keepsCache |= update->hasAttr(jointWrite); });
  }

  void run() {
    for (LaunchOp host : llvm::to_vector(graph.getBody().getOps<LaunchOp>()))
      if (!kernelOf(host).getBody()->getOps<DotOp>().empty() && !host.getParameters())
        gatherFor(host);
  }

private:
  KernelOp kernelOf(LaunchOp launch) { return kernels.lookup<KernelOp>(launch.getKernel()); }

  void gatherFor(LaunchOp host) {
    KernelStructure structure(kernelOf(host));
    SmallVector<LaunchOp> found;
    for (auto [tensor, input] : llvm::zip_equal(host.getInputs(), structure.kernel.getInputs()))
      if (auto producer = stripReshapes(tensor).getDefiningOp<LaunchOp>();
          producer && canMove(producer, host) && suits(producer, host, structure, input))
        found.push_back(producer);
    llvm::sort(found, [](LaunchOp one, LaunchOp other) { return one->isBeforeInBlock(other); });
    // A cache of a fixed size is written only once nothing else can fail.
    mlir::Attribute last;
    for (LaunchOp each : found)
      for (Operation *op : kernelOf(each).getFallibleOps())
        last = op->hasAttr(jointWrite) ? op->getAttr(jointWrite) : last;
    if (last)
      llvm::erase_if(found, [&](LaunchOp each) { return canFailApartFrom(last, each); });
    for (LaunchOp producer : found) {
      moveBefore(producer, host);
      producer->setAttr(prologueName, mlir::UnitAttr::get(host.getContext()));
    }
  }

  bool canFailApartFrom(mlir::Attribute joint, LaunchOp launch) {
    return llvm::any_of(kernelOf(launch).getFallibleOps(),
                        [&](Operation *op) { return op->getAttr(jointWrite) != joint; });
  }

  bool suits(LaunchOp producer, LaunchOp host, const KernelStructure &ofHost, Value input) {
    // Every group repeats it, so it must not write over what it reads.
    if (producer.getParameters() || producer->hasAttr(prologueName) ||
        llvm::any_of(producer.getOutputs(), [&](Value result) {
          return !inputsUpdatedBy(result, kernels).empty() ||
                 llvm::count(llvm::map_range(host.getInputs(), stripReshapes), result) > 1;
        }))
      return false;
    KernelStructure structure(kernelOf(producer));
    std::optional<Expr> obstacle;
    if (auto row = RowPrologue::match(structure, producer, ofHost, input))
      obstacle = row->obstacle;
    else if (auto head = HeadPrologue::match(structure, ofHost, input))
      obstacle = head->obstacle;
    // Other models seldom run at such sizes, and the code for them takes time to compile.
    return obstacle && (*obstacle == 0 || (keepsCache && !provablyAtMost(1, *obstacle)));
  }

  /// True if nothing between the two needs the producer's results, or changes its operands.
  bool canMove(LaunchOp producer, LaunchOp host) {
    Operation *op = producer->getNextNode();
    for (int64_t distance = 0; op != host && distance < farthest;
         ++distance, op = op->getNextNode()) {
      if (isa<ReshapeOp, ConstantOp, WeightOp, GuardOp>(op))
        continue;
      auto launch = dyn_cast<LaunchOp>(op);
      if (!launch || launch->hasAttr(prologueName) ||
          llvm::any_of(
              op->getOperands(),
              [&](Value used) { return stripReshapes(used).getDefiningOp() == producer; }) ||
          (launch.getTarget() && llvm::any_of(producer.getInputs(), [&](Value input) {
             return storages.of(input) == storages.of(launch.getTarget());
           })))
        return false;
    }
    return op == host;
  }

  static void moveBefore(Operation *op, LaunchOp host) {
    op->moveBefore(host);
    for (Operation *view : llvm::to_vector(op->getUsers()))
      if (view->getBlock() == host->getBlock() && view->isBeforeInBlock(op))
        moveBefore(view, host);
  }

  mlir::SymbolTable kernels;
  GraphOp graph;
  Storages storages;
  bool keepsCache;
};

struct FusePrologues : impl::FuseProloguesBase<FusePrologues> {
  using FuseProloguesBase::FuseProloguesBase;

  void runOnOperation() override {
    getOperation().walk([](LaunchOp launch) { launch->removeAttr(prologueName); });
    if (GraphOp graph = graphOf(getOperation()); graph && marks)
      Grouper(getOperation(), graph).run();
  }
};

} // namespace
} // namespace tw
