#include "runtime/Model.h"

namespace tw::rt {

static thread_local Route threadsLastRoute;

const Route &lastRoute() { return threadsLastRoute; }

Failure Model::run(std::span<const tw_tensor> inputs, tw_output_allocator allocate, void *user,
                   Profile *profile) {
  WorkspacePool::Lease lease = workspaces.take();
  if (Failure failure = signature.match(inputs, lease.workspace.inputs))
    return failure;
  lease.workspace.outputs.clear();
  Route route;
  Failure failure = dispatch({lease.workspace, threads, allocate, user, profile, route});
  if (!failure)
    threadsLastRoute = std::move(route);
  return failure;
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

static Signature signatureOf(const Executable &executable) {
  return {describe(executable, executable.inputs), describe(executable, executable.outputs)};
}

PlainModel::PlainModel(ProgramRef program, size_t threads, std::string deviceName)
    : Model(signatureOf(*program->executable), threads, std::move(deviceName)),
      program(std::move(program)) {}

} // namespace tw::rt
