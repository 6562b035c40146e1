// Pools.

#include "ir/frontend/onnx/WindowAttributes.h"

namespace tw::onnx {
namespace {

/// The same offsets if each image were stored with its first spatial axis fastest.
Formula inColumnMajorOrder(const Formula &offsets, ArrayRef<Expr> image) {
  Formula result = offsets - offsets % product(image);
  Expr reversedStride = 1;
  for (auto [size, stride] : llvm::zip_equal(image, stridesOf(image))) {
    result = result + offsets / stride % size * reversedStride;
    reversedStride *= size;
  }
  return result;
}

Expected<Results> importMaxPool(const Call &call) {
  SmallVector<Slide> slides = TW_TRY(slidesOf(call));
  Results results = TW_TRY(maxPool(call.graph, call.input(0), slides));
  if (call.node.outputs.size() == 1)
    return results;
  Formula offsets(call.graph, maxPoolIndices(call.graph, call.input(0), slides));
  if (call.flag("storage_order"))
    offsets = inColumnMajorOrder(offsets, call.shape().drop_front(2));
  results.push_back(TW_TRY(offsets));
  return results;
}

Expected<Value> importAveragePool(const Call &call) {
  return averagePool(call.graph, call.input(0), TW_TRY(slidesOf(call)),
                     call.flag("count_include_pad"));
}

Expected<Value> importLpPool(const Call &call) {
  return normPool(call.graph, call.input(0), TW_TRY(slidesOf(call)), call.integer("p", 2));
}

SmallVector<int64_t> spatialAxes(const Call &call) {
  return llvm::to_vector(llvm::seq<int64_t>(2, std::max<int64_t>(call.rank(), 2)));
}

Expected<Value> importGlobalAveragePool(const Call &call) {
  return call.operand(0).mean(spatialAxes(call));
}

Expected<Value> importGlobalMaxPool(const Call &call) {
  return call.operand(0).reduce(Fn::Max, spatialAxes(call));
}

Expected<Value> importGlobalLpPool(const Call &call) {
  return call.operand(0).then(norm, spatialAxes(call), call.integer("p", 2));
}

} // namespace

std::vector<Operator> poolOperators() {
  auto rules = [](const AttributeRule &own) {
    return slideRules(/*needsKernelShape=*/true, {own, {"ceil_mode", Attribute::Int}});
  };
  AttributeRule p{"p", Attribute::Int};
  return {
      {"MaxPool", firstOpset, 1, importMaxPool, rules({"storage_order", Attribute::Int}), {1, 2}},
      only(isFloat, {"AveragePool", firstOpset, 1, importAveragePool,
                     rules({"count_include_pad", Attribute::Int})}),
      only(isFloat, {"LpPool", firstOpset, 1, importLpPool, rules(p)}),
      only(isFloat, {"GlobalAveragePool", firstOpset, 1, importGlobalAveragePool}),
      {"GlobalMaxPool", firstOpset, 1, importGlobalMaxPool},
      only(isFloat, {"GlobalLpPool", firstOpset, 1, importGlobalLpPool, {p}}),
  };
}

} // namespace tw::onnx
