// Between the compiler's types and those of the runtime and the C API.

#pragma once

#include "codegen/driver/Source.h"
#include "runtime/core/Signature.h"

namespace tw::jit {

/// A null failure is success.
rt::Failure toFailure(Error error);
Error toError(rt::Failure failure);
template <typename T>
Expected<T> toExpected(rt::FailureOr<T> result) {
  if (result.failure)
    return toError(std::move(result.failure));
  return std::move(result.value);
}

/// A copy of a well-formed tensor.
Expected<Tensor> toTensor(const tw_tensor &tensor);

rt::Signature signatureOf(GraphOp graph);
/// For a model that cannot be imported yet: what it declares, less what `fixed` takes away. The
/// declared shapes of outputs are only hints, and are left out.
Expected<rt::Signature> signatureOf(const onnx::Model &model, const Specialization &fixed);
/// The optional inputs that `fixed` does not bind, as a signature without outputs.
rt::Signature optionalInputsOf(const onnx::Model &model, const Specialization &fixed);

} // namespace tw::jit
