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
    const char *name = signature.inputs()[index].name;
    if (int64_t bytes = bytesOf(input).value_or(0); bytes > 0)
      if (TW_RT_TRY(streams.isOnGpu(input.data, bytes, "input", name)))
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
    TW_RT_TRY(locateInputs(enqueueing->streams, signature, lease.workspace));
  lease.workspace.outputs.clear();
  lease.workspace.obtainedBytes.clear();
  lease.workspace.overwrites.clear();
  Route route;
  Draws draws(*seed);
  Failure failure = dispatch({request, lease.workspace, threads, route, draws});
  if (!failure && !request.shapes)
    threadsLastRoute = std::move(route);
  return failure;
}

} // namespace tw::rt
