#include "runtime/gpu/GpuProgram.h"

#include "runtime/core/GuardBytes.h"
#include "runtime/core/LaunchOrder.h"
#include "runtime/core/Profile.h"
#include "runtime/core/Signature.h"
#include "runtime/core/Sizes.h"
#include "runtime/support/FloatState.h"

#include <algorithm>
#include <bit>
#include <chrono>
#include <list>

namespace tw::rt {
namespace {

constexpr Fault noFault;

/// Waits for the queue even after a failure, since copies may be under way in the host's memory.
Failure afterFinishing(GpuQueue &queue, Failure refused) {
  Failure unfinished = queue.finish();
  return std::move(refused ? refused : unfinished);
}

// A queue cannot be cancelled, so a long run goes into it in parts, with a poll after each.

/// At the device's peaks. A shorter run stays whole, since parts replay no graph.
constexpr double longRunSeconds = 0.1;
/// By the clock. The wait after each part costs about a thousandth of this.
constexpr std::chrono::duration<double> partTime = Cancellation::interval / 2;
/// One core's, in operations or bytes a second, for a driver that does not tell its clock rate.
constexpr double unknownPeak = 1e10;
/// About what a launch takes that does next to nothing.
constexpr double leastLaunchSeconds = 2e-6;

// NOLINTNEXTLINE(misc-multiple-inheritance): the second base only keeps it alive for a pending run.
struct GpuProgram final : Program, std::enable_shared_from_this<GpuProgram> {
  GpuProgram(Executable executable, Gpu &owner)
      : Program(std::make_shared<const Executable>(std::move(executable))), owner(owner) {}

  Gpu *gpu() const override { return &owner; }
  Failure execute(const Call &call) const override;
  Failure recover(std::vector<Executable> &executables) const override;

  Gpu &owner;
  /// Null if there are no launches.
  std::shared_ptr<GpuModule> module;
  std::vector<std::shared_ptr<const GpuMemory>> weights;
  const bool hasGuardBytes = wantsGuardBytes();
};

/// While it lives, `place` holds a view of `whole` instead of the workspace's own memory.
struct GuardedMemory {
  GuardedMemory(GuardedArea area, std::unique_ptr<GpuMemory> &place)
      : area(std::move(area)), place(place), displaced(std::move(place)) {}
  ~GuardedMemory() { place = std::move(displaced); }

  GuardedArea area;
  std::unique_ptr<GpuMemory> &place;
  std::unique_ptr<GpuMemory> displaced, whole;
};

/// The device's part of a call whose sizes and outputs are known.
class GpuExecution {
public:
  GpuExecution(const GpuProgram &program, const Call &call)
      : program(program), executable(*program.executable), gpu(program.owner), call(call),
        workspace(call.workspace), sizes(workspace.sizes), device(workspace.gpu),
        profile(call.profile) {}

  Failure run();
  /// See GuardBytes.h. The caller's outputs are not written.
  Failure rehearse();

private:
  /// Each tensor has an allocation of its own, so only a tensor has to fit the device's limit.
  Failure reserve(std::unique_ptr<GpuMemory> &memory, int64_t bytes);
  Failure bind(GpuWorkspace::Port &port, const void *data, int64_t bytes, bool isOnGpu);
  Failure bindPorts();
  int64_t scratchBytes() const;
  Failure reserveMemory();
  uint64_t handleOf(BufferRef buffer) const;
  uint64_t argumentFor(Parameter parameter, size_t position) const;
  Failure listLaunch(size_t position);
  Failure listLaunches();
  /// For all of the launch's steps.
  double secondsAtPeak(const Launch &launch) const;
  bool isLong() const;
  Failure launchInParts();
  Failure launchAll();
  Failure uploadInputs();
  Failure putInQueue();
  Failure runInQueue();
  Failure putInStream(const Enqueueing &enqueueing);
  void reportTimes() const;
  Failure guard(std::unique_ptr<GpuMemory> &place, GuardedArea area);
  Failure launchAndCheck(const LaunchList::Entry &entry);

  const GpuProgram &program;
  const Executable &executable;
  Gpu &gpu;
  const Call &call;
  Workspace &workspace;
  const std::vector<int64_t> &sizes;
  GpuWorkspace &device;
  Profile *profile;

  bool canFault = false;
  Fault fault;
  /// For each entry of the list, if there is a profile.
  std::vector<double> seconds;
  /// Empty except in a rehearsal. An empty list allocates nothing.
  std::list<GuardedMemory> guarded;
};

Failure GpuExecution::reserve(std::unique_ptr<GpuMemory> &memory, int64_t bytes) {
  if (bytes < 0)
    return impossibleSize(executable, sizes);
  if (memory && memory->bytes >= bytes)
    return nullptr;
  if (memory)
    workspace.pending.wait();
  memory.reset();
  return gpu.allocate(bytes, memory);
}

Failure GpuExecution::bind(GpuWorkspace::Port &port, const void *data, int64_t bytes,
                           bool isOnGpu) {
  port.handle = std::bit_cast<uint64_t>(data);
  port.bytesToCopy = 0;
  if (isOnGpu && port.handle % gpuAlignment == 0)
    return nullptr;
  if (Failure failure = reserve(port.staging, bytes))
    return failure;
  port.handle = port.staging->handle;
  port.bytesToCopy = bytes;
  return nullptr;
}

Failure GpuExecution::bindPorts() {
  device.inputs.resize(executable.inputs.size());
  for (size_t index = 0; index < executable.inputs.size(); ++index) {
    const tw_tensor &input = *workspace.inputs[index];
    bool isOnGpu = input.data != call.hostInputs()[index]->data;
    if (Failure failure =
            bind(device.inputs[index], input.data, bytesOf(input).value_or(0), isOnGpu))
      return failure;
  }
  device.outputs.resize(executable.outputs.size());
  for (size_t index = 0; index < executable.outputs.size(); ++index) {
    const void *data = workspace.outputs[index];
    int64_t bytes = workspace.outputBytes[index];
    bool isOnGpu = false;
    if (call.enqueueing && bytes > 0)
      if (Failure failure = call.enqueueing->streams.locate(
              data, bytes, "output", executable.outputs[index].name.c_str(), isOnGpu))
        return failure;
    if (Failure failure = bind(device.outputs[index], data, bytes, isOnGpu))
      return failure;
  }
  return nullptr;
}

int64_t GpuExecution::scratchBytes() const {
  int64_t most = 0;
  for (const Launch &launch : executable.launches)
    if (sizes[launch.tasks] > 0)
      most = std::max(most, sizes[launch.scratchBytes]);
  return most;
}

Failure GpuExecution::reserveMemory() {
  device.slots.resize(std::max(device.slots.size(), executable.slots.size()));
  for (size_t index = 0; index < executable.slots.size(); ++index)
    if (Failure failure = reserve(device.slots[index], sizes[executable.slots[index]]))
      return failure;

  if (Failure failure = reserve(device.scratch, scratchBytes()))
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
    return device.inputs[buffer.index].handle;
  case BufferRef::Output:
    return device.outputs[buffer.index].handle;
  case BufferRef::Weight:
    return program.weights[buffer.index]->handle;
  case BufferRef::Slot:
    return device.slotHandles[buffer.index];
  case BufferRef::None:
    break;
  }
  return 0;
}

uint64_t GpuExecution::argumentFor(Parameter parameter, size_t position) const {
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

Failure GpuExecution::listLaunch(size_t position) {
  const Launch &launch = executable.launches[position];
  int64_t groups = sizes[launch.tasks];
  if (const CudaLaunch &cuda = launch.cuda; cuda.groupsPerUnit > 0) {
    int64_t cluster = cuda.clusterSize ? std::max<int64_t>(sizes[*cuda.clusterSize], 1) : 1;
    int64_t atOnce = gpu.info.computeUnits * cuda.groupsPerUnit / cluster * cluster;
    groups = std::min(groups, std::max(atOnce, cluster));
  }
  if (groups > gpu.info.maxGroups)
    return gpu.failed(fmt::format("kernel \"{}\" needs {} groups, but the limit is {}",
                                  launch.kernel, groups, gpu.info.maxGroups));
  if (groups <= 0)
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

Failure GpuExecution::listLaunches() {
  LaunchList &list = device.list;
  list.shape = std::span(sizes).first(executable.symbols.size());
  list.sizes = sizes;
  list.entries.clear();
  list.arguments.clear();
  device.slotHandles.clear();
  for (size_t index = 0; index < executable.slots.size(); ++index)
    device.slotHandles.push_back(device.slots[index]->handle);
  device.earlierSites.assign(1, 0);
  for (const Launch &launch : executable.launches)
    device.earlierSites.push_back(device.earlierSites.back() + launch.faultSites.size());
  return forEachLaunch(executable, workspace.sizes, device.slotHandles,
                       [&](size_t position) { return listLaunch(position); });
}

double GpuExecution::secondsAtPeak(const Launch &launch) const {
  auto secondsFor = [&](SizeRef work, double rate) {
    return static_cast<double>(sizes[work]) / (rate > 0 ? rate : unknownPeak);
  };
  return std::max(secondsFor(launch.flops, gpu.info.flopsPerSecond),
                  secondsFor(launch.bytes, gpu.info.bytesPerSecond));
}

bool GpuExecution::isLong() const {
  double total = leastLaunchSeconds * static_cast<double>(device.list.entries.size());
  for (const Launch &launch : executable.launches)
    total += secondsAtPeak(launch);
  return total > longRunSeconds;
}

Failure GpuExecution::launchInParts() {
  LaunchList part = device.list;
  part.isPart = true;
  part.entries.clear();
  std::vector<double> steps(executable.launches.size());
  for (const LaunchList::Entry &entry : device.list.entries)
    ++steps[entry.launch];

  // These are times at the peaks. Each part's real time corrects the budget of the next.
  double queued = 0;
  double budget = 0;
  for (const LaunchList::Entry &entry : device.list.entries) {
    part.entries.push_back(entry);
    queued +=
        leastLaunchSeconds + secondsAtPeak(executable.launches[entry.launch]) / steps[entry.launch];
    if (queued < budget && &entry != &device.list.entries.back())
      continue;
    auto start = std::chrono::steady_clock::now();
    if (Failure failure = device.queue->launch(program.module, part))
      return failure;
    if (Failure failure = device.queue->finish())
      return failure;
    if (isCancelled())
      return cancelled();
    budget = queued * std::min(2.0, partTime / (std::chrono::steady_clock::now() - start));
    part.entries.clear();
    queued = 0;
  }
  return nullptr;
}

Failure GpuExecution::launchAll() {
  if (profile)
    return device.queue->launchTimed(*program.module, device.list, seconds);
  return Cancellation::current() && isLong() ? launchInParts()
                                             : device.queue->launch(program.module, device.list);
}

Failure GpuExecution::uploadInputs() {
  for (size_t index = 0; index < device.inputs.size(); ++index)
    if (const GpuWorkspace::Port &port = device.inputs[index]; port.bytesToCopy > 0)
      if (Failure failure =
              device.queue->upload(*port.staging, workspace.inputs[index]->data, port.bytesToCopy))
        return failure;
  return nullptr;
}

Failure GpuExecution::putInQueue() {
  GpuQueue &queue = *device.queue;
  if (device.list.entries.empty())
    return nullptr;
  if (Failure failure = uploadInputs())
    return failure;
  if (Failure failure = launchAll())
    return failure;
  for (size_t index = 0; index < device.outputs.size(); ++index)
    if (const GpuWorkspace::Port &port = device.outputs[index]; port.bytesToCopy > 0)
      if (Failure failure =
              queue.download(workspace.outputs[index], *port.staging, port.bytesToCopy))
        return failure;
  return canFault ? queue.download(&fault, *device.fault, sizeof(fault)) : nullptr;
}

Failure GpuExecution::putInStream(const Enqueueing &enqueueing) {
  auto [streams, stream, pending] = enqueueing;
  if (Failure failure = workspace.pending.begin(stream))
    return failure;
  for (size_t index = 0; index < device.inputs.size(); ++index)
    if (const GpuWorkspace::Port &port = device.inputs[index]; port.bytesToCopy > 0)
      if (Failure failure =
              streams.copy(port.handle, std::bit_cast<uint64_t>(workspace.inputs[index]->data),
                           port.bytesToCopy, stream))
        return failure;
  if (!device.list.entries.empty())
    if (Failure failure = streams.launch(*device.queue, program.module, device.list, stream))
      return failure;
  for (size_t index = 0; index < device.outputs.size(); ++index)
    if (const GpuWorkspace::Port &port = device.outputs[index]; port.bytesToCopy > 0)
      if (Failure failure = streams.copy(std::bit_cast<uint64_t>(workspace.outputs[index]),
                                         port.handle, port.bytesToCopy, stream))
        return failure;
  return workspace.pending.end(streams, stream, canFault ? device.fault.get() : nullptr,
                               program.shared_from_this(), pending);
}

void GpuExecution::reportTimes() const {
  std::vector<double> totals(executable.launches.size());
  for (size_t index = 0; index < seconds.size(); ++index)
    totals[device.list.entries[index].launch] += seconds[index];
  profile->add(executable, sizes, totals);
  for (SizeRef slot : executable.slots)
    profile->arenaBytes += sizes[slot];
}

Failure GpuExecution::runInQueue() {
  if (profile)
    seconds.resize(device.list.entries.size());
  if (Failure failure = afterFinishing(*device.queue, putInQueue()))
    return failure;
  if (fault.site != 0)
    return failureOnGpu(fault, executable);
  if (profile)
    reportTimes();
  return nullptr;
}

Failure GpuExecution::run() {
  if (Failure failure = bindPorts())
    return failure;
  if (Failure failure = reserveMemory())
    return failure;
  if (Failure failure = listLaunches())
    return failure;
  if (!call.enqueueing)
    return runInQueue();
  Failure failure = putInStream(*call.enqueueing);
  // The caller gets nothing to wait for, so the part that did go in must be over.
  if (failure)
    call.enqueueing->streams.finish(call.enqueueing->stream);
  return failure;
}

/// Puts guarded memory in `place`, and keeps what was there.
Failure GpuExecution::guard(std::unique_ptr<GpuMemory> &place, GuardedArea area) {
  GuardedMemory &memory = guarded.emplace_back(std::move(area), place);
  if (Failure failure = gpu.allocate(memory.area.totalBytes(), memory.whole))
    return failure;
  if (Failure failure = gpu.viewFrom(*memory.whole, guardBytes, place))
    return failure;
  std::vector<std::byte> bytes(memory.area.totalBytes());
  memory.area.writePatterns(bytes.data());
  return afterFinishing(*device.queue,
                        device.queue->upload(*memory.whole, bytes.data(), std::ssize(bytes)));
}

Failure GpuExecution::launchAndCheck(const LaunchList::Entry &entry) {
  std::span<const uint64_t> arguments = device.list.argumentsOf(entry);
  LaunchList one{.shape = device.list.shape,
                 .sizes = device.list.sizes,
                 .entries = {{entry.launch, entry.groups, 0, entry.argumentCount}},
                 .isPart = true,
                 .arguments = {arguments.begin(), arguments.end()}};
  GpuQueue &queue = *device.queue;
  if (Failure failure = afterFinishing(queue, queue.launch(program.module, one)))
    return failure;
  for (const GuardedMemory &memory : guarded) {
    if (std::ranges::find(arguments, memory.place->handle) == arguments.end())
      continue;
    std::vector<std::byte> bytes(memory.area.totalBytes());
    if (Failure failure =
            afterFinishing(queue, queue.download(bytes.data(), *memory.whole, std::ssize(bytes))))
      return failure;
    if (Failure failure = memory.area.checkPatterns(bytes.data(), executable, entry.launch))
      return failure;
  }
  return isCancelled() ? cancelled() : nullptr;
}

// A fault stays set, so the ordinary run reports it.
Failure GpuExecution::rehearse() {
  if (Failure failure = bindPorts())
    return failure;
  if (Failure failure = reserveMemory())
    return failure;
  for (size_t slot = 0; slot < executable.slots.size(); ++slot)
    if (Failure failure =
            guard(device.slots[slot], GuardedArea::ofSlot(slot, sizes[executable.slots[slot]])))
      return failure;
  for (size_t index = 0; index < device.outputs.size(); ++index) {
    GpuWorkspace::Port &port = device.outputs[index];
    if (Failure failure = guard(port.staging, GuardedArea::ofOutput(executable.outputs[index],
                                                                    workspace.outputBytes[index])))
      return failure;
    port.handle = port.staging->handle;
  }
  if (Failure failure = guard(device.scratch, GuardedArea::ofScratch(scratchBytes())))
    return failure;
  if (Failure failure = listLaunches())
    return failure;
  if (Failure failure = afterFinishing(*device.queue, uploadInputs()))
    return failure;
  for (const LaunchList::Entry &entry : device.list.entries)
    if (Failure failure = launchAndCheck(entry))
      return failure;
  return nullptr;
}

Failure GpuProgram::execute(const Call &call) const {
  if (Failure failure = owner.checkUsable())
    return failure;
  if (Failure failure = obtainOutputs(*executable, call))
    return failure;
  call.route.device = owner.info.device.c_str();

  DefaultFloatState floatState;
  // A rehearsal waits for each launch, which a call in the caller's stream must not.
  Failure failure =
      hasGuardBytes && !call.enqueueing ? GpuExecution(*this, call).rehearse() : nullptr;
  if (!failure)
    failure = GpuExecution(*this, call).run();
  if (failure) {
    // This gives back the memory of a call that was too large, and forgets a `Fault` that is set.
    call.workspace.pending.wait();
    call.workspace.gpu = {};
  }
  return failure;
}

Failure GpuProgram::recover(std::vector<Executable> &executables) const {
  if (Failure failure = owner.checkUsable())
    return failure;
  DefaultFloatState floatState;
  std::unique_ptr<GpuQueue> queue;
  if (Failure failure = owner.makeQueue(queue))
    return failure;
  std::vector<Weight> &copies = executables.emplace_back(*executable).weights;
  for (size_t index = 0; index < copies.size(); ++index) {
    Weight &copy = copies[index];
    auto bytes = std::make_shared<std::vector<std::byte>>(copy.bytes);
    copy.data = {bytes, bytes->data()};
    if (copy.bytes > 0)
      if (Failure failure = queue->download(bytes->data(), *weights[index], copy.bytes))
        return failure;
    if (Failure failure = queue->finish())
      return failure;
  }
  return nullptr;
}

} // namespace

Failure loadOnGpu(Gpu &gpu, const Executable &executable, ProgramRef &program) {
  Executable plan = executable;
  for (Weight &weight : plan.weights)
    weight.data.reset();
  auto loaded = std::make_shared<GpuProgram>(std::move(plan), gpu);
  if (Failure failure = gpu.load(executable, loaded->module))
    return failure;
  if (Failure failure = gpu.share(executable.weights, loaded->weights))
    return failure;
  program = std::move(loaded);
  return nullptr;
}

} // namespace tw::rt
