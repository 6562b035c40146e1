#include "runtime/cpu/CpuProgram.h"

#include "runtime/core/LaunchOrder.h"
#include "runtime/core/Profile.h"
#include "runtime/core/Signature.h"
#include "runtime/core/Sizes.h"
#include "runtime/core/State.h"
#include "runtime/core/Stretches.h"
#include "runtime/cpu/ThreadPool.h"
#include "runtime/support/FloatState.h"

#include <unistd.h>

#include <algorithm>
#include <bit>
#include <chrono>
#include <cstring>
#include <mutex>
#include <numeric>

namespace tw::rt {
namespace {

/// Keeps the fault of a launch's lowest task, so that the error is the same on any number of
/// threads.
class FirstFault {
public:
  void report(int64_t task, const Fault &fault) {
    std::scoped_lock lock(mutex);
    if (first.site == 0 || task < firstTask) {
      first = fault;
      firstTask = task;
    }
  }

  /// Call it only after the launch has ended.
  Failure toFailure(const Launch &launch) const {
    return first.site == 0 ? nullptr : failureOf(first, launch);
  }

private:
  std::mutex mutex;
  Fault first;
  int64_t firstTask = 0;
};

/// What a kernel calls from a long loop. `Fault::size` holds the call's cancellation.
void pollFromKernel(Fault *fault) {
  if (std::bit_cast<Cancellation *>(fault->size)->poll())
    fault->site = -1;
}

/// Adds `bytes`, rounded up to cache lines, to `total`. False if `bytes` is negative or the sum
/// overflows.
bool addLines(int64_t &total, int64_t bytes) {
  return bytes >= 0 && !__builtin_add_overflow(bytes, cacheLineBytes - 1, &bytes) &&
         !__builtin_add_overflow(total, bytes / cacheLineBytes * cacheLineBytes, &total);
}

int64_t physicalMemoryBytes() {
  static const int64_t bytes = int64_t{::sysconf(_SC_PHYS_PAGES)} * ::sysconf(_SC_PAGESIZE);
  return bytes;
}

class Execution final : StretchRunner {
public:
  Execution(const Executable &executable, const Call &call, bool hasGuardBytes)
      : executable(executable), call(call), workspace(call.workspace), sizes(workspace.sizes),
        margin(hasGuardBytes ? guardBytes : 0) {}

  Failure run();
  /// See GuardBytes.h. The caller's outputs are not written.
  Failure rehearse();

private:
  FailureOr<const void *> fetch(BufferRef buffer, int64_t) override {
    return static_cast<const void *>(addressOf(buffer));
  }
  Failure launch(const Span &span) override;
  Failure takeOutputs() override;
  void exchange(Swap swap) override {
    std::swap(workspace.slotPlaces[swap.current], workspace.slotPlaces[swap.next]);
  }
  Arena &claimedSlot(uint32_t slot) const {
    return workspace.claimedSlots[workspace.slotPlaces[slot]];
  }

  void restoreInputs() const;
  Failure runWhole();
  Failure runStretches();
  Failure layOutArena();
  /// Puts the scratch memory for the launches of `span` into the arena, after the slots.
  Failure reserveArena(const Span &span);
  void *addressOf(BufferRef buffer) const;
  Failure runLaunch(const Launch &launch);
  /// Also times the launch, if the call is profiled.
  Failure runLaunchAt(size_t position);
  /// Also checks the guard bytes of the slots that the launch claims.
  Failure runGuardedAt(size_t position);

  const Executable &executable;
  const Call &call;
  Workspace &workspace;
  const std::vector<int64_t> &sizes;
  /// The guard bytes on each side of a claimed slot.
  const int64_t margin;
  /// Null once an input may have changed.
  Cancellation *cancellation = Cancellation::current();
  /// The total size of the slots, and the size of one thread's scratch memory.
  int64_t slotBytes = 0, scratchBytes = 0;
  /// The most threads that any launch can use.
  int64_t threads = 0;
  bool hasSavedInputs = false;
};

Failure Execution::layOutArena() {
  workspace.slotPlaces.clear();
  for (SizeRef slot : executable.slots) {
    workspace.slotPlaces.push_back(slotBytes);
    if (!addLines(slotBytes, sizes[slot]))
      return impossibleSize(executable, sizes);
  }
  return reserveArena(executable.firstSpan());
}

Failure Execution::reserveArena(const Span &span) {
  LaunchMaxima most = maximaOf(span.launches.of(executable.launches), sizes);
  scratchBytes = 0;
  threads = std::min(static_cast<int64_t>(call.threads), most.tasks);
  int64_t total = 0;
  if (!addLines(scratchBytes, most.scratchBytes) ||
      __builtin_mul_overflow(scratchBytes, threads, &total) || !addLines(total, slotBytes))
    return impossibleSize(executable, sizes);
  return workspace.arena.reserve(total);
}

/// Saves each input that an output is about to overwrite too early.
Failure Execution::takeOutputs() {
  std::vector<Arena> &saved = workspace.savedInputs;
  saved.resize(std::max(saved.size(), workspace.overwrites.size()));
  for (size_t number = 0; number < workspace.overwrites.size(); ++number) {
    auto [index, takeover] = workspace.overwrites[number];
    if (takeover)
      continue;
    const tw_tensor &input = *workspace.inputs[index];
    int64_t bytes = bytesOf(input).value_or(0);
    TW_RT_TRY(saved[number].reserve(bytes));
    std::memcpy(saved[number].data(), input.data, bytes);
  }
  hasSavedInputs = true;
  return nullptr;
}

void Execution::restoreInputs() const {
  for (size_t number = 0; hasSavedInputs && number < workspace.overwrites.size(); ++number)
    if (auto [index, takeover] = workspace.overwrites[number]; !takeover) {
      const tw_tensor &input = *workspace.inputs[index];
      std::memcpy(const_cast<void *>(input.data), workspace.savedInputs[number].data(),
                  bytesOf(input).value_or(0));
    }
}

void *Execution::addressOf(BufferRef buffer) const {
  switch (buffer.kind) {
  case BufferRef::Input:
    for (size_t number = 0; number < workspace.overwrites.size(); ++number)
      if (auto [input, takeover] = workspace.overwrites[number]; input == buffer.index && !takeover)
        return workspace.savedInputs[number].data();
    return const_cast<void *>(workspace.inputs[buffer.index]->data);
  case BufferRef::Output:
    return workspace.outputs[buffer.index];
  case BufferRef::Weight:
    return const_cast<std::byte *>(executable.weights[buffer.index].data.get());
  case BufferRef::Slot:
    return executable.stretches.empty()
               ? workspace.arena.data() + workspace.slotPlaces[buffer.index]
               : claimedSlot(buffer.index).data() + margin;
  case BufferRef::None:
    break;
  }
  return nullptr;
}

Failure Execution::runLaunch(const Launch &launch) {
  workspace.buffers.clear();
  for (BufferRef buffer : launch.buffers)
    workspace.buffers.push_back(addressOf(buffer));

  if (sizes[launch.tasks] > 0 && sizes[launch.scratchBytes] >= int64_t{sizeof(int64_t)})
    for (int64_t thread = 0; thread < threads; ++thread)
      std::memset(workspace.arena.data() + slotBytes + thread * scratchBytes, 0, sizeof(int64_t));

  // A loop's launch goes back and forth through its tasks. Where its weights are a little too many
  // for a core's cache, it then starts with those that are still there.
  bool descends = false;
  if (!executable.loops.empty()) {
    workspace.descends.resize(executable.launches.size());
    auto turn = workspace.descends[&launch - executable.launches.data()];
    descends = turn;
    turn.flip();
  }

  FirstFault faults;
  // Captured by value, all that a worker needs to start a task is in one place.
  parallelFor(
      sizes[launch.tasks], call.threads,
      [&faults, kernel = launch.function, buffers = workspace.buffers.data(), dims = sizes.data(),
       scratch = workspace.arena.data() + slotBytes, stride = scratchBytes,
       cancellation = cancellation](int64_t task, size_t thread) {
        Fault fault;
        if (cancellation) {
          if (cancellation->poll())
            return;
          fault.index = std::bit_cast<int64_t>(&pollFromKernel);
          fault.size = std::bit_cast<int64_t>(cancellation);
        }
        kernel(buffers, dims, task, scratch + thread * stride, &fault);
        if (fault.site != 0)
          faults.report(task, fault);
      },
      descends);
  // A launch without tasks has not polled yet.
  if (cancellation &&
      (sizes[launch.tasks] > 0 ? cancellation->isRequested() : cancellation->poll()))
    return cancelled();
  return faults.toFailure(launch);
}

Failure Execution::runLaunchAt(size_t position) {
  if (workspace.isGate(position)) {
    if (cancellation && cancellation->poll())
      return cancelled();
    cancellation = nullptr;
  }
  if (call.state && call.state->savesAt(position))
    TW_RT_TRY(
        call.state->saveRows(executable, position, sizes, [&](BufferRef buffer, int64_t bytes) {
          return fetch(buffer, bytes);
        }));
  if (workspace.skips(position)) {
    if (call.profile)
      call.profile->tallies[position] = {};
    return nullptr;
  }
  if (!call.profile)
    return runLaunch(executable.launches[position]);
  auto start = std::chrono::steady_clock::now();
  Failure failure = runLaunch(executable.launches[position]);
  std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
  call.profile->tallies[position].seconds += time.count();
  return failure;
}

Failure Execution::runGuardedAt(size_t position) {
  auto areaOf = [&](Claim claim) { return GuardedArea::ofSlot(claim.slot, sizes[claim.bytes]); };
  for (Claim claim : executable.launches[position].claims)
    areaOf(claim).writePatterns(claimedSlot(claim.slot).data());
  Failure fault = runLaunchAt(position);
  for (Claim claim : executable.launches[position].claims)
    TW_RT_TRY(areaOf(claim).checkPatterns(claimedSlot(claim.slot).data(), executable, position));
  return fault;
}

Failure Execution::launch(const Span &span) {
  TW_RT_TRY(reserveArena(span));
  auto claimAndRun = [&](size_t position) -> Failure {
    for (Claim claim : executable.launches[position].claims)
      TW_RT_TRY(
          claimedSlot(claim.slot).claim(sizes[claim.bytes] + 2 * margin, claim.keepsContents));
    return margin > 0 ? runGuardedAt(position) : runLaunchAt(position);
  };
  DefaultFloatState floatState;
  return forEachLaunch(executable, span, workspace.sizes, workspace.slotPlaces, claimAndRun);
}

Failure Execution::runStretches() {
  std::vector<Arena> &slots = workspace.claimedSlots;
  slots.resize(std::max(slots.size(), executable.slots.size()));
  workspace.slotPlaces.resize(executable.slots.size());
  std::iota(workspace.slotPlaces.begin(), workspace.slotPlaces.end(), 0);
  TW_RT_TRY(follow(executable, call, physicalMemoryBytes()));
  if (call.profile)
    for (const Arena &slot : slots)
      slotBytes += slot.size();
  return nullptr;
}

Failure Execution::runWhole() {
  TW_RT_TRY(layOutArena());
  TW_RT_TRY(obtainOutputs(executable, call));
  TW_RT_TRY(takeOutputs());
  if (call.profile)
    call.profile->count(executable, executable.firstSpan(), sizes);
  DefaultFloatState floatState;
  return forEachLaunch(executable, executable.firstSpan(), workspace.sizes, workspace.slotPlaces,
                       [&](size_t position) { return runLaunchAt(position); });
}

Failure Execution::run() {
  call.route.device = "cpu";
  workspace.descends.clear();
  if (call.profile)
    call.profile->start(executable);
  if (Failure failure = executable.stretches.empty() ? runWhole() : runStretches()) {
    restoreInputs();
    return failure;
  }
  if (call.profile) {
    call.profile->finish(executable);
    call.profile->arenaBytes = slotBytes;
  }
  return nullptr;
}

Failure Execution::rehearse() {
  TW_RT_TRY(layOutArena());
  // The arena is laid out again, with room for the patterns and for the outputs.
  std::vector<std::pair<GuardedArea, int64_t>> areas;
  bool fits = true;
  slotBytes = 0;
  auto place = [&](GuardedArea area) {
    int64_t start = areas.emplace_back(std::move(area), slotBytes).second;
    fits &= addLines(slotBytes, areas.back().first.bytes) && addLines(slotBytes, 2 * guardBytes);
    return fits ? start + guardBytes : 0;
  };
  for (size_t slot = 0; slot < executable.slots.size(); ++slot)
    workspace.slotPlaces[slot] = place(GuardedArea::ofSlot(slot, sizes[executable.slots[slot]]));
  std::vector<int64_t> outputOffsets(executable.outputs.size());
  for (size_t index = 0; index < outputOffsets.size(); ++index)
    outputOffsets[index] =
        place(GuardedArea::ofOutput(executable.outputs[index], workspace.outputBytes[index]));
  size_t firstScratch = areas.size();
  int64_t scratchStart = slotBytes;
  for (int64_t thread = 0; thread < threads; ++thread)
    place(GuardedArea::ofScratch(scratchBytes));
  if (!fits || !addLines(slotBytes, guardBytes))
    return impossibleSize(executable, sizes);
  TW_RT_TRY(workspace.arena.reserve(slotBytes));
  slotBytes = scratchStart + guardBytes;
  scratchBytes += 2 * guardBytes;

  std::byte *arena = workspace.arena.data();
  std::vector<void *> outputs(outputOffsets.size());
  std::ranges::transform(outputOffsets, outputs.begin(), [&](int64_t at) { return arena + at; });
  auto runAndCheck = [&](size_t position) -> Failure {
    const Launch &launch = executable.launches[position];
    if (sizes[launch.tasks] <= 0)
      return nullptr;
    for (auto &[area, start] : std::span(areas).subspan(firstScratch))
      area.bytes = sizes[launch.scratchBytes];
    for (const auto &[area, start] : areas)
      area.writePatterns(arena + start);
    Failure fault = runLaunch(launch);
    for (const auto &[area, start] : areas)
      TW_RT_TRY(area.checkPatterns(arena + start, executable, position));
    return fault;
  };
  DefaultFloatState floatState;
  workspace.outputs.swap(outputs);
  Failure failure = forEachLaunch(executable, executable.firstSpan(), workspace.sizes,
                                  workspace.slotPlaces, runAndCheck);
  workspace.outputs.swap(outputs);
  return failure;
}

} // namespace

Failure CpuProgram::execute(const Call &call) const {
  if (hasGuardBytes && executable->stretches.empty()) [[unlikely]]
    TW_RT_TRY(Execution(*executable, call, hasGuardBytes).rehearse());
  return Execution(*executable, call, hasGuardBytes).run();
}

} // namespace tw::rt
