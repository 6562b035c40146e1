// The operators of ai.onnx.ml that prepare numeric features, and ZipMap.

#include "ir/frontend/builder/Checks.h"
#include "ir/frontend/builder/Normalization.h"
#include "ir/frontend/onnx/Domains.h"
#include "ir/frontend/onnx/Predictions.h"

#include <cmath>

namespace tw::onnx {
namespace {

/// A table with one element, or one for each feature.
Formula perFeature(const Call &call, StringRef attribute) {
  return tableOf(call, attribute).then(&GraphBuilder::broadcastable, call.shape());
}

Formula importScaler(const Call &call) {
  DType dtype = realTypeFor(call.dtype());
  Formula x = call.operand(0).to(dtype);
  if (call.node.find("offset"))
    x = x - perFeature(call, "offset").to(dtype);
  if (call.node.find("scale"))
    x = x * perFeature(call, "scale").to(dtype);
  return x.to(DType::F32);
}

Formula importNormalizer(const Call &call) {
  Formula x = rowsOf(call);
  StringRef norm = call.text("norm", "MAX");
  if (norm != "MAX")
    return x.then(lpNorm, 1, norm == "L2").reshape(call.shape());
  Formula highest = x.reduce(Fn::Max, 1);
  return select(highest == 0, x, x / highest).reshape(call.shape());
}

Formula importImputer(const Call &call) {
  Formula x = call.operand(0);
  if (!isFloat(call.dtype()))
    return select(x.to(DType::I64) == vectorOf<int64_t>(call.graph, DType::I64,
                                                        call.integer("replaced_value_int64"))
                                          .reshape({}),
                  perFeature(call, "imputed_value_int64s").to(call.dtype()), x);
  double missing = call.real("replaced_value_float", 0);
  return select(std::isnan(missing) ? x != x : x == missing,
                perFeature(call, "imputed_value_floats").to(call.dtype()), x);
}

Formula importBinarizer(const Call &call) {
  Formula x = call.operand(0).to(isFloat(call.dtype()) ? realTypeFor(call.dtype()) : DType::F64);
  return (x > call.real("threshold", 0)).to(call.dtype());
}

/// The position of the last of `keys` that each element of `x` equals, or -1. NaN equals NaN.
Formula positionAmong(const Call &call, const Formula &x, const Formula &keys) {
  TW_TRY(checkRank(TW_TRY(keys), 1, "the keys"));
  Formula element = x.insertAxes(-1);
  Formula matches = element == keys;
  if (isFloat(dtypeOf(TW_TRY(x))))
    matches = matches | ((element != element) & (keys != keys));
  Formula position = positions(call.graph, shapeOf(TW_TRY(keys))[0]);
  return max(select(matches, position, -1).reduce(Fn::Max, -1).dropAxes(-1), -1);
}

Formula importOneHotEncoder(const Call &call) {
  Formula categories = tableOf(call, "cats_int64s");
  Expr count = shapeOf(TW_TRY(categories))[0];
  Formula x = call.operand(0).to(DType::I64);
  if (call.flag("zeros", true))
    return (x.insertAxes(-1) == categories).to(DType::F32);
  Formula position = checkedIndex(call.graph, positionAmong(call, x, categories), count);
  return (position.insertAxes(-1) == positions(call.graph, count)).to(DType::F32);
}

/// The one table whose name starts with `role`.
Formula encoderTable(const Call &call, StringRef role) {
  auto given = llvm::make_filter_range(call.node.attributes, [&](const Attribute &attribute) {
    return StringRef(attribute.name).starts_with(role);
  });
  if (!llvm::hasSingleElement(given))
    return invalid("needs exactly one attribute that holds its {}", role);
  return tableOf(call, given.begin()->name);
}

Formula importLabelEncoder(const Call &call) {
  GraphBuilder &graph = call.graph;
  Formula keys = encoderTable(call, "keys");
  Formula values =
      shaped(graph, TW_TRY(encoderTable(call, "values")), shapeOf(TW_TRY(keys)), "the values");
  // Opset 4 says that the last of equal keys counts. Before it, the first does in ONNX Runtime.
  if (call.node.opset < 4) {
    keys = keys.reversed(0);
    values = values.reversed(0);
  }
  DType dtype = dtypeOf(TW_TRY(values));
  auto fallback = [&]() -> Formula {
    if (call.node.find("default_tensor"))
      return tableOf(call, "default_tensor").reshape({1});
    if (isFloat(dtype))
      return filled(graph, dtype, call.real("default_float", -0.0), {1});
    return vectorOf<int64_t>(graph, DType::I64, call.integer("default_int64", -1)).to(dtype);
  };
  return Formula::concat({fallback(), values}, 0)
      .take(positionAmong(call, call.operand(0), keys) + 1, 0);
}

Formula importArrayFeatureExtractor(const Call &call) {
  TW_TRY(checkRankAtLeast(call.input(0), 1, "the input"));
  Formula indices = call.operand(1).reshape(typeOf(call.input(1)).getNumElements());
  Formula picked = call.operand(0).take(indices, -1);
  return call.rank() == 1 ? picked.insertAxes(0) : picked;
}

/// Each input is cut, or filled with zeros, to its stated width.
Formula importFeatureVectorizer(const Call &call) {
  SmallVector<int64_t> widths = call.integers("inputdimensions");
  if (widths.size() != call.inputs.size() || *llvm::min_element(widths) < 0)
    return invalid("needs a width in inputdimensions for each of its {} inputs",
                   call.inputs.size());
  SmallVector<Formula> parts;
  for (auto [input, width] : llvm::zip_equal(call.inputs, widths)) {
    ArrayRef<Expr> shape = shapeOf(input);
    Expr rows = shape.size() > 1 ? shape[0] : 1;
    Expr given = product(shape.drop_front(shape.size() > 1 ? 1 : 0));
    parts.push_back(Formula(call.graph, input)
                        .to(DType::F32)
                        .reshape({rows, given})
                        .then(&GraphBuilder::pad, call.graph.scalar(DType::F32, 0), Shape(2, 0),
                              Shape{0, saturate(width) - given}));
  }
  return Formula::concat(parts, 1);
}

/// Labels of text become rows of UTF-8 bytes, with zeros behind the shorter ones.
Formula labelsOf(const Call &call) {
  const Attribute *labels = call.node.find("classlabels_strings");
  if (!labels || labels->texts.empty())
    return tableOf(call, "classlabels_int64s");
  int64_t width = 0;
  for (const std::string &text : labels->texts)
    width = std::max(width, std::ssize(text));
  Tensor bytes = TW_TRY(Tensor::zeros(DType::U8, {std::ssize(labels->texts), width}));
  for (auto [row, text] : llvm::enumerate(labels->texts))
    llvm::copy(text, bytes.elements<uint8_t>().begin() + row * width);
  return {call.graph, call.graph.constant(bytes)};
}

/// The scores as they are, and the labels. `unzipOutputs` gives the node its second output.
Expected<Results> importZipMap(const Call &call) {
  Value labels = TW_TRY(labelsOf(call));
  Value scores = TW_TRY(rowsOf(call));
  return Results({TW_TRY(shaped(call.graph, scores, {shapeOf(scores)[0], shapeOf(labels)[0]},
                                "the scores of its labels")),
                  labels});
}

} // namespace

std::vector<Operator> featureOperators() {
  std::vector<AttributeRule> encoder{
      {"keys_floats", Attribute::Floats},   {"keys_int64s", Attribute::Ints},
      {"values_floats", Attribute::Floats}, {"values_int64s", Attribute::Ints},
      {"default_float", Attribute::Float},  {"default_int64", Attribute::Int},
      {"default_string", Attribute::String}};
  for (StringRef name : {"keys_tensor", "values_tensor", "default_tensor"})
    encoder.push_back(since(4, {name, Attribute::Tensor}));
  return {
      {"ai.onnx.ml.Scaler",
       1,
       1,
       importScaler,
       {{"offset", Attribute::Floats}, {"scale", Attribute::Floats}}},
      {"ai.onnx.ml.Normalizer", 1, 1, importNormalizer, {choice("norm", {"MAX", "L1", "L2"})}},
      {"ai.onnx.ml.Imputer",
       1,
       1,
       importImputer,
       {{"imputed_value_floats", Attribute::Floats},
        {"imputed_value_int64s", Attribute::Ints},
        {"replaced_value_float", Attribute::Float},
        {"replaced_value_int64", Attribute::Int}}},
      {"ai.onnx.ml.Binarizer", 1, 1, importBinarizer, {{"threshold", Attribute::Float}}},
      {"ai.onnx.ml.OneHotEncoder",
       1,
       1,
       importOneHotEncoder,
       {required({"cats_int64s", Attribute::Ints}), {"zeros", Attribute::Int}}},
      {"ai.onnx.ml.LabelEncoder", 2, 1, importLabelEncoder, encoder},
      {"ai.onnx.ml.ArrayFeatureExtractor", 1, 2, importArrayFeatureExtractor},
      {"ai.onnx.ml.FeatureVectorizer",
       1,
       {1, Count::any},
       importFeatureVectorizer,
       {required({"inputdimensions", Attribute::Ints})}},
      {"ai.onnx.ml.ZipMap",
       1,
       1,
       importZipMap,
       {{"classlabels_int64s", Attribute::Ints}, {"classlabels_strings", Attribute::Strings}},
       {1, 2}},
  };
}

} // namespace tw::onnx
