#include "runtime/Model.h"

namespace tw::rt {

Failure Model::run(std::span<const tw_tensor> inputs, tw_output_allocator allocate, void *user,
                   Profile *profile) {
  WorkspacePool::Lease lease = workspaces.take();
  if (Failure failure = signature.match(inputs, lease.workspace.inputs))
    return failure;
  return dispatch({lease.workspace, threads, allocate, user, profile});
}

static TensorInfo::Dim describe(const Executable &executable, SizeRef size) {
  if (size < executable.symbols.size())
    return {.name = executable.symbols[size]};
  const SizeOp &op = executable.sizeOps[size - executable.symbols.size()];
  return {.size = op.kind == SizeOp::Constant ? op.constant : -1};
}

static std::vector<TensorInfo> describe(const Executable &executable,
                                        std::span<const TensorSpec> specs) {
  std::vector<TensorInfo> tensors;
  for (const TensorSpec &spec : specs) {
    std::vector<TensorInfo::Dim> dims;
    dims.reserve(spec.dims.size());
    for (SizeRef size : spec.dims)
      dims.push_back(describe(executable, size));
    tensors.push_back({spec.name, spec.dtype, std::move(dims)});
  }
  return tensors;
}

PlainModel::PlainModel(std::shared_ptr<const Executable> executable, size_t threads)
    : Model({describe(*executable, executable->inputs), describe(*executable, executable->outputs)},
            threads),
      executable(std::move(executable)) {}

} // namespace tw::rt
