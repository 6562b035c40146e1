// Computes a recurrent step's product where its gates read it, with a dot for each gate.
//
//   %s = tw.launch @product(%h, %r)         %0 = tw.load %h[d1]
//   tw.kernel @gates(%s) {                  %1 = tw.dot %0, %r[256 * d1 + d0] over [1]
//     %1 = tw.load %s[d0]              =>   %2 = tw.dot %0, %r[256 * d1 + d0 + 128] over [1]
//     %2 = tw.load %s[d0 + 128]
//
// A product cannot scatter, so the step's result is stacked by a launch of its own.

#include "ir/analysis/KernelStructure.h"
#include "ir/analysis/Prologues.h"
#include "ir/dialect/Loops.h"
#include "passes/kernels/Reindex.h"
#include "passes/pipeline/Passes.h"

#include "mlir/IR/IRMapping.h"

namespace tw {

#define GEN_PASS_DEF_FUSEGATES
#include "passes/pipeline/Passes.h.inc"

namespace {

/// Takes the values that `load` reads from the formula of `source`, which stores them densely.
/// `copies` has what all gates share, and `depth` is the new kernel's index for the sum.
bool inlineProduct(const KernelStructure &source, const Product &product, LoadOp load,
                   const IndexSpace &space, const Expr &depth, mlir::IRMapping &copies,
                   Shape &shared) {
  StoreOp store = product.part->stores.front();
  SmallVector<unsigned> order = product.part->indices.list();
  auto extents =
      llvm::map_to_vector<4>(order, [&](unsigned index) { return source.space.extents[index]; });
  if (linearize(llvm::map_to_vector<4>(order, Expr::index), extents) != store.getOffset())
    return false;
  Reindexing change{space, Shape(source.space.extents.size(), 0)};
  for (auto [index, coordinate] : llvm::zip_equal(order, delinearize(load.getOffset(), extents)))
    change.values[index] = space.simplify(coordinate);
  change.values[product.k] = depth;
  Shape others = change.values;
  others[product.n] = 0;
  if (!shared.empty() && shared != others)
    return false;

  OpBuilder builder(load);
  for (Operation *op : source.slice(store.getValue()))
    if (shared.empty() || source.indicesOf(op->getResult(0)).contains(product.n))
      change.apply(builder.clone(*op, copies));
  shared = others;
  load.replaceAllUsesWith(copies.lookup(store.getValue()));
  load.erase();
  return true;
}

/// A store of what `update` writes, over the same indices; or null.
StoreOp storeBeside(UpdateOp update) {
  for (Operation *user : update.getValue().getUsers())
    if (auto store = dyn_cast<StoreOp>(user);
        store && store.getOffset().indices() == update.getOffset().indices())
      return store;
  return nullptr;
}

class GateFuser {
public:
  GateFuser(LaunchOp first, LaunchOp second, mlir::SymbolTable &kernels)
      : first(first), second(second), kernels(kernels), source(kernelOf(first)),
        gates(kernelOf(second)) {}

  /// False if it leaves the launches alone.
  bool run() {
    std::optional<SmallVector<Product, 1>> products = Product::match(source);
    if (!products || !suits(products->front()))
      return false;
    mlir::OwningOpRef<KernelOp> joint = gates.clone();
    SmallVector<Value> inputs;
    if (!join(*joint, products->front(), inputs))
      return false;
    OpBuilder builder(second);
    KernelOp kernel = joint.release();
    kernel.setSymName("gates");
    kernels.insert(kernel, gates->getIterator());
    auto results = second.getOutputs().drop_front(second.getTarget() ? 1 : 0);
    auto launch =
        LaunchOp::create(builder, builder.getFusedLoc({first.getLoc(), second.getLoc()}),
                         results.getTypes(), kernel.getSymName(), inputs, nullptr, nullptr);
    launch->setDiscardableAttrs(second->getDiscardableAttrDictionary());
    results.replaceAllUsesWith(launch.getOutputs());
    if (second.getTarget())
      stack(builder, launch);
    second.erase();
    return true;
  }

private:
  KernelOp kernelOf(LaunchOp launch) { return kernels.lookup<KernelOp>(launch.getKernel()); }

  bool suits(const Product &product) {
    LoadOp weights = product.packableRhs(source);
    auto isSimple = [](Operation &op) {
      auto update = dyn_cast<UpdateOp>(op);
      if (auto map = dyn_cast<MapOp>(op))
        return !map.canFail();
      if (auto store = dyn_cast<StoreOp>(op))
        return !store.getRange();
      return isa<LoadOp, ConstantOp, IotaOp, DotOp>(op) ||
             (update && update.getOver().empty() && storeBeside(update) &&
              llvm::all_of(update.getIndices(),
                           [](Value index) { return index.getDefiningOp<IotaOp>(); }));
    };
    return !first.getParameters() && !second.getParameters() && !gates.getScheduleAttr() &&
           source.parts.size() == 1 && product.part->stores.size() == 1 && product.taps.empty() &&
           product.isDeep(source) == 0 && product.rhs == weights &&
           isConstant(first.getInputs()[positionOf(weights.getBuffer())]) &&
           gates.getOps<DotOp>().empty() && llvm::all_of(*gates.getBody(), isSimple) &&
           llvm::all_of(*source.kernel.getBody(), isSimple);
  }

  /// Rewrites a copy of the gates' kernel, and gives the inputs of its launch.
  bool join(KernelOp joint, const Product &product, SmallVector<Value> &inputs) {
    mlir::Block &body = *joint.getBody();
    for (UpdateOp update : llvm::to_vector(joint.getOps<UpdateOp>())) {
      update.erase();
      body.eraseArgument(joint.getNumInputs());
    }
    inputs.assign(second.getInputs().begin(), second.getInputs().end());
    auto place = static_cast<unsigned>(
        llvm::find_if(inputs,
                      [&](Value input) { return stripReshapes(input) == first.getResult(0); }) -
        inputs.begin());
    mlir::IRMapping copies;
    for (auto [tensor, buffer] : llvm::zip_equal(first.getInputs(), source.kernel.getInputs())) {
      copies.map(buffer, body.insertArgument(inputs.size(), buffer.getType(), buffer.getLoc()));
      inputs.push_back(tensor);
    }
    IndexSpace space(joint.getExtents());
    Expr depth = space.add(source.space.extents[product.k]);
    joint.setExtentsAttr(ExprsAttr::get(joint.getContext(), space.extents));
    Shape shared;
    for (LoadOp load : llvm::to_vector(joint.getOps<LoadOp>()))
      if (positionOf(load.getBuffer()) == place &&
          !inlineProduct(source, product, load, space, depth, copies, shared))
        return false;
    body.eraseArgument(place);
    inputs.erase(inputs.begin() + place);
    joint.setNumInputs(inputs.size());
    for (Operation &op : llvm::make_early_inc_range(llvm::reverse(body)))
      if (op.getNumResults() == 1 && op.use_empty())
        op.erase();
    normalizeIndices(joint);

    KernelStructure structure(joint);
    std::optional<SmallVector<Product, 1>> products =
        Product::match(structure, /*takesSiblings=*/true);
    // Columns that were read twice would be multiplied twice.
    return products && structure.parts.size() == 1 &&
           structure.space.volume(structure.parts.front().indices) *
                   std::ssize(products->front().withSiblings()) ==
               typeOf(first.getResult(0)).getNumElements() &&
           llvm::all_of(products->front().withSiblings(),
                        [&](const Product &each) { return each.packableRhs(structure); });
  }

  /// Launches a kernel that has only the gates' update, of what `joint` has stored.
  void stack(OpBuilder &builder, LaunchOp joint) {
    KernelOp kernel = gates.clone();
    mlir::Block &body = *kernel.getBody();
    UpdateOp update = *kernel.getOps<UpdateOp>().begin();
    StoreOp store = storeBeside(update);
    Value stored = joint.getResult(positionOf(store.getBuffer()) - kernel.getNumInputs() - 1);
    OpBuilder inner(update);
    Value buffer = body.insertArgument(0U, store.getBuffer().getType(), update.getLoc());
    update.getValueMutable().assign(LoadOp::create(
        inner, update.getLoc(), update.getValue().getType(), buffer, store.getOffset()));
    for (Operation &op : llvm::make_early_inc_range(llvm::reverse(body)))
      if (&op != update && op.use_empty())
        op.erase();
    body.eraseArguments([](mlir::BlockArgument argument) { return argument.use_empty(); });
    kernel.setNumInputs(1);
    kernels.insert(kernel, gates->getIterator());
    auto launch = LaunchOp::create(builder, second.getLoc(), second.getResult(0).getType(),
                                   kernel.getSymName(), stored, second.getBlameAttr(), nullptr);
    launch.getTargetMutable().assign(second.getTarget());
    second.getResult(0).replaceAllUsesWith(launch.getResult(0));
  }

  LaunchOp first, second;
  mlir::SymbolTable &kernels;
  KernelStructure source;
  KernelOp gates;
};

struct FuseGates : impl::FuseGatesBase<FuseGates> {
  void runOnOperation() override {
    mlir::SymbolTable kernels(getOperation());
    bool hasLoops = false;
    getOperation().walk([&](LoopOp loop) {
      hasLoops = true;
      auto launches = llvm::to_vector(loop.getBody().getOps<LaunchOp>());
      for (size_t next = 1; next < launches.size(); ++next)
        if (LaunchOp first = launches[next - 1], second = launches[next];
            first.getNumResults() == 1 && onlyUserOf(first.getResult(0)) == second &&
            stripReshapes(second.getTarget() ? second.getTarget() : second.getResult(0)) !=
                first.getResult(0)) {
          next += GateFuser(first, second, kernels).run() ? 1 : 0;
        }
    });
    if (hasLoops)
      removeDeadCode(getOperation());
  }
};

} // namespace
} // namespace tw
