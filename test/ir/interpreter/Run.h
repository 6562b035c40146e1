// Runs IR text through the interpreter.

#pragma once

#include "ir/dialect/Context.h"
#include "ir/interpreter/Interpreter.h"

#include <gmock/gmock.h>

namespace tw::interpreter {

template <typename T>
Tensor tensorOf(DType dtype, ArrayRef<int64_t> shape, const std::vector<T> &elements) {
  Tensor tensor = llvm::cantFail(Tensor::zeros(dtype, shape));
  llvm::copy(elements, tensor.elements<T>().begin());
  return tensor;
}

inline Tensor floats(ArrayRef<int64_t> shape, const std::vector<float> &elements) {
  return tensorOf(DType::F32, shape, elements);
}

inline Tensor integers(ArrayRef<int64_t> shape, const std::vector<int64_t> &elements) {
  return tensorOf(DType::I64, shape, elements);
}

inline Expected<SmallVector<Tensor>> run(StringRef text, ArrayRef<Tensor> inputs) {
  Context context;
  Expected<mlir::OwningOpRef<ModuleOp>> module = context.parse(text, "test.mlir");
  if (!module)
    return module.takeError();
  return interpret(**module, inputs);
}

/// The elements of all outputs, one after the other.
template <typename T = float>
std::vector<T> resultOf(StringRef text, ArrayRef<Tensor> inputs = {}) {
  Expected<SmallVector<Tensor>> outputs = run(text, inputs);
  std::vector<T> elements;
  if (!outputs)
    ADD_FAILURE() << llvm::toString(outputs.takeError());
  else
    for (const Tensor &output : *outputs)
      llvm::append_range(elements, output.elements<T>());
  return elements;
}

inline std::string errorOf(ErrorKind kind, StringRef text, ArrayRef<Tensor> inputs) {
  Expected<SmallVector<Tensor>> outputs = run(text, inputs);
  if (outputs)
    return "no error";
  CompileError error = takeError(outputs.takeError());
  EXPECT_EQ(error.kind, kind);
  return error.text;
}

} // namespace tw::interpreter
