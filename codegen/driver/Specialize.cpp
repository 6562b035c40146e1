#include "codegen/driver/Specialize.h"

#include "ir/support/Suggestion.h"
#include "ir/support/Try.h"

#include "mlir/IR/AttrTypeSubElements.h"
#include "mlir/IR/Verifier.h"
#include "llvm/ADT/TypeSwitch.h"

namespace tw {

static SmallVector<StringRef> inputNamesOf(GraphOp graph) {
  return llvm::to_vector(graph.getInputNames().getAsValueRange<mlir::StringAttr>());
}

template <typename Known, typename Given>
static Error checkNames(StringRef what, const Known &known, const Given &given) {
  for (StringRef name : given.keys())
    if (!llvm::is_contained(known, name))
      return modelLacks(what, name, llvm::to_vector_of<StringRef>(known));
  return Error::success();
}

/// Adds the sizes that `value` gives to the named dimensions of `type`. False if it does not fit.
static bool unify(TensorType type, const Tensor &value, DimValues &dims) {
  if (type.getDtype() != value.dtype || type.getRank() != std::ssize(value.shape))
    return false;
  for (auto [dim, size] : llvm::zip_equal(type.getShape(), value.shape)) {
    if (std::optional<StringRef> name = dim.asSymbol())
      dims.try_emplace(*name, size);
    if (dim.withDims(dims) != size)
      return false;
  }
  return true;
}

static Shape withDims(ArrayRef<Expr> exprs, const DimValues &dims) {
  return llvm::map_to_vector<4>(exprs, [&](const Expr &expr) { return expr.withDims(dims); });
}

/// Replaces bound inputs by constants, and adds the sizes that they fix to `dims`.
static Error bindInputs(GraphOp graph, const llvm::StringMap<Tensor> &bindings, DimValues &dims) {
  auto builder = OpBuilder::atBlockBegin(&graph.getBody());
  SmallVector<StringRef> remaining;
  for (StringRef name : inputNamesOf(graph)) {
    auto binding = bindings.find(name);
    if (binding == bindings.end()) {
      remaining.push_back(name);
      continue;
    }
    const Tensor &value = binding->second;
    mlir::BlockArgument input = graph.getBody().getArgument(remaining.size());
    TensorType expected = typeOf(input).withShape(withDims(shapeOf(input), dims));
    if (!unify(expected, value, dims))
      return makeError(ErrorKind::Input, "input \"{}\" is {}, so it cannot be bound to {}[{}]",
                       name, expected.str(), nameOf(value.dtype), fmt::join(value.shape, ", "));
    input.replaceAllUsesWith(createConstant(builder, builder.getUnknownLoc(), value));
    graph.getBody().eraseArgument(input.getArgNumber());
  }
  graph.setInputNamesAttr(builder.getStrArrayAttr(remaining));
  return Error::success();
}

/// Removes the guards that `dims` make true, and fails on one that they make false.
static Error decideGuards(GraphOp graph, const DimValues &dims) {
  for (GuardOp guard : llvm::make_early_inc_range(graph.getBody().getOps<GuardOp>())) {
    std::optional<int64_t> lhs = guard.getLhs().withDims(dims).asConstant();
    std::optional<int64_t> rhs = guard.getRhs().withDims(dims).asConstant();
    if (!lhs || !rhs)
      continue;
    if (guard.getRelation() == Relation::Eq ? *lhs != *rhs : *lhs > *rhs)
      return makeError(ErrorKind::Input,
                       "the model needs {}, but the fixed sizes make the two sides {} and {}",
                       guard.getCondition(), *lhs, *rhs);
    guard.erase();
  }
  return Error::success();
}

/// A stride that becomes zero takes its index out of an offset, and so changes the kernel's form.
static void mendOffsets(KernelOp kernel, const DimValues &dims) {
  for (Operation &op : *kernel.getBody()) {
    Expr offset = llvm::TypeSwitch<Operation *, Expr>(&op)
                      .Case<LoadOp, FieldOp, LookupOp, StoreOp, UpdateOp>(
                          [](auto access) { return access.getOffset(); })
                      .Default(Expr());
    IndexSet lost = offset.indices() - offset.withDims(dims).indices();
    if (lost.empty())
      continue;
    kernel.removeScheduleAttr();
    // A store's offset says which indices it runs over, so it needs them back. No two of its
    // elements share a place, so either it writes none, or the lost indices are always zero.
    offset = offset.withDims(dims);
    for (unsigned index : lost.list())
      offset += Expr::index(index);
    llvm::TypeSwitch<Operation *>(&op).Case<StoreOp, UpdateOp>(
        [&](auto write) { write.setOffset(offset); });
  }
}

static void substituteDims(ModuleOp module, const DimValues &dims) {
  for (KernelOp kernel : module.getOps<KernelOp>())
    mendOffsets(kernel, dims);

  mlir::AttrTypeReplacer replacer;
  replacer.addReplacement(
      [&](TensorType type) { return type.withShape(withDims(type.getShape(), dims)); });
  replacer.addReplacement([&](ExprAttr attr) {
    return ExprAttr::get(attr.getContext(), attr.getValue().withDims(dims));
  });
  replacer.addReplacement([&](ExprsAttr attr) {
    return ExprsAttr::get(attr.getContext(), withDims(attr.getValues(), dims));
  });
  replacer.recursivelyReplaceElementsIn(module, /*replaceAttrs=*/true, /*replaceLocs=*/false,
                                        /*replaceTypes=*/true);
}

Error specialize(ModuleOp module, const Specialization &fixed) {
  if (fixed.dims.empty() && fixed.bindings.empty())
    return Error::success();
  GraphOp graph = graphOf(module);
  TW_TRY(checkNames("dimension", graph.getSymbols(), fixed.dims));
  TW_TRY(checkNames("input", inputNamesOf(graph), fixed.bindings));

  DimValues dims = fixed.dims;
  TW_TRY(bindInputs(graph, fixed.bindings, dims));
  TW_TRY(decideGuards(graph, dims));
  substituteDims(module, dims);
  return catchDiagnostics(module.getContext(), ErrorKind::Model,
                          [&] { return mlir::verify(module); });
}

} // namespace tw
