// Copies each operand of a product of bytes that tensor cores cannot read as it lies: one that runs
// across the depth, whose lines may not start on 16 bytes, or that is computed. The product would
// otherwise gather it byte by byte, again for each block of results.
//
//                                                 %t = tw.launch @align(%b)
//   %y = tw.launch @product(%a, %b)               %y = tw.launch @product(%a, %t)
//     %1 = tw.load %in1[d1 + 512 * d2]      =>      %1 = tw.load %in1[128 * d1 + d2]
//     %2 = tw.dot ... over [2], of 100              %2 = tw.dot ... over [2], of 100

#include "ir/analysis/MmaProduct.h"
#include "passes/kernels/Kernels.h"
#include "passes/kernels/Reindex.h"
#include "passes/pipeline/Passes.h"

#include "mlir/IR/IRMapping.h"

namespace tw {

#define GEN_PASS_DEF_ALIGNOPERANDS
#include "passes/pipeline/Passes.h.inc"

namespace {

/// The bytes that memory moves as one. A copy's lines are whole sectors.
constexpr int64_t sectorBytes = 32;

bool runsAcrossDepth(const KernelStructure &structure, const Product &product, Value operand) {
  return structure.contiguityOf(operand, product.k) < 0;
}

/// `others` are the indices of the other operand's rows or columns.
bool isWorthCopying(const KernelStructure &structure, const Product &product,
                    const MmaOperand &operand, IndexSet others) {
  // One block of results is this wide, so up to here the product reads each element only once.
  constexpr int64_t oneBlock = 128;
  auto isPlain = [](Operation *op) {
    auto map = dyn_cast<MapOp>(op);
    return isa<LoadOp, FieldOp, ConstantOp, IotaOp>(op) || (map && !map.canFail());
  };
  if ((operand.view && operand.view->misalignment() == 0) ||
      !llvm::all_of(structure.slice(operand.value), isPlain))
    return false;
  return runsAcrossDepth(structure, product, operand.value) ||
         !provablyAtMost(structure.space.volume(others), oneBlock);
}

class OperandAligner {
public:
  explicit OperandAligner(ModuleOp module) : symbols(module) {}

  void align(LaunchOp launch, KernelOp kernel) {
    KernelStructure structure(kernel);
    auto products = MmaProduct::match(structure, /*tf32=*/false);
    if (!products || products->size() > 1 || !products->front().isInteger())
      return;
    const MmaProduct &product = products->front();
    // A copy of a convolution's windows would repeat each pixel many times.
    bool copiesLeft =
        product.taps.empty() && isWorthCopying(structure, product, product.left, product.right.own);
    if (isWorthCopying(structure, product, product.right, product.left.own))
      replace(launch, structure, product, product.rhs);
    if (copiesLeft)
      replace(launch, structure, product, product.lhs);
    removeUnused(launch, kernel);
  }

private:
  /// Has the product load a copy of the bytes that its operand `wide` is cast from.
  void replace(LaunchOp launch, const KernelStructure &structure, const Product &product,
               Value wide) {
    Value operand = narrowBehind(wide);
    const Shape &extents = structure.space.extents;
    auto extentOf = [&](unsigned index) { return extents[index]; };
    SmallVector<unsigned> depth = reducedIndices(product.dot).list();
    SmallVector<unsigned> lines =
        (structure.indicesOf(operand) - reducedIndices(product.dot)).list();
    std::ranges::partition(
        lines, [&](unsigned index) { return structure.contiguityOf(operand, index) <= 0; });
    Shape depthShape = llvm::map_to_vector<4>(depth, extentOf);
    Shape shape = llvm::map_to_vector<4>(lines, extentOf);
    Expr length = tw::product(depthShape);
    Expr pitch = roundUp(length, sectorBytes);

    // The copy's threads run through these indices in order. Across the depth, a group of them then
    // reads whole sectors along the last of `lines`, and writes whole sectors along the depth.
    Reindexing change{{}, Shape(extents.size(), 0)};
    bool isAcross = runsAcrossDepth(structure, product, operand);
    Expr place = isAcross ? change.space.add(ceilDiv(length, sectorBytes)) * sectorBytes : 0;
    Shape line = change.space.addAll(shape);
    place += change.space.add(isAcross ? sectorBytes : pitch);
    for (auto [index, value] : llvm::zip_equal(lines, line))
      change.values[index] = value;
    // The padding repeats the last element.
    Expr inside = pitch == length ? place : min(place, length - 1);
    for (auto [index, value] : llvm::zip_equal(depth, delinearize(inside, depthShape)))
      change.values[index] = value;
    Value copy =
        launchCopy(launch, structure, operand, change, linearize(line, shape) * pitch + place,
                   typeOf(operand).withShape(Shape{tw::product(shape), pitch}));

    KernelOp kernel = structure.kernel;
    OpBuilder builder(product.dot);
    Value buffer = kernel.getBody()->insertArgument(
        kernel.getNumInputs(), BufferType::get(builder.getContext(), dtypeOf(operand)),
        builder.getUnknownLoc());
    kernel.setNumInputs(kernel.getNumInputs() + 1);
    launch.getInputsMutable().append(copy);
    Expr offset = linearize(llvm::map_to_vector(lines, Expr::index), shape) * pitch +
                  linearize(llvm::map_to_vector(depth, Expr::index), depthShape);
    Value load = LoadOp::create(builder, operand.getLoc(), operand.getType(), buffer, offset);
    product.dot->replaceUsesOfWith(
        wide, MapOp::create(builder, operand.getLoc(), typeOf(wide), Fn::Cast, load));
  }

  /// Products that share an operand share its copy, and so can still be merged.
  Value launchCopy(LaunchOp launch, const KernelStructure &structure, Value operand,
                   const Reindexing &change, const Expr &offset, TensorType type) {
    OpBuilder builder(structure.kernel);
    auto body = std::make_unique<mlir::Block>();
    mlir::IRMapping values;
    SmallVector<Value> inputs;
    for (Operation *op : structure.slice(operand)) {
      for (Value buffer : op->getOperands())
        if (!values.contains(buffer)) {
          values.map(buffer, body->addArgument(buffer.getType(), buffer.getLoc()));
          inputs.push_back(launch.getInputs()[positionOf(buffer)]);
        }
      body->push_back(op->clone(values));
      change.apply(&body->back());
    }
    auto kernel = KernelOp::create(builder, builder.getUnknownLoc(), "align", inputs.size(),
                                   change.space.extents, nullptr);
    Value output = body->addArgument(BufferType::get(builder.getContext(), type.getDtype()),
                                     builder.getUnknownLoc());
    builder.setInsertionPointToEnd(body.get());
    StoreOp::create(builder, operand.getLoc(), values.lookup(operand), output, offset);
    kernel.getRegion().push_back(body.release());
    symbols.insert(kernel);

    for (auto [earlier, earlierKernel] : copies)
      if (earlier->getBlock() == launch->getBlock() && llvm::equal(earlier.getInputs(), inputs) &&
          earlierKernel.getExtentsAttr() == kernel.getExtentsAttr() &&
          mlir::OperationEquivalence::isRegionEquivalentTo(
              &earlierKernel.getRegion(), &kernel.getRegion(),
              mlir::OperationEquivalence::IgnoreLocations))
        return earlier.getOutputs().front();
    builder.setInsertionPoint(launch);
    auto copy = LaunchOp::create(builder, launch.getLoc(), type, kernel.getSymName(), inputs,
                                 nullptr, nullptr);
    copies.emplace_back(copy, kernel);
    return copy.getOutputs().front();
  }

  static void removeUnused(LaunchOp launch, KernelOp kernel) {
    for (Operation &op : llvm::make_early_inc_range(llvm::reverse(*kernel.getBody())))
      if (mlir::isOpTriviallyDead(&op))
        op.erase();
    for (unsigned input : llvm::reverse(llvm::seq<unsigned>(kernel.getNumInputs())))
      if (kernel.getBody()->getArgument(input).use_empty()) {
        kernel.getBody()->eraseArgument(input);
        kernel.setNumInputs(kernel.getNumInputs() - 1);
        launch.getInputsMutable().erase(input);
      }
  }

  mlir::SymbolTable symbols;
  SmallVector<std::pair<LaunchOp, KernelOp>> copies;
};

struct AlignOperands : impl::AlignOperandsBase<AlignOperands> {
  void runOnOperation() override {
    auto launches = launchesOf(getOperation());
    mlir::SymbolTable symbols(getOperation());
    OperandAligner aligner(getOperation());
    getOperation().walk([&](LaunchOp launch) {
      auto kernel = symbols.lookup<KernelOp>(launch.getKernel());
      if (!kernel.getScheduleAttr() && launches[launch.getKernel()].size() == 1)
        aligner.align(launch, kernel);
    });
    removeDeadCode(getOperation());
  }
};

} // namespace
} // namespace tw
