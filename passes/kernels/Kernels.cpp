#include "passes/kernels/Kernels.h"

#include "ir/dialect/Loops.h"
#include "ir/dialect/Steps.h"

#include "mlir/IR/AttrTypeSubElements.h"
namespace tw {

llvm::StringMap<SmallVector<LaunchOp, 1>> launchesOf(ModuleOp module) {
  llvm::StringMap<SmallVector<LaunchOp, 1>> launches;
  module.walk([&](LaunchOp launch) { launches[launch.getKernel()].push_back(launch); });
  return launches;
}

using Equivalence = mlir::OperationEquivalence;

bool KernelsEqual::operator()(KernelOp lhs, KernelOp rhs) const {
  return lhs.getExtentsAttr() == rhs.getExtentsAttr() && lhs.getNumInputs() == rhs.getNumInputs() &&
         lhs.getScheduleAttr() == rhs.getScheduleAttr() &&
         Equivalence::isRegionEquivalentTo(&lhs.getRegion(), &rhs.getRegion(),
                                           Equivalence::IgnoreLocations);
}

size_t KernelHash::operator()(KernelOp kernel) const {
  llvm::hash_code hash = llvm::hash_combine(kernel.getExtentsAttr(), kernel.getScheduleAttr());
  for (Operation &op : *kernel.getBody())
    hash = llvm::hash_combine(hash, Equivalence::computeHash(&op, Equivalence::ignoreHashValue,
                                                             Equivalence::ignoreHashValue,
                                                             Equivalence::IgnoreLocations));
  return hash;
}

Value castAfter(Value value, DType dtype) {
  OpBuilder builder(value.getContext());
  builder.setInsertionPointAfterValue(value);
  return MapOp::create(builder, value.getLoc(), typeOf(value).withDtype(dtype), Fn::Cast, value);
}

int64_t weightBytesOf(ModuleOp module) {
  int64_t bytes = 0;
  module.walk([&](Operation *op) {
    if (isa<ConstantOp, WeightOp>(op))
      bytes += typeOf(op->getResult(0)).getNumBytes().asConstant().value_or(0);
  });
  return bytes;
}

void renameSymbols(KernelOp kernel, ArrayRef<StringRef> names, ArrayRef<Expr> values) {
  auto rename = [&](const Expr &expr) { return withSymbols(expr, names, values); };
  mlir::AttrTypeReplacer replacer;
  replacer.addReplacement(
      [&](ExprAttr attr) { return ExprAttr::get(attr.getContext(), rename(attr.getValue())); });
  replacer.addReplacement([&](ExprsAttr attr) {
    return ExprsAttr::get(attr.getContext(), llvm::map_to_vector<4>(attr.getValues(), rename));
  });
  if (!names.empty())
    replacer.recursivelyReplaceElementsIn(kernel);
}

} // namespace tw
