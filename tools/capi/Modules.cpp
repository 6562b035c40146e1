// The modules of tenweld/gradient.h. Each call imports the model anew, straight into the caller's
// graph, so it sees the caller's shapes.

#include "ir/frontend/onnx/ImportInto.h"
#include "ir/frontend/onnx/ModelData.h"
#include "tenweld/gradient.h"
#include "tools/capi/Compile.h"
#include "tools/capi/GraphState.h"

using namespace tw;
using namespace tw::graph;

struct tw_module {
  explicit tw_module(onnx::Model model) : model(std::move(model)) {}

  /// Guards the model's blobs.
  std::mutex mutex;
  onnx::Model model;
  /// They point into the model and into `elements`.
  std::vector<tw_tensor> weights;
  std::vector<Bytes> elements;
};

static Expected<std::unique_ptr<tw_module>> read(Expected<Source> opened) {
  Source source = TW_TRY(std::move(opened));
  const std::optional<onnx::Model> &model = source.onnxModel();
  if (!model)
    return misuse("a module is read from ONNX, whose weights have names; read IR text as a graph");
  auto module = std::make_unique<tw_module>(*model);
  TW_TRY(module->model.detach());
  for (const onnx::StoredTensor &stored : module->model.graph().body.initializers) {
    std::optional<DType> dtype = dtypeNumbered(stored.elementType);
    if (!dtype || !isFloat(*dtype) || stored.shape.empty())
      continue;
    const Bytes &bytes = module->elements.emplace_back(TW_TRY(stored.blob->own()));
    module->weights.push_back({stored.name.c_str(), static_cast<tw_dtype>(*dtype),
                               stored.shape.size(), stored.shape.data(), bytes.get()});
  }
  return module;
}

tw_error *tw_module_read_file(const char *path, tw_module **module) {
  return jit::createObject(module, "module", [&] { return read(jit::openFile(path)); });
}

tw_error *tw_module_read_onnx(const void *bytes, size_t size, tw_module **module) {
  return jit::createObject(module, "module", [&] { return read(jit::openOnnx(bytes, size)); });
}

void tw_module_free(tw_module *module) { delete module; }

static const char *nameAt(ArrayRef<onnx::Port> ports, size_t index) {
  return index < ports.size() ? ports[index].name.c_str() : nullptr;
}

const char *tw_module_input_name(const tw_module *module, size_t index) {
  return module ? nameAt(module->model.inputs(), index) : nullptr;
}

const char *tw_module_output_name(const tw_module *module, size_t index) {
  return module ? nameAt(module->model.outputs(), index) : nullptr;
}

const tw_tensor *tw_module_weight(const tw_module *module, size_t index) {
  return module ? rt::elementOrNull(module->weights, index) : nullptr;
}

/// Compiling packs a blob, and graphs may be compiled at the same time, so each gets its own.
static Error unshareBlobs(mlir::Block &body, mlir::Block::iterator first) {
  SmallVector<WeightOp> weights;
  body.walk(first, body.end(), [&](WeightOp weight) { weights.push_back(weight); });
  for (WeightOp weight : weights) {
    BlobRef shared = weight.getBlob();
    weight.setBlobAttr(
        BlobAttr::get(weight.getContext(), Blob::inMemory(TW_TRY(shared->read()), shared->size())));
  }
  return Error::success();
}

tw_error *tw_module_call(tw_module *module, const char *const *names, tw_value *const *values,
                         size_t count, tw_value **results) {
  auto body = [&](GraphBuilder &builder) -> Expected<Terms> {
    if (!module)
      return misuse("the module is null");
    llvm::StringMap<Value> given;
    for (auto [name, value] :
         llvm::zip_equal(TW_TRY(listOf(names, count, "names")), ArrayRef(values, count)))
      if (!name || !given.try_emplace(name, value->value).second)
        return misuse("each value needs a name of its own");

    std::scoped_lock lock(module->mutex);
    mlir::Block &block = *builder.unchecked().getBlock();
    Operation *before = block.empty() ? nullptr : &block.back();
    Expected<SmallVector<Value>> outputs = onnx::importInto(builder, module->model, given);
    Error unshared = unshareBlobs(block, before ? std::next(before->getIterator()) : block.begin());
    if (Error error = llvm::joinErrors(outputs.takeError(), std::move(unshared)))
      return error;
    return Terms(outputs->begin(), outputs->end());
  };
  return buildMany("module", operandsOf(values, count), results,
                   module ? module->model.outputs().size() : 0, body);
}
