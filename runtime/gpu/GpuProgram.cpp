#include "runtime/gpu/GpuProgram.h"

#include "runtime/core/Profile.h"
#include "runtime/gpu/GpuCall.h"
#include "runtime/support/FloatState.h"

#include <bit>

namespace tw::rt {
namespace {

/// Runs a call in the workspace's queue and waits for it, or puts it into the caller's stream.
class GpuExecution : GpuCall {
public:
  using GpuCall::GpuCall;

  Failure run();

private:
  Failure putInQueue();
  Failure putInStream(const Enqueueing &enqueueing);
  void reportTimes() const;
  Failure runInQueue();

  Fault fault;
  /// The time of each entry of the list, if the call is profiled.
  std::vector<double> seconds;
};

Failure GpuExecution::putInQueue() {
  GpuQueue &queue = *device.queue;
  if (device.list.entries.empty())
    return nullptr;
  TW_RT_TRY(uploadInputs());
  TW_RT_TRY(call.profile ? queue.launchTimed(*program.module, device.list, seconds)
                         : launchCancellably(queue, program, device.list));
  for (const GpuWorkspace::Port &port : device.outputs)
    if (port.bytesToCopy > 0)
      TW_RT_TRY(queue.download(port.data, *port.staging, port.bytesToCopy));
  return canFault ? queue.download(&fault, *device.fault, sizeof(fault)) : nullptr;
}

Failure GpuExecution::putInStream(const Enqueueing &enqueueing) {
  auto [streams, stream, pending] = enqueueing;
  TW_RT_TRY(workspace.pending.begin(stream));
  for (const GpuWorkspace::Port &port : device.inputs)
    if (port.bytesToCopy > 0)
      TW_RT_TRY(
          streams.copy(port.handle, std::bit_cast<uint64_t>(port.data), port.bytesToCopy, stream));
  if (!device.list.entries.empty())
    TW_RT_TRY(streams.launch(*device.queue, program.module, device.list, stream));
  for (const GpuWorkspace::Port &port : device.outputs)
    if (port.bytesToCopy > 0)
      TW_RT_TRY(
          streams.copy(std::bit_cast<uint64_t>(port.data), port.handle, port.bytesToCopy, stream));
  const GpuMemory *status = canFault ? device.fault.get() : nullptr;
  pending = TW_RT_TRY(workspace.pending.end(streams, stream, status, program.shared_from_this()));
  return nullptr;
}

void GpuExecution::reportTimes() const {
  std::vector<double> totals(executable.launches.size());
  for (size_t index = 0; index < seconds.size(); ++index)
    totals[device.list.entries[index].launch] += seconds[index];
  call.profile->add(executable, sizes, totals);
  for (SizeRef slot : executable.slots)
    call.profile->arenaBytes += sizes[slot];
}

Failure GpuExecution::runInQueue() {
  if (call.profile)
    seconds.resize(device.list.entries.size());
  TW_RT_TRY(finishAfter(putInQueue()));
  if (fault.site != 0)
    return failureOnGpu(fault, executable);
  if (call.profile)
    reportTimes();
  return nullptr;
}

Failure GpuExecution::run() {
  TW_RT_TRY(reserveMemory());
  TW_RT_TRY(listLaunches());
  if (!call.enqueueing)
    return runInQueue();
  Failure failure = putInStream(*call.enqueueing);
  // After a failure the caller gets nothing to wait for, so wait here for what was enqueued.
  if (failure)
    call.enqueueing->streams.finish(call.enqueueing->stream);
  return failure;
}

} // namespace

Failure GpuProgram::execute(const Call &call) const {
  TW_RT_TRY(owner.checkUsable());
  TW_RT_TRY(obtainOutputs(*executable, call));
  call.route.device = owner.info.device.c_str();

  DefaultFloatState floatState;
  // A rehearsal waits for each launch, which a call in the caller's stream must not.
  Failure failure = hasGuardBytes && !call.enqueueing ? rehearseOnGpu(*this, call) : nullptr;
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
  TW_RT_TRY(owner.checkUsable());
  DefaultFloatState floatState;
  std::unique_ptr<GpuQueue> queue = TW_RT_TRY(owner.makeQueue());
  std::vector<Weight> &copies = executables.emplace_back(*executable).weights;
  for (size_t index = 0; index < copies.size(); ++index) {
    Weight &copy = copies[index];
    auto bytes = std::make_shared<std::vector<std::byte>>(copy.bytes);
    copy.data = {bytes, bytes->data()};
    if (copy.bytes > 0)
      TW_RT_TRY(queue->download(bytes->data(), *weights[index], copy.bytes));
    TW_RT_TRY(queue->finish());
  }
  return nullptr;
}

FailureOr<ProgramRef> loadOnGpu(Gpu &gpu, const Executable &executable) {
  Executable plan = executable;
  for (Weight &weight : plan.weights)
    weight.data.reset();
  auto loaded = std::make_shared<GpuProgram>(std::move(plan), gpu);
  loaded->module = TW_RT_TRY(gpu.load(executable));
  loaded->weights = TW_RT_TRY(gpu.share(executable.weights));
  return loaded;
}

} // namespace tw::rt
