// A model's graph for one set of inputs, for the commands that look inside the compiler.

#pragma once

#include "tools/cli/CompiledModel.h"

namespace tw::cli {

struct Instance {
  /// The graph is symbolic, unless these inputs decide a rank or break one of its guards.
  static Expected<Instance> load(StringRef path, Specialization fixed, const NamedTensors &inputs);

  mlir::OwningOpRef<ModuleOp> copy() const { return module.get().clone(); }
  /// The outputs of a graph that has the same inputs.
  Expected<SmallVector<Tensor>> compileAndRun(const Options &options, ModuleOp variant) const;

  Source source;
  std::unique_ptr<Context> context;
  /// As it was imported.
  mlir::OwningOpRef<ModuleOp> module;
  /// In the graph's order.
  SmallVector<Tensor> inputs;
  DimValues dims;
  /// Why no one graph serves all inputs, if none does.
  std::string dependence;
};

/// Makes `values` the graph's outputs, named by their numbers.
void setOutputs(GraphOp graph, ArrayRef<Value> values);

} // namespace tw::cli
