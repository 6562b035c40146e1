// One call on a GPU, for the files that implement it. `GpuCall` prepares the call's memory and
// lists its launches, and GpuProgram.cpp runs them.

#pragma once

#include "runtime/gpu/GpuProgram.h"

namespace tw::rt {

/// The base of an ordinary run and of a rehearsal.
class GpuCall {
public:
  GpuCall(const GpuProgram &program, const Call &call)
      : program(program), executable(*program.executable), gpu(program.owner), call(call),
        workspace(call.workspace), sizes(workspace.sizes), device(workspace.gpu) {}
  virtual ~GpuCall() = default;

protected:
  /// Gives the inputs and the slots memory on the device, makes the queue, and empties the list.
  Failure prepare();
  /// The call must have its outputs.
  Failure bindOutputs();
  /// Adds the launches of `span` and their arguments to `device.list`, with memory for their claims
  /// and their scratch area.
  Failure listLaunches(const Span &span);
  void clearList();
  /// Only memory that is on the device already is overwritten there.
  bool mayWriteInputs() const {
    return !workspace.overwrites.empty() && (call.enqueueing || call.state);
  }
  /// The memory of a slot, or of an input that is copied. Otherwise null.
  const GpuMemory *memoryOf(BufferRef buffer) const;
  uint64_t handleOf(BufferRef buffer) const;
  Failure uploadInputs();
  /// Waits for the queue, and gives `submitted` or else the wait's own failure. It waits even after
  /// a failure, since copies may be under way in the host's memory.
  Failure finishAfter(Failure submitted) const;

  const GpuProgram &program;
  const Executable &executable;
  Gpu &gpu;
  const Call &call;
  Workspace &workspace;
  const std::vector<int64_t> &sizes;
  GpuWorkspace &device;
  /// Whether any launch that has been listed has a fault site.
  bool canFault = false;

private:
  /// Copies `from` to the start of `to`, after the launches that are listed. Only a call with
  /// stretches has anything to keep.
  virtual Failure copyOnDevice(const GpuMemory & /*to*/, const GpuMemory & /*from*/) {
    return nullptr;
  }
  /// Comes before a launch that overwrites an input. See `Takeover::gate`.
  virtual Failure passGate() { return nullptr; }
  /// See `State::saveRows`.
  virtual Failure saveRows(size_t /*position*/) { return nullptr; }

  /// Each tensor has an allocation of its own, so only a tensor has to fit the device's limit.
  Failure reserve(std::unique_ptr<GpuMemory> &memory, int64_t bytes);
  /// The same while listed launches may use `memory`.
  Failure claim(std::unique_ptr<GpuMemory> &memory, int64_t bytes, bool keepsContents);
  Failure bind(GpuWorkspace::Port &port, const void *data, int64_t bytes, bool isOnGpu);
  static void bind(GpuWorkspace::Port &port, const GpuMemory &memory);
  uint64_t argumentFor(Parameter parameter, size_t position) const;
  Failure listLaunch(size_t position);
};

/// The first of the two runs of a call with guard bytes, in Rehearsal.cpp. The caller's outputs are
/// not written. A kernel's fault stays set, for the ordinary run to report.
Failure rehearseOnGpu(const GpuProgram &program, const Call &call);

/// `GpuQueue::launch`, but in parts if the call can be cancelled and looks long. See LongRuns.cpp.
Failure launchCancellably(GpuQueue &queue, const GpuProgram &program, const LaunchList &list);

} // namespace tw::rt
