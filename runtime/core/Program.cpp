#include "runtime/core/Program.h"

#include "runtime/core/Shapes.h"
#include "runtime/core/Signature.h"
#include "runtime/core/Sizes.h"
#include "runtime/core/State.h"

#include <algorithm>

namespace tw::rt {
namespace {

bool overlap(const void *first, int64_t firstBytes, const void *second, int64_t secondBytes) {
  auto firstStart = reinterpret_cast<uintptr_t>(first);
  auto secondStart = reinterpret_cast<uintptr_t>(second);
  return first && second &&
         std::max(firstStart, secondStart) <
             std::min(firstStart + firstBytes, secondStart + secondBytes);
}

/// Valid until the next call.
tw_tensor describeOutput(const TensorSpec &spec, Workspace &workspace) {
  workspace.shape.clear();
  for (SizeRef dim : spec.dims)
    workspace.shape.push_back(workspace.sizes[dim]);
  return {spec.name.c_str(), spec.dtype, spec.dims.size(), workspace.shape.data(), nullptr};
}

/// An output may have exactly the memory of an input, and must not otherwise overlap anything.
Failure checkDisjoint(const Executable &executable, const Call &call, size_t index) {
  Workspace &workspace = call.workspace;
  auto overlapsOutput = [&](const void *data, int64_t bytes) {
    return overlap(workspace.outputs[index], workspace.outputBytes[index], data, bytes);
  };
  auto clash = [&](const char *role, const TensorSpec &other) {
    return fail(TW_ERROR_INPUT, "the memory for output \"{}\" overlaps {} \"{}\"",
                executable.outputs[index].name, role, other.name);
  };
  for (size_t input = 0; input < workspace.inputs.size(); ++input) {
    const void *data = workspace.inputs[input]->data;
    int64_t bytes = bytesOf(*workspace.inputs[input]).value_or(0);
    if (!overlapsOutput(data, bytes))
      continue;
    auto found = std::ranges::find_if(executable.takeovers, [&](const Takeover &takeover) {
      return takeover.input == input && takeover.output == index;
    });
    const Takeover *takeover = found == executable.takeovers.end() ? nullptr : &*found;
    if (data != workspace.outputs[index] || bytes != workspace.outputBytes[index] ||
        (call.enqueueing && !takeover))
      return clash("input", executable.inputs[input]);
    workspace.overwrites.push_back({input, takeover});
  }
  for (size_t other = 0; other < index; ++other)
    if (overlapsOutput(workspace.outputs[other], workspace.outputBytes[other]))
      return clash("output", executable.outputs[other]);
  return nullptr;
}

/// The outputs' shapes if the inputs' shapes alone decide them, and otherwise null.
const std::vector<TensorSpec> *earlyOutputsOf(const Executable &executable) {
  auto isInputDim = [&](SizeRef size) {
    return std::ranges::any_of(executable.inputs, [&](const TensorSpec &input) {
      return std::ranges::count(input.dims, size) > 0;
    });
  };
  size_t symbols = executable.symbols.size();
  auto isEarly = [&](SizeRef size) {
    return size < symbols ? isInputDim(size) : size - symbols < executable.firstSpan().sizeOps.end;
  };
  const std::vector<TensorSpec> *found = nullptr;
  for (const Stretch &stretch : executable.stretches) {
    if (!stretch.outputs)
      continue;
    if (found &&
        !std::ranges::equal(*found, *stretch.outputs, {}, &TensorSpec::dims, &TensorSpec::dims))
      return nullptr;
    found = &*stretch.outputs;
  }
  bool areEarly = found && std::ranges::all_of(*found, [&](const TensorSpec &spec) {
                    return std::ranges::all_of(spec.dims, isEarly);
                  });
  return areEarly ? found : nullptr;
}

} // namespace

Failure sizeOutputs(const Executable &executable, std::span<const TensorSpec> specs,
                    Workspace &workspace) {
  workspace.outputSpecs = specs;
  workspace.outputBytes.clear();
  for (const TensorSpec &spec : specs) {
    std::optional<int64_t> bytes = bytesOf(describeOutput(spec, workspace));
    if (!bytes)
      return absurdSize(executable, workspace.sizes, fmt::format("output \"{}\"", spec.name),
                        spec.dims, -1, 0);
    workspace.outputBytes.push_back(*bytes);
  }
  return nullptr;
}

Failure Program::run(const Call &call) const {
  Workspace &workspace = call.workspace;
  if (call.state && &forStates() != this)
    return forStates().run(call);
  int64_t room = call.state ? TW_RT_TRY(call.state->layOutFor(*executable, gpu())) : 0;
  TW_RT_TRY(evaluateSizes(*executable, workspace.inputs, workspace.sizes, room));
  call.draws.rewind();
  if (executable->stretches.empty())
    TW_RT_TRY(sizeOutputs(*executable, executable->outputs, workspace));
  if (!call.shapes)
    return execute(call);
  if (const std::vector<TensorSpec> *specs = earlyOutputsOf(*executable))
    TW_RT_TRY(sizeOutputs(*executable, *specs, workspace));
  else if (!executable->stretches.empty())
    TW_RT_TRY(execute(call));
  for (size_t index = 0; index < executable->outputs.size(); ++index)
    call.shapes->add(describeOutput(workspace.outputSpecs[index], workspace),
                     workspace.outputBytes[index]);
  return nullptr;
}

Failure obtainOutputs(const Executable &executable, const Call &call) {
  Workspace &workspace = call.workspace;
  if (call.state)
    TW_RT_TRY(call.state->expectOutputs(executable, workspace));
  for (size_t index = 0; index < executable.outputs.size(); ++index) {
    tw_tensor output = describeOutput(workspace.outputSpecs[index], workspace);
    int64_t bytes = workspace.outputBytes[index];
    // Another device may have rounded the data behind a size differently.
    if (index < workspace.outputs.size()) {
      if (workspace.obtainedBytes[index] == bytes)
        continue;
      return fail(TW_ERROR_SYSTEM, "output \"{}\" changed its size when the run started again",
                  output.name);
    }
    void *data = nullptr;
    if (const Storage *kept = call.state ? call.state->output(index) : nullptr) {
      workspace.outputs.push_back(kept->onHost());
      workspace.obtainedBytes.push_back(bytes);
      if (const Takeover *takeover = call.state->takeoverBy(index))
        workspace.overwrites.push_back({takeover->input, takeover});
      continue;
    }
    if (!call.allocate(call.user, index, &output, bytes, &data) || (!data && bytes > 0))
      return fail(TW_ERROR_USAGE, "the caller gave no memory for output \"{}\", which is {}",
                  output.name, typeTextOf(output));
    workspace.outputs.push_back(data);
    workspace.obtainedBytes.push_back(bytes);
    TW_RT_TRY(checkDisjoint(executable, call, index));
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
