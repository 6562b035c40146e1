// Finds the minimum and the maximum of a whole tensor in the kernel that stores it, so that no
// other kernel reads it for them. Dynamic quantisation needs both of each layer's input.
//
//   tw.store %3, %out0[d0]                       tw.store %3, %out0[d0] range %out1
//   ...                                    =>    ...
//   %0 = tw.load %in0[d0] : f32                  %1 = tw.load %in1[1] : f32
//   %1 = tw.fold max %0 over [0] : f32

#include "ir/analysis/KernelStructure.h"
#include "ir/analysis/Walk.h"
#include "passes/kernels/Kernels.h"
#include "passes/pipeline/Passes.h"

namespace tw {

#define GEN_PASS_DEF_FUSERANGES
#include "passes/pipeline/Passes.h.inc"

namespace {

class RangeFuser {
public:
  explicit RangeFuser(ModuleOp module) : symbols(module), launches(launchesOf(module)) {}

  /// Such folds of one input must be all that the kernel does with its one index.
  void visit(KernelOp kernel) {
    auto folds = llvm::to_vector(kernel.getBody()->getOps<FoldOp>());
    auto load = folds.empty() ? nullptr : folds.front().getInput().getDefiningOp<LoadOp>();
    if (!load || !isEditable(kernel) || kernel.getExtents().size() != 1 ||
        dtypeOf(load) != DType::F32 || load.getOffset() != Expr::index(0) ||
        !load.getBuffer().hasOneUse())
      return;
    auto findsExtreme = [&](Operation *op) {
      auto fold = dyn_cast<FoldOp>(op);
      return fold && (fold.getFn() == Fn::Min || fold.getFn() == Fn::Max) &&
             fold.getInput() == load && !fold.getOver().empty();
    };
    auto usesIndex = [&](Operation &op) {
      return &op != load && !findsExtreme(&op) &&
             (reduces(&op) || walks(&op) || !indexMapOf(&op).value_or(0).indices().empty());
    };
    if (!llvm::all_of(load->getUsers(), findsExtreme) || llvm::any_of(*kernel.getBody(), usesIndex))
      return;
    mlir::OpOperand &input =
        launches[kernel.getSymName()].front().getInputsMutable()[positionOf(load.getBuffer())];
    Value range = typeOf(input.get()).getNumElements() == kernel.getExtents().front()
                      ? rangeOf(stripReshapes(input.get()))
                      : nullptr;
    if (!range)
      return;
    input.set(range);
    for (FoldOp fold : folds) {
      auto extreme = cast<LoadOp>(OpBuilder(fold).clone(*load));
      extreme.setOffset(fold.getFn() == Fn::Min ? 0 : 1);
      fold.replaceAllUsesWith(extreme.getResult());
      fold.erase();
    }
    load.erase();
    kernel.setExtentsAttr(ExprsAttr::get(kernel.getContext(), Shape()));
  }

private:
  bool isEditable(KernelOp kernel) {
    return !kernel.getScheduleAttr() && launches[kernel.getSymName()].size() == 1;
  }

  /// The result of the launch behind `tensor` that has its range, or null if there can be none.
  Value rangeOf(Value tensor) {
    auto launch = tensor.getDefiningOp<LaunchOp>();
    auto kernel = launch ? symbols.lookup<KernelOp>(launch.getKernel()) : nullptr;
    if (!kernel || !isEditable(kernel) || launch.getSlots() || Walk::match(KernelStructure(kernel)))
      return nullptr;
    Value buffer = kernel.getOutputs()[cast<mlir::OpResult>(tensor).getResultNumber()];
    auto store = buffer.hasOneUse() ? dyn_cast<StoreOp>(*buffer.user_begin()) : nullptr;
    if (!store || store.getBuffer() != buffer)
      return nullptr;
    if (!store.getRange()) {
      store.getRangeMutable().assign(
          kernel.getBody()->addArgument(buffer.getType(), buffer.getLoc()));
      launch = withResult(launch, typeOf(tensor).withShape({2}));
    }
    return launch.getResult(positionOf(store.getRange()) - kernel.getNumInputs());
  }

  LaunchOp withResult(LaunchOp launch, TensorType type) {
    SmallVector<mlir::Type> types(launch.getResultTypes());
    types.push_back(type);
    OpBuilder builder(launch);
    auto longer = LaunchOp::create(builder, launch.getLoc(), types, launch.getKernel(),
                                   launch.getInputs(), launch.getBlameAttr(), nullptr);
    longer->setDiscardableAttrs(launch->getDiscardableAttrDictionary());
    launch.replaceAllUsesWith(longer.getResults().drop_back());
    launch.erase();
    return launches[longer.getKernel()].front() = longer;
  }

  mlir::SymbolTable symbols;
  llvm::StringMap<SmallVector<LaunchOp, 1>> launches;
};

struct FuseRanges : impl::FuseRangesBase<FuseRanges> {
  void runOnOperation() override {
    RangeFuser fuser(getOperation());
    for (auto kernel : getOperation().getOps<KernelOp>())
      fuser.visit(kernel);
    removeDeadCode(getOperation());
  }
};

} // namespace
} // namespace tw
