#include "runtime/core/Stretches.h"

#include "runtime/core/Profile.h"
#include "runtime/core/Signature.h"
#include "runtime/core/Sizes.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace tw::rt {
namespace {

template <typename T>
int64_t load(const void *elements, size_t position) {
  T element;
  std::memcpy(&element, static_cast<const std::byte *>(elements) + position * sizeof(T), sizeof(T));
  return element;
}

int64_t valueOf(const Read &read, const void *elements) {
  int64_t value = 0;
  if (read.dtype == TW_BOOL)
    value = load<uint8_t>(elements, read.element) != 0 ? 1 : 0;
  else if (read.dtype == TW_I32)
    value = load<int32_t>(elements, read.element);
  else
    value = std::clamp(load<int64_t>(elements, read.element), -Read::limit, Read::limit);
  return std::max<int64_t>(read.isNegated ? -value : value, 0);
}

/// Null unless `buffer` is an input whose elements the host can read.
const void *onHost(BufferRef buffer, const Call &call) {
  return buffer.kind == BufferRef::Input ? call.hostInputs()[buffer.index]->data : nullptr;
}

/// Null at the end of the call.
const Jump *jumpFrom(const Stretch &stretch, std::span<const int64_t> sizes) {
  if (stretch.jumps.empty())
    return nullptr;
  return sizes[stretch.condition] != 0 ? &stretch.jumps.front() : &stretch.jumps.back();
}

/// All values are taken before any symbol changes.
void assign(const Jump &jump, Workspace &workspace) {
  workspace.shape.clear();
  for (Assignment assignment : jump.assignments)
    workspace.shape.push_back(std::max<int64_t>(workspace.sizes[assignment.value], 0));
  for (size_t position = 0; position < jump.assignments.size(); ++position)
    workspace.sizes[jump.assignments[position].symbol] = workspace.shape[position];
}

/// A size from data may be anything, so all of a stretch's are checked before any gets memory.
Failure checkClaims(const Executable &executable, const Span &span, std::span<const int64_t> sizes,
                    int64_t memoryBytes) {
  for (const Launch &launch : span.launches.of(executable.launches))
    for (Claim claim : launch.claims)
      if (sizes[claim.bytes] < 0 || sizes[claim.bytes] > memoryBytes)
        return absurdSize(executable, sizes, launch.describe(), {&claim.bytes, 1},
                          sizes[claim.bytes], memoryBytes);
  return nullptr;
}

Failure checkOutputs(const Executable &executable, const Workspace &workspace,
                     int64_t memoryBytes) {
  for (size_t index = 0; index < workspace.outputSpecs.size(); ++index)
    if (const TensorSpec &spec = workspace.outputSpecs[index];
        workspace.outputBytes[index] > memoryBytes)
      return absurdSize(executable, workspace.sizes, fmt::format("output \"{}\"", spec.name),
                        spec.dims, workspace.outputBytes[index], memoryBytes);
  return nullptr;
}

/// A call for the shapes may leave out the inputs' values.
Failure checkGiven(const Executable &executable, BufferRef buffer, const Call &call) {
  if (buffer.kind != BufferRef::Input)
    return nullptr;
  const tw_tensor &input = *call.workspace.inputs[buffer.index];
  if (input.data || bytesOf(input) == 0)
    return nullptr;
  return fail(TW_ERROR_INPUT,
              "the outputs' shapes are known only after a run, since they depend on the values of "
              "input \"{}\"; give those, in the host's memory, or let the run allocate the outputs",
              executable.inputs[buffer.index].name);
}

/// Whether a call for the shapes can go through `stretch`, and will then take the path of a run.
Failure checkForeseeable(const Executable &executable, const Stretch &stretch, const Call &call) {
  for (const Read &read : stretch.reads)
    TW_RT_TRY(checkGiven(executable, read.buffer, call));
  if (stretch.outputs)
    return nullptr;
  for (const Launch &launch : stretch.span.launches.of(executable.launches))
    for (BufferRef buffer : launch.buffers)
      TW_RT_TRY(checkGiven(executable, buffer, call));
  if (!stretch.draws.empty())
    return fail(TW_ERROR_USAGE, "the outputs' shapes are known only after a run, since they may "
                                "depend on random numbers; let the run allocate the outputs");
  return nullptr;
}

} // namespace

Failure StretchRunner::read(const Stretch &stretch, const Call &call) {
  const void *elements = nullptr;
  const Read *previous = nullptr;
  for (const Read &read : stretch.reads) {
    if (!previous || previous->buffer != read.buffer) {
      elements = onHost(read.buffer, call);
      if (!elements)
        elements = TW_RT_TRY(fetch(read.buffer, read.bufferBytes));
    }
    call.workspace.sizes[read.symbol] = valueOf(read, elements);
    previous = &read;
  }
  return nullptr;
}

Failure StretchRunner::follow(const Executable &executable, const Call &call, int64_t memoryBytes) {
  Workspace &workspace = call.workspace;
  std::vector<int64_t> &sizes = workspace.sizes;
  const Stretch *stretch = executable.stretches.data();
  if (call.shapes)
    TW_RT_TRY(checkForeseeable(executable, *stretch, call));
  while (true) {
    TW_RT_TRY(checkClaims(executable, stretch->span, sizes, memoryBytes));
    if (stretch->outputs) {
      TW_RT_TRY(sizeOutputs(executable, *stretch->outputs, workspace));
      if (call.shapes)
        return nullptr;
      TW_RT_TRY(checkOutputs(executable, workspace, memoryBytes));
      TW_RT_TRY(obtainOutputs(executable, call));
      TW_RT_TRY(takeOutputs());
    }
    TW_RT_TRY(launch(stretch->span));
    if (call.profile)
      call.profile->count(executable, stretch->span, sizes);

    const Jump *jump = jumpFrom(*stretch, sizes);
    if (!jump)
      return nullptr;
    const Stretch *next = &executable.stretches[jump->target];
    if (next <= stretch)
      TW_RT_TRY(isCancelled() ? cancelled() : prepareToRepeat());
    assign(*jump, workspace);
    for (Swap swap : jump->swaps)
      exchange(swap);
    stretch = next;
    if (call.shapes)
      TW_RT_TRY(checkForeseeable(executable, *stretch, call));
    TW_RT_TRY(read(*stretch, call));
    for (Draw draw : stretch->draws)
      sizes[draw.symbol] = call.shapes ? 0 : call.draws.next(draw.isRepeatable);
    TW_RT_TRY(evaluateSpan(executable, stretch->span, sizes));
  }
}

void foresee(const Executable &executable, const Call &call) {
  Workspace &workspace = call.workspace;
  const Stretch *stretch = executable.stretches.data();
  while (const Jump *jump = jumpFrom(*stretch, workspace.sizes)) {
    assign(*jump, workspace);
    const Stretch *previous = std::exchange(stretch, &executable.stretches[jump->target]);
    for (const Read &read : stretch->reads) {
      const void *elements = onHost(read.buffer, call);
      if (!elements)
        return;
      workspace.sizes[read.symbol] = valueOf(read, elements);
    }
    if (stretch <= previous || evaluateSpan(executable, stretch->span, workspace.sizes))
      return;
  }
}

} // namespace tw::rt
