#include "codegen/jit/Bridge.h"

namespace tw::jit {

static_assert(static_cast<int>(ErrorKind::Model) == TW_ERROR_MODEL &&
              static_cast<int>(ErrorKind::Input) == TW_ERROR_INPUT &&
              static_cast<int>(ErrorKind::Usage) == TW_ERROR_USAGE &&
              static_cast<int>(ErrorKind::System) == TW_ERROR_SYSTEM &&
              static_cast<int>(ErrorKind::Internal) == TW_ERROR_INTERNAL &&
              static_cast<int>(ErrorKind::Cancelled) == TW_ERROR_CANCELLED);

rt::Failure toFailure(Error error) {
  if (!error)
    return nullptr;
  CompileError taken = takeError(std::move(error));
  return rt::fail(static_cast<tw_error_kind>(taken.kind), "{}", taken.text);
}

Error toError(rt::Failure failure) {
  if (!failure)
    return Error::success();
  return makeError(static_cast<ErrorKind>(failure->kind), "{}", failure->message);
}

Expected<Tensor> toTensor(const tw_tensor &tensor) {
  return Tensor::copyOf(static_cast<DType>(tensor.dtype), {tensor.shape, tensor.rank}, tensor.data);
}

static std::vector<rt::TensorInfo::Dim> describe(ArrayRef<Expr> shape, const DimValues &fixed) {
  std::vector<rt::TensorInfo::Dim> dims;
  for (const Expr &declared : shape) {
    Expr dim = declared.withDims(fixed);
    if (std::optional<int64_t> size = dim.asConstant())
      dims.push_back({.size = *size});
    else if (std::optional<StringRef> name = dim.asSymbol())
      dims.push_back({.name = name->str()});
    else
      dims.push_back({.name = dim.str()});
  }
  return dims;
}

static std::vector<rt::TensorInfo> describe(mlir::ArrayAttr names, mlir::ValueRange values) {
  std::vector<rt::TensorInfo> tensors;
  for (auto [name, value] : llvm::zip_equal(names.getAsValueRange<mlir::StringAttr>(), values))
    tensors.push_back(
        {name.str(), static_cast<tw_dtype>(dtypeOf(value)), describe(shapeOf(value), {})});
  return tensors;
}

rt::Signature signatureOf(GraphOp graph) {
  OutputOp output = graph.getOutput();
  return {describe(graph.getInputNames(), graph.getBody().getArguments()),
          describe(output.getNames(), output.getValues())};
}

rt::Signature signatureOf(const onnx::Model &model, const Specialization &fixed) {
  DimValues dims = fixed.dims;
  for (const onnx::Port &port : model.inputs()) {
    auto binding = fixed.bindings.find(port.name);
    if (binding == fixed.bindings.end() || !port.shape)
      continue;
    for (auto [dim, size] : llvm::zip(*port.shape, binding->second.shape))
      if (std::optional<StringRef> name = dim.asSymbol())
        dims[*name] = size;
  }

  auto withoutShape = [](const onnx::Port &port) {
    return rt::TensorInfo{port.name, port.dtype ? static_cast<tw_dtype>(*port.dtype) : 0};
  };
  std::vector<rt::TensorInfo> inputs;
  for (const onnx::Port &port : model.inputs()) {
    if (fixed.bindings.contains(port.name))
      continue;
    inputs.push_back(withoutShape(port));
    if (port.shape)
      inputs.back().dims = describe(*port.shape, dims);
  }
  std::vector<rt::TensorInfo> outputs;
  llvm::transform(model.outputs(), std::back_inserter(outputs), withoutShape);
  return {std::move(inputs), std::move(outputs)};
}

} // namespace tw::jit
