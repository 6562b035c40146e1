#include "runtime/gpu/GpuProgram.h"

#include "runtime/core/Profile.h"
#include "runtime/core/State.h"
#include "runtime/core/Stretches.h"
#include "runtime/gpu/GpuCall.h"
#include "runtime/support/FloatState.h"

#include <bit>
#include <utility>

namespace tw::rt {
namespace {

/// Runs a call in the workspace's queue and waits for it, or puts it into the caller's stream. It
/// lists launches until it needs a result, so it waits only for sizes that the device computes.
// NOLINTNEXTLINE(misc-multiple-inheritance): the second base has no state.
class GpuExecution final : GpuCall, StretchRunner {
public:
  using GpuCall::GpuCall;

  Failure run();

private:
  FailureOr<const void *> fetch(BufferRef buffer, int64_t bytes) override;
  Failure launch(const Span &span) override { return listLaunches(span); }
  void exchange(Swap swap) override {
    std::swap(device.slotPlaces[swap.current], device.slotPlaces[swap.next]);
  }
  Failure takeOutputs() override { return bindOutputs(); }
  Failure prepareToRepeat() override;
  Failure copyOnDevice(const GpuMemory &to, const GpuMemory &from) override;
  Failure passGate() override;
  Failure saveRows(size_t position) override {
    return call.state->saveRows(executable, position, sizes, [&](BufferRef buffer, int64_t bytes) {
      return fetch(buffer, bytes);
    });
  }

  Failure listAll();
  /// Starts the launches that are listed. The first time, it copies the inputs before them.
  Failure submit();
  Failure launchTimed();
  /// `memory` is null only for the caller's own memory in a stream.
  Failure download(void *to, uint64_t from, const GpuMemory *memory, int64_t bytes);
  /// Waits for all that was submitted, and reports a kernel's fault.
  Failure wait();
  Failure conclude();

  /// After this many steps of a loop without a wait, the host waits, so that it can be cancelled
  /// and frees what the loop has outgrown.
  static constexpr int mostStepsAhead = 64;

  const Enqueueing *const enqueueing = call.enqueueing;
  Fault fault;
  bool hasStarted = false;
  int stepsAhead = 0;
};

Failure GpuExecution::launchTimed() {
  std::vector<double> seconds(device.list.entries.size());
  // The launches may overwrite what earlier ones have left, so they cannot run twice.
  device.list.isPart =
      !executable.stretches.empty() || mayWriteInputs() || (call.state && call.state->savesRows());
  TW_RT_TRY(device.queue->launchTimed(*program.module, device.list, seconds));
  for (size_t index = 0; index < seconds.size(); ++index)
    call.profile->tallies[device.list.entries[index].launch].seconds += seconds[index];
  return nullptr;
}

Failure GpuExecution::submit() {
  if (!enqueueing && device.list.entries.empty())
    return nullptr;
  if (!std::exchange(hasStarted, true)) {
    TW_RT_TRY(enqueueing ? workspace.pending.begin(enqueueing->stream) : uploadInputs());
    for (const GpuWorkspace::Port &port : device.inputs)
      if (enqueueing && port.bytesToCopy > 0)
        TW_RT_TRY(enqueueing->streams.copy(port.handle, std::bit_cast<uint64_t>(port.data),
                                           port.bytesToCopy, enqueueing->stream));
  }
  if (device.list.entries.empty())
    return nullptr;
  if (enqueueing)
    TW_RT_TRY(
        enqueueing->streams.launch(*device.queue, program.module, device.list, enqueueing->stream));
  else
    TW_RT_TRY(call.profile ? launchTimed()
                           : launchCancellably(*device.queue, program, device.list));
  clearList();
  return nullptr;
}

Failure GpuExecution::download(void *to, uint64_t from, const GpuMemory *memory, int64_t bytes) {
  return enqueueing ? enqueueing->streams.copy(std::bit_cast<uint64_t>(to), from, bytes,
                                               enqueueing->stream)
                    : device.queue->download(to, *memory, bytes);
}

Failure GpuExecution::wait() {
  if (canFault)
    TW_RT_TRY(download(&fault, device.fault->handle, device.fault.get(), sizeof(fault)));
  TW_RT_TRY(enqueueing ? enqueueing->streams.finish(enqueueing->stream) : device.queue->finish());
  device.outgrown.clear();
  canFault = false;
  stepsAhead = 0;
  return fault.site == 0 ? nullptr : failureOnGpu(fault, executable);
}

FailureOr<const void *> GpuExecution::fetch(BufferRef buffer, int64_t bytes) {
  TW_RT_TRY(submit());
  device.fetched.resize(bytes);
  TW_RT_TRY(download(device.fetched.data(), handleOf(buffer), memoryOf(buffer), bytes));
  TW_RT_TRY(wait());
  return static_cast<const void *>(device.fetched.data());
}

Failure GpuExecution::prepareToRepeat() {
  device.list.isPart = true;
  TW_RT_TRY(submit());
  return ++stepsAhead < mostStepsAhead ? nullptr : wait();
}

// A kernel's fault does not stop the launches after it.
Failure GpuExecution::passGate() {
  if (canFault) {
    TW_RT_TRY(submit());
    TW_RT_TRY(wait());
  }
  if (isCancelled())
    return cancelled();
  Cancellation::adopt(nullptr);
  return nullptr;
}

Failure GpuExecution::copyOnDevice(const GpuMemory &to, const GpuMemory &from) {
  TW_RT_TRY(submit());
  if (enqueueing)
    return enqueueing->streams.copy(to.handle, from.handle, from.bytes, enqueueing->stream);
  Rows whole{1, from.bytes, from.bytes};
  return device.queue->copy(to, whole, from, whole);
}

Failure GpuExecution::listAll() {
  TW_RT_TRY(prepare());
  if (!executable.stretches.empty())
    return follow(executable, call, gpu.info.memoryBytes);
  if (call.profile)
    call.profile->count(executable, executable.firstSpan(), sizes);
  TW_RT_TRY(bindOutputs());
  return listLaunches(executable.firstSpan());
}

Failure GpuExecution::conclude() {
  if (call.shapes)
    return wait();
  TW_RT_TRY(submit());
  // A run that has failed must not be copied over an input.
  if (!enqueueing && !workspace.overwrites.empty())
    TW_RT_TRY(wait());
  for (const GpuWorkspace::Port &port : device.outputs)
    if (port.bytesToCopy > 0)
      TW_RT_TRY(download(port.data, port.handle, port.staging.get(), port.bytesToCopy));
  if (!enqueueing)
    return wait();
  const GpuMemory *status = canFault ? device.fault.get() : nullptr;
  enqueueing->pending = TW_RT_TRY(workspace.pending.end(enqueueing->streams, enqueueing->stream,
                                                        status, program.shared_from_this()));
  return nullptr;
}

Failure GpuExecution::run() {
  if (!device.outgrown.empty()) {
    workspace.pending.wait();
    device.outgrown.clear();
  }
  if (call.profile)
    call.profile->start(executable);
  Cancellation *cancellation = Cancellation::current();
  Failure failure = listAll();
  if (!failure)
    failure = conclude();
  Cancellation::adopt(cancellation);
  // The caller then gets nothing to wait for, and copies may be under way in the host's memory.
  if (failure && hasStarted)
    enqueueing ? enqueueing->streams.finish(enqueueing->stream) : device.queue->finish();
  if (failure || !call.profile)
    return failure;
  call.profile->finish(executable);
  call.profile->arenaBytes = 0;
  for (size_t slot = 0; slot < executable.slots.size(); ++slot)
    call.profile->arenaBytes +=
        executable.stretches.empty() ? sizes[executable.slots[slot]] : device.slots[slot]->bytes;
  return nullptr;
}

} // namespace

Failure GpuProgram::execute(const Call &call) const {
  TW_RT_TRY(owner.checkUsable());
  bool isWhole = executable->stretches.empty();
  if (isWhole)
    TW_RT_TRY(obtainOutputs(*executable, call));
  call.route.device = owner.info.device.c_str();

  DefaultFloatState floatState;
  // A rehearsal waits for each launch, which a call in the caller's stream must not.
  Failure failure =
      hasGuardBytes && isWhole && !call.enqueueing ? rehearseOnGpu(*this, call) : nullptr;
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
