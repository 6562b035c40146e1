#include "runtime/gpu/GpuCall.h"

#include "runtime/core/LaunchOrder.h"
#include "runtime/core/Profile.h"
#include "runtime/core/Signature.h"
#include "runtime/core/Sizes.h"
#include "runtime/core/State.h"

#include <algorithm>
#include <bit>
#include <numeric>

namespace tw::rt {

Failure GpuCall::reserve(std::unique_ptr<GpuMemory> &memory, int64_t bytes) {
  if (bytes < 0)
    return impossibleSize(executable, sizes);
  if (memory && memory->bytes >= bytes)
    return nullptr;
  if (memory)
    workspace.pending.wait();
  memory.reset();
  memory = TW_RT_TRY(gpu.allocate(bytes));
  return nullptr;
}

Failure GpuCall::claim(std::unique_ptr<GpuMemory> &memory, int64_t bytes, bool keepsContents) {
  if (!memory || memory->bytes >= bytes)
    return reserve(memory, bytes);
  int64_t limit = std::max(bytes, gpu.info.maxAllocationBytes);
  std::unique_ptr<GpuMemory> larger =
      TW_RT_TRY(gpu.allocate(std::min(grownSize(memory->bytes, bytes), limit)));
  if (keepsContents)
    TW_RT_TRY(copyOnDevice(*larger, *memory));
  device.outgrown.push_back(std::exchange(memory, std::move(larger)));
  return nullptr;
}

Failure GpuCall::bind(GpuWorkspace::Port &port, const void *data, int64_t bytes, bool isOnGpu) {
  port.data = const_cast<void *>(data);
  port.handle = std::bit_cast<uint64_t>(data);
  port.bytesToCopy = 0;
  if (isOnGpu && port.handle % gpuAlignment == 0)
    return nullptr;
  TW_RT_TRY(reserve(port.staging, bytes));
  port.handle = port.staging->handle;
  port.bytesToCopy = data ? bytes : 0;
  return nullptr;
}

void GpuCall::bind(GpuWorkspace::Port &port, const GpuMemory &memory) {
  port.handle = memory.handle;
  port.bytesToCopy = 0;
}

Failure GpuCall::bindOutputs() {
  device.outputs.resize(executable.outputs.size());
  for (size_t index = 0; index < executable.outputs.size(); ++index) {
    const void *data = workspace.outputs[index];
    int64_t bytes = workspace.outputBytes[index];
    if (const Storage *kept = call.state ? call.state->output(index) : nullptr) {
      bind(device.outputs[index], *kept->onGpu());
      continue;
    }
    bool isOnGpu = false;
    if (call.enqueueing && bytes > 0)
      isOnGpu = TW_RT_TRY(call.enqueueing->streams.isOnGpu(data, bytes, "output",
                                                           executable.outputs[index].name.c_str()));
    TW_RT_TRY(bind(device.outputs[index], data, bytes, isOnGpu));
  }
  return nullptr;
}

Failure GpuCall::prepare() {
  device.inputs.resize(executable.inputs.size());
  for (size_t index = 0; index < executable.inputs.size(); ++index) {
    if (const Storage *kept = call.state ? call.state->input(index) : nullptr) {
      bind(device.inputs[index], *kept->onGpu());
      continue;
    }
    const tw_tensor &input = *workspace.inputs[index];
    bool isOnGpu = input.data != call.hostInputs()[index]->data;
    TW_RT_TRY(bind(device.inputs[index], input.data, bytesOf(input).value_or(0), isOnGpu));
  }
  device.slots.resize(std::max(device.slots.size(), executable.slots.size()));
  for (size_t index = 0; index < executable.slots.size(); ++index)
    TW_RT_TRY(reserve(device.slots[index], sizes[executable.slots[index]]));
  device.slotPlaces.resize(executable.slots.size());
  std::iota(device.slotPlaces.begin(), device.slotPlaces.end(), 0);
  std::span<const Launch> first = executable.firstSpan().launches.of(executable.launches);
  TW_RT_TRY(reserve(device.scratch, maximaOf(first, sizes).scratchBytes));

  device.earlierSites.assign(1, 0);
  for (const Launch &launch : executable.launches)
    device.earlierSites.push_back(device.earlierSites.back() + launch.faultSites.size());
  device.list.shape = std::span(sizes).first(executable.symbols.size());
  device.list.sizes = sizes;
  device.list.isPart = false;
  device.list.isStep = call.state != nullptr;
  clearList();
  if (device.queue)
    return nullptr;
  TW_RT_TRY(reserve(device.fault, sizeof(Fault)));
  device.queue = TW_RT_TRY(gpu.makeQueue());
  static constexpr Fault noFault;
  TW_RT_TRY(device.queue->upload(*device.fault, &noFault, sizeof(Fault)));
  return device.queue->finish();
}

const GpuMemory *GpuCall::memoryOf(BufferRef buffer) const {
  if (buffer.kind == BufferRef::Slot)
    return device.slots[device.slotPlaces[buffer.index]].get();
  if (buffer.kind != BufferRef::Input)
    return nullptr;
  const Storage *kept = call.state ? call.state->input(buffer.index) : nullptr;
  return kept ? kept->onGpu() : device.inputs[buffer.index].staging.get();
}

uint64_t GpuCall::handleOf(BufferRef buffer) const {
  switch (buffer.kind) {
  case BufferRef::Input:
    return device.inputs[buffer.index].handle;
  case BufferRef::Output:
    return device.outputs[buffer.index].handle;
  case BufferRef::Weight:
    return program.weights[buffer.index]->handle;
  case BufferRef::Slot:
    return memoryOf(buffer)->handle;
  case BufferRef::None:
    break;
  }
  return 0;
}

uint64_t GpuCall::argumentFor(Parameter parameter, size_t position) const {
  switch (parameter.kind) {
  case Parameter::Buffer:
    return handleOf(executable.launches[position].buffers[parameter.index]);
  case Parameter::Scratch:
    return device.scratch->handle;
  case Parameter::Status:
    return device.fault->handle;
  case Parameter::EarlierSites:
    return device.earlierSites[position];
  case Parameter::Size:
    break;
  }
  return sizes[parameter.index];
}

Failure GpuCall::listLaunch(size_t position) {
  if (mayWriteInputs() && workspace.isGate(position))
    TW_RT_TRY(passGate());
  if (call.state && call.state->savesAt(position))
    TW_RT_TRY(saveRows(position));
  const Launch &launch = executable.launches[position];
  for (Claim wanted : launch.claims)
    TW_RT_TRY(claim(device.slots[device.slotPlaces[wanted.slot]], sizes[wanted.bytes],
                    wanted.keepsContents));
  int64_t groups = sizes[launch.tasks];
  if (const CudaLaunch &cuda = launch.cuda; cuda.groupsPerUnit > 0) {
    int64_t cluster = cuda.clusterSize ? std::max<int64_t>(sizes[*cuda.clusterSize], 1) : 1;
    int64_t atOnce = gpu.info.computeUnits * cuda.groupsPerUnit / cluster * cluster;
    groups = std::min(groups, std::max(atOnce, cluster));
  }
  if (groups > gpu.info.maxGroups)
    return gpu.failed(fmt::format("kernel \"{}\" needs {} groups, but the limit is {}",
                                  launch.kernel, groups, gpu.info.maxGroups));
  bool isSkipped =
      workspace.skips(position) && handleOf(launch.buffers[0]) == handleOf(launch.buffers[1]);
  if (isSkipped && call.profile)
    call.profile->tallies[position] = {};
  if (groups <= 0 || isSkipped)
    return nullptr;
  LaunchList &list = device.list;
  size_t first = list.arguments.size();
  if (launch.parameters) {
    for (Parameter parameter : *launch.parameters)
      list.arguments.push_back(argumentFor(parameter, position));
  } else {
    for (BufferRef buffer : launch.buffers)
      list.arguments.push_back(handleOf(buffer));
    list.arguments.insert(list.arguments.end(), {device.scratch->handle, device.fault->handle,
                                                 device.earlierSites[position]});
    list.arguments.insert(list.arguments.end(), list.shape.begin(), list.shape.end());
  }
  for (const TensorMap &map : launch.cuda.tensorMaps)
    list.arguments.push_back(handleOf(launch.buffers[map.buffer]));
  list.entries.push_back({position, groups, first, list.arguments.size() - first});
  canFault |= !launch.faultSites.empty();
  return nullptr;
}

Failure GpuCall::listLaunches(const Span &span) {
  int64_t scratchBytes = maximaOf(span.launches.of(executable.launches), sizes).scratchBytes;
  TW_RT_TRY(claim(device.scratch, scratchBytes, /*keepsContents=*/false));
  return forEachLaunch(executable, span, workspace.sizes, device.slotPlaces,
                       [&](size_t position) { return listLaunch(position); });
}

void GpuCall::clearList() {
  device.list.entries.clear();
  device.list.arguments.clear();
}

Failure GpuCall::uploadInputs() {
  for (const GpuWorkspace::Port &port : device.inputs)
    if (port.bytesToCopy > 0)
      TW_RT_TRY(device.queue->upload(*port.staging, port.data, port.bytesToCopy));
  return nullptr;
}

Failure GpuCall::finishAfter(Failure submitted) const {
  Failure unfinished = device.queue->finish();
  return std::move(submitted ? submitted : unfinished);
}

} // namespace tw::rt
