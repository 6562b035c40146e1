// Adds the gradients of one output, which has a single element, to the graph's outputs.
//
//   %0 = tw.map sin %x : f32                    %0 = tw.map sin %x : f32
//   tw.output ["y"] %0 : f32            =>      %1 = tw.map cos %x : f32
//                                               tw.output ["y", "dy/dx"] %0, %1 : f32, f32
//
// ir/frontend/gradient has the rules. The pass comes before all others, since those drop each
// `tw.detach`.

#include "ir/frontend/gradient/Gradient.h"

#include "ir/dialect/Context.h"
#include "passes/pipeline/Passes.h"

namespace tw {

#define GEN_PASS_DEF_GRADIENT
#include "passes/pipeline/Passes.h.inc"

namespace {

SmallVector<StringRef> namesIn(mlir::ArrayAttr names) {
  return llvm::to_vector(names.getAsValueRange<mlir::StringAttr>());
}

Expected<Value> findNamed(ArrayRef<StringRef> names, mlir::ValueRange values, StringRef name,
                          StringRef kind) {
  for (auto [known, value] : llvm::zip_equal(names, values))
    if (known == name)
      return value;
  return makeError(ErrorKind::Usage, "the graph has no {} \"{}\"", kind, name);
}

struct Gradient : impl::GradientBase<Gradient> {
  using GradientBase::GradientBase;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (!graphOf(module))
      return;
    Expected<mlir::OwningOpRef<ModuleOp>> result = withGradients(module.clone());
    if (!result) {
      reportError(graphOf(module).getLoc(), result.takeError());
      return signalPassFailure();
    }
    module.getBodyRegion().takeBody((*result)->getBodyRegion());
  }

  Expected<mlir::OwningOpRef<ModuleOp>> withGradients(mlir::OwningOpRef<ModuleOp> module) {
    GraphOp graph = graphOf(*module);
    SmallVector<StringRef> inputNames = namesIn(graph.getInputNames());
    SmallVector<StringRef> names = namesIn(graph.getOutput().getNames());
    SmallVector<Value> outputs(graph.getOutput().getValues());
    StringRef outputName = of.empty() && !names.empty() ? names.front() : StringRef(of);
    Value output = TW_TRY(findNamed(names, outputs, outputName, "output"));

    SmallVector<Value> inputs;
    for (StringRef name : wrt.empty() ? inputNames : llvm::to_vector_of<StringRef>(wrt)) {
      Value input = TW_TRY(findNamed(inputNames, graph.getBody().getArguments(), name, "input"));
      if (wrt.empty() && !isFloat(dtypeOf(input)))
        continue;
      inputs.push_back(input);
      names.push_back(mlir::StringAttr::get(&getContext(), "d" + outputName + "/d" + name));
    }

    GraphBuilder builder(&getContext());
    builder.adopt(std::move(module));
    outputs.append(TW_TRY(gradients(builder, output, Value(), inputs)));
    return builder.finish(names, outputs);
  }
};

} // namespace
} // namespace tw
