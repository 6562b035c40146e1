#include "codegen/driver/Bridge.h"

#include "ir/frontend/onnx/ImportInputs.h"
#include "ir/support/Try.h"
#include "passes/target/Target.h"
#include "runtime/core/Executable.h"

namespace tw::jit {

// The driver casts between these types.
static_assert(static_cast<int>(ErrorKind::Model) == TW_ERROR_MODEL &&
              static_cast<int>(ErrorKind::Input) == TW_ERROR_INPUT &&
              static_cast<int>(ErrorKind::Usage) == TW_ERROR_USAGE &&
              static_cast<int>(ErrorKind::System) == TW_ERROR_SYSTEM &&
              static_cast<int>(ErrorKind::Internal) == TW_ERROR_INTERNAL &&
              static_cast<int>(ErrorKind::Cancelled) == TW_ERROR_CANCELLED);
static_assert(static_cast<int>(GpuTarget::Ptx) == rt::GpuImage::Ptx &&
              static_cast<int>(GpuTarget::SpirV) == rt::GpuImage::SpirV &&
              static_cast<int>(GpuTarget::OpenClC) == rt::GpuImage::OpenClC);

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

static rt::TensorInfo describe(StringRef name, std::optional<DType> dtype,
                               std::optional<ArrayRef<Expr>> shape, const DimValues &fixed = {}) {
  rt::TensorInfo info{name.str(), dtype ? static_cast<tw_dtype>(*dtype) : 0};
  if (!shape)
    return info;
  std::vector<rt::TensorInfo::Dim> &dims = info.dims.emplace();
  for (const Expr &declared : *shape) {
    Expr dim = declared.withDims(fixed);
    if (std::optional<int64_t> size = dim.asConstant())
      dims.push_back({.size = *size});
    else if (std::optional<StringRef> symbol = dim.asSymbol())
      dims.push_back({.name = symbol->str()});
    else
      dims.push_back({.name = dim.str()});
  }
  return info;
}

static std::vector<rt::TensorInfo> describe(mlir::ArrayAttr names, mlir::ValueRange values) {
  std::vector<rt::TensorInfo> tensors;
  for (auto [name, value] : llvm::zip_equal(names.getAsValueRange<mlir::StringAttr>(), values))
    tensors.push_back(describe(name, dtypeOf(value), shapeOf(value)));
  return tensors;
}

rt::Signature signatureOf(GraphOp graph) {
  OutputOp output = graph.getOutput();
  return {describe(graph.getInputNames(), graph.getBody().getArguments()),
          describe(output.getNames(), output.getValues())};
}

Expected<rt::Signature> signatureOf(const onnx::Model &model, const Specialization &fixed) {
  onnx::ImportOptions options = fixed.importOptions();
  SmallVector<onnx::Input> declared = TW_TRY(onnx::applyOptions(model, options));
  std::vector<rt::TensorInfo> inputs;
  for (const onnx::Input &input : declared)
    if (input.isInSignature)
      inputs.push_back(describe(input.name, input.dtype, input.shape));
  std::vector<rt::TensorInfo> outputs;
  for (const onnx::Port &port : model.outputs())
    outputs.push_back(describe(port.name, port.dtype, std::nullopt));
  return rt::Signature(std::move(inputs), std::move(outputs));
}

rt::Signature optionalInputsOf(const onnx::Model &model, const Specialization &fixed) {
  std::vector<rt::TensorInfo> inputs;
  for (const onnx::Port &port : model.optionalInputs())
    if (!fixed.bindings.contains(port.name))
      inputs.push_back(describe(port.name, port.dtype, port.shape, fixed.dims));
  return {std::move(inputs), {}};
}

} // namespace tw::jit
