#include "runtime/Execute.h"

#include "runtime/FloatState.h"
#include "runtime/Profile.h"
#include "runtime/Signature.h"
#include "runtime/Sizes.h"
#include "runtime/ThreadPool.h"

#include <algorithm>
#include <chrono>
#include <mutex>

namespace tw::rt {
namespace {

/// Of the faults in one launch, that of the lowest task: the same on any number of threads.
class FirstFault {
public:
  void report(int64_t task, const Fault &fault) {
    std::scoped_lock lock(mutex);
    if (first.site == 0 || task < firstTask) {
      first = fault;
      firstTask = task;
    }
  }

  /// For after the launch.
  Failure toFailure(const Launch &launch) const {
    if (first.site == 0)
      return nullptr;
    const FaultSite &site = launch.faultSites[first.site - 1];
    std::string place = site.node.empty() ? fmt::format("kernel \"{}\"", launch.kernel)
                                          : fmt::format("node \"{}\"", site.node);
    if (site.kind == FaultSite::DivisionByZero)
      return fail(TW_ERROR_INPUT, "{}: integer division by zero", place);
    if (first.size == 0)
      return fail(TW_ERROR_INPUT, "{}: index {} is out of range for an empty axis", place,
                  first.index);
    return fail(TW_ERROR_INPUT, "{}: index {} is out of range [{}, {}] for an axis of size {}",
                place, first.index, -first.size, first.size - 1, first.size);
  }

private:
  std::mutex mutex;
  Fault first;
  int64_t firstTask = 0;
};

bool overlap(const void *first, int64_t firstBytes, const void *second, int64_t secondBytes) {
  auto firstStart = reinterpret_cast<uintptr_t>(first);
  auto secondStart = reinterpret_cast<uintptr_t>(second);
  return std::max(firstStart, secondStart) <
         std::min(firstStart + firstBytes, secondStart + secondBytes);
}

/// Adds `bytes`, rounded up to cache lines, to `total`. False if the result is no size.
bool addLines(int64_t &total, int64_t bytes) {
  return bytes >= 0 && !__builtin_add_overflow(bytes, cacheLineBytes - 1, &bytes) &&
         !__builtin_add_overflow(total, bytes / cacheLineBytes * cacheLineBytes, &total);
}

class Execution {
public:
  Execution(const Executable &executable, const Call &call)
      : executable(executable), call(call), workspace(call.workspace), sizes(workspace.sizes) {}

  Failure run();

private:
  Failure layOutArena();
  Failure obtainOutput(size_t index);
  Failure checkDisjoint(size_t index) const;
  void *addressOf(BufferRef buffer) const;
  Failure runLaunch(const Launch &launch);
  Failure timeLaunch(const Launch &launch);

  const Executable &executable;
  const Call &call;
  Workspace &workspace;
  const std::vector<int64_t> &sizes;
  /// Of all slots, and of one thread's scratch.
  int64_t slotBytes = 0, scratchBytes = 0;
};

Failure Execution::layOutArena() {
  workspace.slotOffsets.clear();
  for (SizeRef slot : executable.slots) {
    workspace.slotOffsets.push_back(slotBytes);
    if (!addLines(slotBytes, sizes[slot]))
      return impossibleSize(executable, sizes);
  }

  int64_t mostScratch = 0;
  int64_t mostTasks = 0;
  for (const Launch &launch : executable.launches) {
    if (sizes[launch.tasks] > 0) {
      mostScratch = std::max(mostScratch, sizes[launch.scratchBytes]);
      mostTasks = std::max(mostTasks, sizes[launch.tasks]);
    }
  }
  int64_t threads = std::min(static_cast<int64_t>(call.threads), mostTasks);
  int64_t total = 0;
  if (!addLines(scratchBytes, mostScratch) ||
      __builtin_mul_overflow(scratchBytes, threads, &total) || !addLines(total, slotBytes))
    return impossibleSize(executable, sizes);
  return workspace.arena.reserve(total);
}

Failure Execution::obtainOutput(size_t index) {
  const TensorSpec &spec = executable.outputs[index];
  workspace.shape.clear();
  for (SizeRef dim : spec.dims)
    workspace.shape.push_back(sizes[dim]);
  tw_tensor output{spec.name.c_str(), spec.dtype, spec.dims.size(), workspace.shape.data(),
                   nullptr};
  std::optional<int64_t> bytes = bytesOf(output);
  if (!bytes)
    return impossibleSize(executable, sizes);

  void *data = nullptr;
  if (!call.allocate(call.user, index, &output, *bytes, &data) || (!data && *bytes > 0))
    return fail(TW_ERROR_USAGE, "the caller gave no memory for output \"{}\", which is {}",
                spec.name, typeTextOf(output));
  workspace.outputs[index] = data;
  workspace.outputBytes[index] = *bytes;
  return checkDisjoint(index);
}

Failure Execution::checkDisjoint(size_t index) const {
  auto overlapsOutput = [&](const void *data, int64_t bytes) {
    return overlap(workspace.outputs[index], workspace.outputBytes[index], data, bytes);
  };
  auto clash = [&](const char *role, const TensorSpec &other) {
    return fail(TW_ERROR_INPUT, "the memory for output \"{}\" overlaps {} \"{}\"",
                executable.outputs[index].name, role, other.name);
  };
  for (size_t input = 0; input < workspace.inputs.size(); ++input)
    if (overlapsOutput(workspace.inputs[input]->data,
                       bytesOf(*workspace.inputs[input]).value_or(0)))
      return clash("input", executable.inputs[input]);
  for (size_t other = 0; other < index; ++other)
    if (overlapsOutput(workspace.outputs[other], workspace.outputBytes[other]))
      return clash("output", executable.outputs[other]);
  return nullptr;
}

void *Execution::addressOf(BufferRef buffer) const {
  switch (buffer.kind) {
  case BufferRef::Input:
    return const_cast<void *>(workspace.inputs[buffer.index]->data);
  case BufferRef::Output:
    return workspace.outputs[buffer.index];
  case BufferRef::Weight:
    return const_cast<std::byte *>(executable.weights[buffer.index].get());
  case BufferRef::Slot:
    return workspace.arena.data() + workspace.slotOffsets[buffer.index];
  case BufferRef::None:
    break;
  }
  return nullptr;
}

Failure Execution::runLaunch(const Launch &launch) {
  workspace.buffers.clear();
  for (BufferRef buffer : launch.buffers)
    workspace.buffers.push_back(addressOf(buffer));

  FirstFault faults;
  // Captured by value, all that a worker needs to start a task is in one place.
  parallelFor(sizes[launch.tasks], call.threads,
              [&faults, kernel = launch.function, buffers = workspace.buffers.data(),
               dims = sizes.data(), scratch = workspace.arena.data() + slotBytes,
               stride = scratchBytes](int64_t task, size_t thread) {
                Fault fault;
                kernel(buffers, dims, task, scratch + thread * stride, &fault);
                if (fault.site != 0)
                  faults.report(task, fault);
              });
  return faults.toFailure(launch);
}

Failure Execution::timeLaunch(const Launch &launch) {
  auto start = std::chrono::steady_clock::now();
  Failure failure = runLaunch(launch);
  std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
  call.profile->add(launch, time.count(), sizes[launch.flops], sizes[launch.bytes]);
  return failure;
}

Failure Execution::run() {
  if (Failure failure = evaluateSizes(executable, workspace.inputs, workspace.sizes))
    return failure;
  if (Failure failure = layOutArena())
    return failure;
  if (call.profile)
    call.profile->arenaBytes = slotBytes;

  workspace.outputs.resize(executable.outputs.size());
  workspace.outputBytes.resize(executable.outputs.size());
  for (size_t index = 0; index < executable.outputs.size(); ++index)
    if (Failure failure = obtainOutput(index))
      return failure;

  DefaultFloatState floatState;
  for (const Launch &launch : executable.launches)
    if (Failure failure = call.profile ? timeLaunch(launch) : runLaunch(launch))
      return failure;
  return nullptr;
}

} // namespace

Failure execute(const Executable &executable, const Call &call) {
  return Execution(executable, call).run();
}

} // namespace tw::rt
