// Fuzzes the way from the bytes of an ONNX file to verified IR. An internal error counts as a
// crash.

#include "ir/frontend/onnx/Importer.h"
#include "test/fuzz/Fuzzer.h"

namespace tw::onnx {
namespace {

/// Gives the importer what it asks for, as the JIT does at a call.
Error supply(const Model &model, const Imported &needs, ImportOptions &options) {
  constexpr int64_t namedSize = 2;
  for (const Port &port : model.inputs()) {
    SmallVector<int64_t, 4> shape;
    for (const Expr &dim : port.shape.value_or(Shape{namedSize}))
      shape.push_back(dim.asConstant().value_or(namedSize));
    if (llvm::is_contained(needs.neededShapes, port.name))
      options.shapes[port.name] = shape;
    if (llvm::is_contained(needs.neededValues, port.name))
      if (Error error = Tensor::zeros(port.dtype.value_or(DType::F32), shape)
                            .moveInto(options.values[port.name]))
        return error;
  }
  return Error::success();
}

Error importBytes(StringRef bytes) {
  Expected<Model> model = Model::read(bytes, "fuzz");
  if (!model)
    return model.takeError();
  Context context;
  for (ImportOptions options;;) {
    Expected<Imported> imported = import(context, *model, options);
    if (!imported || imported->module)
      return imported.takeError();
    if (Error error = supply(*model, *imported, options))
      return error;
  }
}

} // namespace
} // namespace tw::onnx

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (llvm::Error error = tw::onnx::importBytes({reinterpret_cast<const char *>(data), size})) {
    tw::CompileError cause = tw::takeError(std::move(error));
    if (cause.kind == tw::ErrorKind::Internal) {
      llvm::errs() << "SUMMARY: internal error: " << cause.text << "\n";
      std::abort();
    }
  }
  return 0;
}
