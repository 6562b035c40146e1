#include "runtime/core/Program.h"

#include "runtime/core/Shapes.h"
#include "runtime/core/Signature.h"
#include "runtime/core/Sizes.h"

#include <algorithm>

namespace tw::rt {
namespace {

bool overlap(const void *first, int64_t firstBytes, const void *second, int64_t secondBytes) {
  auto firstStart = reinterpret_cast<uintptr_t>(first);
  auto secondStart = reinterpret_cast<uintptr_t>(second);
  return std::max(firstStart, secondStart) <
         std::min(firstStart + firstBytes, secondStart + secondBytes);
}

/// Valid until the next call.
tw_tensor describeOutput(const TensorSpec &spec, Workspace &workspace) {
  workspace.shape.clear();
  for (SizeRef dim : spec.dims)
    workspace.shape.push_back(workspace.sizes[dim]);
  return {spec.name.c_str(), spec.dtype, spec.dims.size(), workspace.shape.data(), nullptr};
}

Failure checkDisjoint(const Executable &executable, const Workspace &workspace, size_t index) {
  auto overlapsOutput = [&](const void *data, int64_t bytes) {
    return overlap(workspace.outputs[index], workspace.outputBytes[index], data, bytes);
  };
  auto clash = [&](const char *role, const TensorSpec &other) {
    return fail(TW_ERROR_INPUT, "the memory for output \"{}\" overlaps {} \"{}\"",
                executable.outputs[index].name, role, other.name);
  };
  for (size_t input = 0; input < workspace.inputs.size(); ++input)
    if (overlapsOutput(workspace.inputs[input]->data,
                       bytesOf(*workspace.inputs[input]).value_or(0)))
      return clash("input", executable.inputs[input]);
  for (size_t other = 0; other < index; ++other)
    if (overlapsOutput(workspace.outputs[other], workspace.outputBytes[other]))
      return clash("output", executable.outputs[other]);
  return nullptr;
}

Failure sizeOutputs(const Executable &executable, Workspace &workspace) {
  workspace.outputBytes.clear();
  for (const TensorSpec &spec : executable.outputs) {
    std::optional<int64_t> bytes = bytesOf(describeOutput(spec, workspace));
    if (!bytes)
      return impossibleSize(executable, workspace.sizes);
    workspace.outputBytes.push_back(*bytes);
  }
  return nullptr;
}

} // namespace

Failure Program::run(const Call &call) const {
  Workspace &workspace = call.workspace;
  TW_RT_TRY(evaluateSizes(*executable, workspace.inputs, workspace.sizes));
  TW_RT_TRY(sizeOutputs(*executable, workspace));
  if (!call.shapes)
    return execute(call);
  for (size_t index = 0; index < executable->outputs.size(); ++index)
    call.shapes->add(describeOutput(executable->outputs[index], workspace),
                     workspace.outputBytes[index]);
  return nullptr;
}

Failure obtainOutputs(const Executable &executable, const Call &call) {
  Workspace &workspace = call.workspace;
  for (size_t index = workspace.outputs.size(); index < executable.outputs.size(); ++index) {
    tw_tensor output = describeOutput(executable.outputs[index], workspace);
    int64_t bytes = workspace.outputBytes[index];
    void *data = nullptr;
    if (!call.allocate(call.user, index, &output, bytes, &data) || (!data && bytes > 0))
      return fail(TW_ERROR_USAGE, "the caller gave no memory for output \"{}\", which is {}",
                  output.name, typeTextOf(output));
    workspace.outputs.push_back(data);
    TW_RT_TRY(checkDisjoint(executable, workspace, index));
  }
  return nullptr;
}

Failure failureOf(const Fault &fault, const Launch &launch) {
  const FaultSite &site = launch.faultSites[fault.site - 1];
  std::string place = site.node.empty() ? fmt::format("kernel \"{}\"", launch.kernel)
                                        : fmt::format("node \"{}\"", site.node);
  if (!site.cause.empty())
    return fail(TW_ERROR_INPUT, "{}: {}", place, site.cause);
  if (fault.size == 0)
    return fail(TW_ERROR_INPUT, "{}: index {} is out of range for an empty axis", place,
                fault.index);
  return fail(TW_ERROR_INPUT, "{}: index {} is out of range [{}, {}] for an axis of size {}", place,
              fault.index, -fault.size, fault.size - 1, fault.size);
}

Failure failureOnGpu(Fault fault, const Executable &executable) {
  for (const Launch &launch : executable.launches) {
    if (fault.site > 0 && fault.site <= std::ssize(launch.faultSites))
      return failureOf(fault, launch);
    fault.site -= std::ssize(launch.faultSites);
  }
  return fail(TW_ERROR_INTERNAL, "a GPU's kernel reported a fault that none has");
}

} // namespace tw::rt
