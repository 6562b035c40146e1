// Runs products of one tensor with several weights, such as attention's Q, K and V, as one launch.
// The shared operand then stays in the cache, and the threads meet once instead of three times.
//
//   %q = tw.launch @product(%x, %wq)
//   %k = tw.launch @product_0(%x, %wk)      =>     %qk:2 = tw.launch @products(%x, %wq, %wk)
//
// Each product keeps its own width, weight and epilogue, so no weight is copied.

#include "ir/analysis/QuantizedWeight.h"
#include "ir/dialect/Loops.h"
#include "passes/kernels/Reindex.h"
#include "passes/pipeline/Passes.h"

#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/MapVector.h"

namespace tw {

#define GEN_PASS_DEF_MERGEPRODUCTS
#include "passes/pipeline/Passes.h.inc"

namespace {

/// Each product has its own loops in the kernel's code, so their number is bounded.
constexpr size_t maxMerged = 8;

Value operandOf(LaunchOp launch, LoadOp load) {
  return launch.getInputs()[positionOf(load.getBuffer())];
}

/// Numbers that are equal for the weights that one generator takes: none for a plain weight, and
/// the width and the block size of a quantised one. Nothing if the right operand is no weight.
std::optional<Shape> weightKindOf(LaunchOp launch, const KernelStructure &structure,
                                  const Product &product) {
  if (LoadOp plain = product.packableRhs(structure))
    return product.taps.empty() && isConstant(operandOf(launch, plain)) ? std::optional(Shape())
                                                                        : std::nullopt;
  std::optional<QuantizedWeight> weight = QuantizedWeight::match(structure, product);
  auto isGivenConstant = [&](unsigned input) { return isConstant(launch.getInputs()[input]); };
  if (!weight || !llvm::all_of(weight->inputs(), isGivenConstant))
    return std::nullopt;
  return Shape{weight->bits(), weight->blockSize};
}

/// A launch of one product of a stored matrix with a weight.
struct Candidate {
  static std::optional<Candidate> match(LaunchOp launch, KernelOp kernel) {
    KernelStructure structure(kernel);
    auto products = Product::match(structure);
    if (kernel.getScheduleAttr() || !products || products->size() != 1)
      return std::nullopt;
    const Product &product = products->front();
    auto quantized = QuantizedOperand::match(structure, product, product.lhs);
    LoadOp lhs = loadBehind(quantized ? quantized->codes : product.lhs);
    std::optional<Shape> kind = weightKindOf(launch, structure, product);
    if (!lhs || !kind || !product.batch.empty() || product.rows.size() > 1 ||
        structure.parts.size() > 1)
      return std::nullopt;
    std::optional<unsigned> row = innermostIndex(0, product.rows);
    Candidate candidate{launch, kernel,    operandOf(launch, lhs),
                        row,    product.n, reducedIndices(product.dot).list()};
    IndexSpace space;
    Expr m = space.add(structure.space.volume(product.rows));
    Shape k = candidate.addDepthTo(space);
    candidate.access = space.extents;
    candidate.access.push_back(candidate.into(space, m, 0, k).apply(lhs.getOffset()));
    candidate.access.append(*kind);
    return candidate;
  }

  Shape addDepthTo(IndexSpace &space) const {
    return llvm::map_to_vector<4>(
        depth, [&](unsigned index) { return space.add(KernelOp(kernel).getExtents()[index]); });
  }

  Reindexing into(const IndexSpace &space, const Expr &row, const Expr &column,
                  ArrayRef<Expr> k) const {
    Reindexing change{space, Shape(KernelOp(kernel).getExtents().size(), 0)};
    if (m)
      change.values[*m] = row;
    change.values[n] = column;
    for (auto [index, value] : llvm::zip_equal(depth, k))
      change.values[index] = value;
    return change;
  }

  LaunchOp launch;
  KernelOp kernel;
  Value shared;
  std::optional<unsigned> m;
  unsigned n;
  SmallVector<unsigned> depth;
  /// The extents and the offset with which it reads `shared`, and the kind of its weight.
  Shape access;
};

using Group = SmallVector<Candidate, 0>;

/// True if `launch` could run where `first` does. Constants can move there too.
bool isReadyAt(LaunchOp launch, LaunchOp first) {
  return llvm::all_of(launch.getInputs(), [&](Value input) {
    Operation *producer = input.getDefiningOp();
    return !producer || isConstant(input) || producer->isBeforeInBlock(first);
  });
}

/// In the order of their first launches.
SmallVector<Group, 0> findGroups(mlir::Block &body, const mlir::SymbolTable &symbols) {
  SmallVector<Group, 0> groups;
  // A launch that is not ready at the latest group is not ready at an earlier one.
  llvm::DenseMap<std::pair<Value, ExprsAttr>, size_t> latest;
  for (Operation &op : body) {
    // A launch may use the dimensions that a step defines.
    if (isa<StepOp>(op))
      latest.clear();
    auto launch = dyn_cast<LaunchOp>(op);
    if (!launch)
      continue;
    auto candidate = Candidate::match(launch, symbols.lookup<KernelOp>(launch.getKernel()));
    if (!candidate)
      continue;
    auto [entry, isNew] =
        latest.try_emplace({candidate->shared, ExprsAttr::get(op.getContext(), candidate->access)});
    size_t &number = entry->second;
    if (isNew || groups[number].size() == maxMerged ||
        !isReadyAt(launch, groups[number].front().launch)) {
      number = groups.size();
      groups.emplace_back();
    }
    groups[number].push_back(*candidate);
  }
  llvm::erase_if(groups, [](const Group &group) { return group.size() == 1; });
  return groups;
}

/// Puts each constant before the first group that reads it. All are found before any moves, since
/// the block numbers its ops again after each move.
void hoistConstants(ArrayRef<Group> groups) {
  llvm::MapVector<Operation *, Operation *> places;
  for (const Group &group : groups)
    for (Candidate member : group)
      for (Value input : member.launch.getInputs())
        if (isConstant(input) && !input.getDefiningOp()->isBeforeInBlock(group.front().launch))
          places.try_emplace(input.getDefiningOp(), group.front().launch);
  for (auto [constant, place] : places)
    constant->moveBefore(place);
}

void merge(ArrayRef<Candidate> group, mlir::SymbolTable &symbols) {
  Candidate first = group.front();
  OpBuilder builder(first.launch->getParentOfType<GraphOp>());
  auto body = std::make_unique<mlir::Block>();
  llvm::MapVector<Value, Value> inputs;
  SmallVector<Value> results;
  SmallVector<mlir::Attribute> blame;
  SmallVector<Location> locations;
  mlir::IRMapping buffers;
  for (Candidate member : group)
    for (auto [input, buffer] :
         llvm::zip_equal(member.launch.getInputs(), member.kernel.getInputs()))
      if (!inputs.contains(input))
        inputs[input] = body->addArgument(buffer.getType(), buffer.getLoc());

  IndexSpace space;
  Expr m = space.add(first.m ? first.kernel.getExtents()[*first.m] : 1);
  Shape k = first.addDepthTo(space);
  for (Candidate member : group) {
    for (auto [input, buffer] :
         llvm::zip_equal(member.launch.getInputs(), member.kernel.getInputs()))
      buffers.map(buffer, inputs[input]);
    for (Value buffer : member.kernel.getOutputs())
      buffers.map(buffer, body->addArgument(buffer.getType(), buffer.getLoc()));
    Expr n = space.add(member.kernel.getExtents()[member.n]);
    Reindexing change = member.into(space, m, n, k);
    for (Operation &op : *member.kernel.getBody()) {
      body->push_back(op.clone(buffers));
      change.apply(&body->back());
    }
    llvm::append_range(results, member.launch.getOutputs());
    locations.push_back(member.launch.getLoc());
    if (mlir::ArrayAttr names = member.launch.getBlameAttr())
      llvm::append_range(blame, names);
  }

  auto kernel = KernelOp::create(builder, builder.getUnknownLoc(), "products", inputs.size(),
                                 space.extents, nullptr);
  kernel.getRegion().push_back(body.release());
  symbols.insert(kernel);
  builder.setInsertionPoint(first.launch);
  bool blamesAll = !blame.empty() && blame.size() == kernel.getFallibleOps().size();
  auto launch = LaunchOp::create(builder, builder.getFusedLoc(locations),
                                 mlir::ValueRange(results).getTypes(), kernel.getSymName(),
                                 llvm::to_vector_of<Value>(inputs.keys()),
                                 blamesAll ? builder.getArrayAttr(blame) : nullptr, nullptr);
  for (auto [old, result] : llvm::zip_equal(results, launch.getOutputs()))
    old.replaceAllUsesWith(result);
}

struct MergeProducts : impl::MergeProductsBase<MergeProducts> {
  void runOnOperation() override {
    mlir::SymbolTable symbols(getOperation());
    for (mlir::Block *body : bodiesOf(getOperation())) {
      SmallVector<Group, 0> groups = findGroups(*body, symbols);
      hoistConstants(groups);
      for (const Group &group : groups)
        merge(group, symbols);
    }
    removeDeadCode(getOperation());
  }
};

} // namespace
} // namespace tw
