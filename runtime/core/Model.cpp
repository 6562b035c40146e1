#include "runtime/core/Model.h"

namespace tw::rt {

static thread_local Route threadsLastRoute;

const Route &lastRoute() { return threadsLastRoute; }

/// Sets the workspace's `hostInputs`.
static Failure locateInputs(GpuStreams &streams, const Signature &signature, Workspace &workspace) {
  workspace.inputCopies.resize(workspace.inputs.size());
  workspace.hostInputs.clear();
  for (size_t index = 0; index < workspace.inputs.size(); ++index) {
    tw_tensor &input = workspace.inputCopies[index] = *workspace.inputs[index];
    bool isOnGpu = false;
    if (int64_t bytes = bytesOf(input).value_or(0); bytes > 0)
      if (Failure failure =
              streams.locate(input.data, bytes, "input", signature.inputs()[index].name, isOnGpu))
        return failure;
    if (isOnGpu)
      input.data = nullptr;
    workspace.hostInputs.push_back(&input);
  }
  return nullptr;
}

Failure Model::run(std::span<const tw_tensor> inputs, const Request &request) {
  const Enqueueing *enqueueing = request.enqueueing;
  WorkspacePool::Lease lease =
      enqueueing ? workspaces.takeFor(enqueueing->stream) : workspaces.take();
  if (Failure failure =
          signature.match(inputs, /*needsData=*/!request.shapes, lease.workspace.inputs))
    return runUnmatched(inputs, request, std::move(failure));
  if (enqueueing)
    if (Failure failure = locateInputs(enqueueing->streams, signature, lease.workspace))
      return failure;
  lease.workspace.outputs.clear();
  Route route;
  Failure failure = dispatch({request, lease.workspace, threads, route});
  if (!failure && !request.shapes)
    threadsLastRoute = std::move(route);
  return failure;
}

Failure Model::findStreams(GpuStreams *&streams) const {
  Gpu *device = gpu();
  streams = device ? device->streams() : nullptr;
  if (!streams)
    return fail(TW_ERROR_USAGE,
                "device memory and streams need a model on a CUDA device, but this one runs on {}",
                device ? device->info.device : "the CPU");
  return device->checkUsable();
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
