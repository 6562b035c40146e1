// Guard bytes on a GPU: a run of one launch at a time, in memory that lies between known patterns.
// GuardBytes.h explains the method.

#include "runtime/core/Sizes.h"
#include "runtime/gpu/GpuCall.h"

#include <algorithm>
#include <list>

namespace tw::rt {
namespace {

/// While it lives, `place` holds a view of `whole` instead of the workspace's own memory.
struct GuardedMemory {
  GuardedMemory(GuardedArea area, std::unique_ptr<GpuMemory> &place)
      : area(std::move(area)), place(place), displaced(std::move(place)) {}
  ~GuardedMemory() { place = std::move(displaced); }

  GuardedArea area;
  std::unique_ptr<GpuMemory> &place;
  std::unique_ptr<GpuMemory> displaced, whole;
};

class Rehearsal final : GpuCall {
public:
  using GpuCall::GpuCall;

  Failure run();

private:
  /// Puts guarded memory in `place` until the rehearsal ends.
  Failure guard(std::unique_ptr<GpuMemory> &place, GuardedArea area);
  Failure launchAndCheck(const LaunchList::Entry &entry);

  std::list<GuardedMemory> guarded;
};

Failure Rehearsal::guard(std::unique_ptr<GpuMemory> &place, GuardedArea area) {
  GuardedMemory &memory = guarded.emplace_back(std::move(area), place);
  memory.whole = TW_RT_TRY(gpu.allocate(memory.area.totalBytes()));
  place = TW_RT_TRY(gpu.viewFrom(*memory.whole, guardBytes));
  std::vector<std::byte> bytes(memory.area.totalBytes());
  memory.area.writePatterns(bytes.data());
  return finishAfter(device.queue->upload(*memory.whole, bytes.data(), std::ssize(bytes)));
}

Failure Rehearsal::launchAndCheck(const LaunchList::Entry &entry) {
  std::span<const uint64_t> arguments = device.list.argumentsOf(entry);
  LaunchList one{.shape = device.list.shape,
                 .sizes = device.list.sizes,
                 .entries = {{entry.launch, entry.groups, 0, entry.argumentCount}},
                 .isPart = true,
                 .arguments = {arguments.begin(), arguments.end()}};
  TW_RT_TRY(finishAfter(device.queue->launch(program.module, one)));
  for (const GuardedMemory &memory : guarded) {
    if (std::ranges::find(arguments, memory.place->handle) == arguments.end())
      continue;
    std::vector<std::byte> bytes(memory.area.totalBytes());
    TW_RT_TRY(finishAfter(device.queue->download(bytes.data(), *memory.whole, std::ssize(bytes))));
    TW_RT_TRY(memory.area.checkPatterns(bytes.data(), executable, entry.launch));
  }
  return isCancelled() ? cancelled() : nullptr;
}

Failure Rehearsal::run() {
  TW_RT_TRY(prepare());
  TW_RT_TRY(bindOutputs());
  for (size_t slot = 0; slot < executable.slots.size(); ++slot)
    TW_RT_TRY(guard(device.slots[slot], GuardedArea::ofSlot(slot, sizes[executable.slots[slot]])));
  for (size_t index = 0; index < device.outputs.size(); ++index) {
    GpuWorkspace::Port &port = device.outputs[index];
    TW_RT_TRY(guard(port.staging, GuardedArea::ofOutput(executable.outputs[index],
                                                        workspace.outputBytes[index])));
    port.handle = port.staging->handle;
  }
  int64_t scratchBytes = maximaOf(executable.launches, sizes).scratchBytes;
  TW_RT_TRY(guard(device.scratch, GuardedArea::ofScratch(scratchBytes)));
  TW_RT_TRY(listLaunches(executable.firstSpan()));
  TW_RT_TRY(finishAfter(uploadInputs()));
  for (const LaunchList::Entry &entry : device.list.entries)
    TW_RT_TRY(launchAndCheck(entry));
  return nullptr;
}

} // namespace

Failure rehearseOnGpu(const GpuProgram &program, const Call &call) {
  return Rehearsal(program, call).run();
}

} // namespace tw::rt
