#include "runtime/gpu/GpuProgram.h"

#include "runtime/FloatState.h"
#include "runtime/Profile.h"
#include "runtime/Signature.h"
#include "runtime/Sizes.h"

#include <algorithm>

namespace tw::rt {
namespace {

constexpr Fault noFault;

struct GpuProgram final : Program {
  GpuProgram(Executable executable, Gpu &gpu)
      : Program(std::make_shared<const Executable>(std::move(executable))), gpu(gpu) {}

  Failure run(const Call &call) const override;

  Gpu &gpu;
  /// Null if there are no launches.
  std::shared_ptr<GpuModule> module;
  std::vector<std::shared_ptr<const GpuMemory>> weights;
};

/// The device's part of a call whose sizes and outputs are known.
class GpuExecution {
public:
  GpuExecution(const GpuProgram &program, const Call &call)
      : program(program), executable(*program.executable), gpu(program.gpu),
        workspace(call.workspace), sizes(workspace.sizes), device(workspace.gpu),
        profile(call.profile) {}

  /// Each tensor has an allocation of its own, so only a tensor has to fit the device's limit.
  Failure reserveMemory();
  Failure listLaunches();
  Failure run();

private:
  Failure reserve(std::unique_ptr<GpuMemory> &memory, int64_t bytes);
  int64_t inputBytes(size_t index) const { return bytesOf(*workspace.inputs[index]).value_or(0); }
  uint64_t handleOf(BufferRef buffer) const;
  Failure enqueue();
  Failure reportFault();
  void reportTimes() const;

  const GpuProgram &program;
  const Executable &executable;
  Gpu &gpu;
  Workspace &workspace;
  const std::vector<int64_t> &sizes;
  GpuWorkspace &device;
  Profile *profile;

  bool canFault = false;
  Fault fault;
  /// For each entry of the list, if there is a profile.
  std::vector<double> seconds;
};

Failure GpuExecution::reserve(std::unique_ptr<GpuMemory> &memory, int64_t bytes) {
  if (bytes < 0)
    return impossibleSize(executable, sizes);
  if (memory && memory->bytes >= bytes)
    return nullptr;
  memory.reset();
  return gpu.allocate(bytes, memory);
}

Failure GpuExecution::reserveMemory() {
  auto reserveEach = [&](auto &memories, size_t count, auto bytesAt) -> Failure {
    memories.resize(std::max(memories.size(), count));
    for (size_t index = 0; index < count; ++index)
      if (Failure failure = reserve(memories[index], bytesAt(index)))
        return failure;
    return nullptr;
  };
  if (Failure failure = reserveEach(device.inputs, executable.inputs.size(),
                                    [&](size_t index) { return inputBytes(index); }))
    return failure;
  if (Failure failure = reserveEach(device.outputs, executable.outputs.size(),
                                    [&](size_t index) { return workspace.outputBytes[index]; }))
    return failure;
  if (Failure failure = reserveEach(device.slots, executable.slots.size(),
                                    [&](size_t index) { return sizes[executable.slots[index]]; }))
    return failure;

  int64_t scratchBytes = 0;
  for (const Launch &launch : executable.launches)
    if (sizes[launch.tasks] > 0)
      scratchBytes = std::max(scratchBytes, sizes[launch.scratchBytes]);
  if (Failure failure = reserve(device.scratch, scratchBytes))
    return failure;
  if (device.queue)
    return nullptr;
  if (Failure failure = reserve(device.fault, sizeof(Fault)))
    return failure;
  if (Failure failure = gpu.makeQueue(device.queue))
    return failure;
  if (Failure failure = device.queue->upload(*device.fault, &noFault, sizeof(Fault)))
    return failure;
  return device.queue->finish();
}

uint64_t GpuExecution::handleOf(BufferRef buffer) const {
  switch (buffer.kind) {
  case BufferRef::Input:
    return device.inputs[buffer.index]->handle;
  case BufferRef::Output:
    return device.outputs[buffer.index]->handle;
  case BufferRef::Weight:
    return program.weights[buffer.index]->handle;
  case BufferRef::Slot:
    return device.slots[buffer.index]->handle;
  case BufferRef::None:
    break;
  }
  return 0;
}

Failure GpuExecution::listLaunches() {
  LaunchList &list = device.list;
  list.shape = std::span(sizes).first(executable.symbols.size());
  list.entries.clear();
  list.arguments.clear();
  uint64_t earlierSites = 0;
  for (size_t index = 0; index < executable.launches.size(); ++index) {
    const Launch &launch = executable.launches[index];
    int64_t groups = sizes[launch.tasks];
    if (groups > gpu.info.maxGroups)
      return gpu.failed(fmt::format("kernel \"{}\" needs {} groups, but the limit is {}",
                                    launch.kernel, groups, gpu.info.maxGroups));
    if (groups > 0) {
      size_t first = list.arguments.size();
      for (BufferRef buffer : launch.buffers)
        list.arguments.push_back(handleOf(buffer));
      list.arguments.insert(list.arguments.end(),
                            {device.scratch->handle, device.fault->handle, earlierSites});
      list.arguments.insert(list.arguments.end(), list.shape.begin(), list.shape.end());
      list.entries.push_back({index, groups, first, list.arguments.size() - first});
      canFault |= !launch.faultSites.empty();
    }
    earlierSites += launch.faultSites.size();
  }
  return nullptr;
}

Failure GpuExecution::enqueue() {
  GpuQueue &queue = *device.queue;
  if (device.list.entries.empty())
    return nullptr;
  for (size_t index = 0; index < executable.inputs.size(); ++index)
    if (int64_t bytes = inputBytes(index); bytes > 0)
      if (Failure failure =
              queue.upload(*device.inputs[index], workspace.inputs[index]->data, bytes))
        return failure;
  if (Failure failure = profile ? queue.launchTimed(*program.module, device.list, seconds)
                                : queue.launch(program.module, device.list))
    return failure;
  for (size_t index = 0; index < executable.outputs.size(); ++index)
    if (int64_t bytes = workspace.outputBytes[index]; bytes > 0)
      if (Failure failure = queue.download(workspace.outputs[index], *device.outputs[index], bytes))
        return failure;
  return canFault ? queue.download(&fault, *device.fault, sizeof(fault)) : nullptr;
}

Failure GpuExecution::reportFault() {
  for (const Launch &launch : executable.launches) {
    if (fault.site > 0 && fault.site <= std::ssize(launch.faultSites))
      return failureOf(fault, launch);
    fault.site -= std::ssize(launch.faultSites);
  }
  return fail(TW_ERROR_INTERNAL, "{}: a kernel reported a fault that none has", gpu.info.device);
}

void GpuExecution::reportTimes() const {
  size_t next = 0;
  for (const Launch &launch : executable.launches)
    profile->add(launch, sizes[launch.tasks] > 0 ? seconds[next++] : 0, sizes[launch.flops],
                 sizes[launch.bytes]);
  for (SizeRef slot : executable.slots)
    profile->arenaBytes += sizes[slot];
}

Failure GpuExecution::run() {
  if (profile)
    seconds.resize(device.list.entries.size());
  Failure refused = enqueue();
  // Even after a failure, copies may be under way in the caller's memory.
  Failure unfinished = device.queue->finish();
  if (refused || unfinished)
    return std::move(refused ? refused : unfinished);
  if (fault.site != 0)
    return reportFault();
  if (profile)
    reportTimes();
  return nullptr;
}

Failure GpuProgram::run(const Call &call) const {
  if (Failure failure = evaluateSizes(*executable, call.workspace.inputs, call.workspace.sizes))
    return failure;
  if (Failure failure = sizeOutputs(*executable, call.workspace))
    return failure;
  if (Failure failure = gpu.checkUsable())
    return failure;

  GpuExecution execution(*this, call);
  auto attempt = [&](Failure (GpuExecution::*step)()) {
    DefaultFloatState floatState;
    Failure failure = (execution.*step)();
    // This gives back the memory of a call that was too large, and forgets a `Fault` that is set.
    if (failure)
      call.workspace.gpu = {};
    return failure;
  };
  if (Failure failure = attempt(&GpuExecution::reserveMemory))
    return failure;
  if (Failure failure = attempt(&GpuExecution::listLaunches))
    return failure;
  if (Failure failure = obtainOutputs(*executable, call))
    return failure;
  call.route.device = gpu.info.device.c_str();
  return attempt(&GpuExecution::run);
}

} // namespace

Failure loadOnGpu(Gpu &gpu, const Executable &executable, ProgramRef &program) {
  Executable plan = executable;
  plan.weights.clear();
  plan.image.reset();
  auto loaded = std::make_shared<GpuProgram>(std::move(plan), gpu);
  if (Failure failure = gpu.load(executable, loaded->module))
    return failure;
  if (Failure failure = gpu.share(executable.weights, loaded->weights))
    return failure;
  program = std::move(loaded);
  return nullptr;
}

} // namespace tw::rt
