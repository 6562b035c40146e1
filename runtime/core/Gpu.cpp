#include "runtime/core/Gpu.h"

#include <pthread.h>

#include <algorithm>
#include <charconv>
#include <utility>

namespace tw::rt {

static constinit uint64_t forks = 0;
[[maybe_unused]] static const int forkHandler = ::pthread_atfork(nullptr, nullptr, [] { ++forks; });

uint64_t ProcessMark::currentGeneration() { return forks; }

bool ProcessMark::isInherited() const { return generation != currentGeneration(); }

std::optional<int64_t> GpuInfo::scoreOf(std::string_view arch) const {
  constexpr std::string_view prefix = "sm_";
  int64_t needed = 0;
  if (arch.starts_with(prefix))
    std::from_chars(arch.data() + prefix.size(), arch.data() + arch.size(), needed);
  bool isExact = arch.ends_with('a');
  if (isExact ? needed != computeCapability : needed > computeCapability)
    return std::nullopt;
  return 2 * needed + (isExact ? 1 : 0);
}

Failure Gpu::checkUsable() const {
  if (!info.problem.empty())
    return fail(TW_ERROR_SYSTEM, "{} ({}) cannot be used: {}", info.device, info.name,
                info.problem);
  if (opener.isInherited())
    return fail(TW_ERROR_SYSTEM, "{} cannot be used: {}; {}", info.device, inheritedDriverReason,
                inheritedDriverFix);
  if (isLost)
    return fail(TW_ERROR_SYSTEM, "{} cannot be used until the process restarts, after: {}",
                info.device, lossCause);
  return nullptr;
}

Failure Gpu::failed(const std::string &message, bool losesContext) {
  if (losesContext)
    std::call_once(losing, [&] {
      lossCause = message;
      isLost = true;
    });
  return fail(TW_ERROR_SYSTEM, "{}: {}", info.device, message);
}

FailureOr<std::shared_ptr<GpuModule>> Gpu::load(const Executable &executable) {
  TW_RT_TRY(checkUsable());
  if (!executable.image || executable.image->format != info.format)
    return fail(TW_ERROR_USAGE, "the model was not compiled for {}", info.device);
  for (const Launch &launch : executable.launches) {
    if (launch.groupSize > info.maxGroupSize)
      return failed(fmt::format("kernel \"{}\" needs groups of {} threads, but the limit is {}",
                                launch.kernel, launch.groupSize, info.maxGroupSize));
    // A file of version 3 is left to the driver, which may take more than it reports.
    size_t bytes = launch.parameters ? launch.parameters->size() * sizeof(uint64_t) : 0;
    if (std::cmp_greater(bytes, info.parameterBytes))
      return failed(fmt::format("kernel \"{}\" has {} bytes of parameters, but the limit is {}; "
                                "compile the model on this machine, and save it from there",
                                launch.kernel, bytes, info.parameterBytes));
  }
  // Drivers refuse an image without kernels.
  if (executable.launches.empty())
    return std::shared_ptr<GpuModule>();
  return loadImage(*executable.image, executable.launches);
}

FailureOr<std::unique_ptr<GpuMemory>> Gpu::allocate(int64_t bytes) {
  int64_t limit = info.maxAllocationBytes / gpuAlignment * gpuAlignment;
  if (bytes > limit)
    return failed(fmt::format("a tensor needs {} bytes, but the limit for one allocation is {}",
                              bytes, limit));
  int64_t accesses = std::max<int64_t>(1, (bytes + gpuAlignment - 1) / gpuAlignment);
  return allocateExactly(accesses * gpuAlignment);
}

FailureOr<std::unique_ptr<GpuMemory>> Gpu::viewFrom(const GpuMemory &whole, int64_t offset) {
  return std::make_unique<GpuMemory>(whole.handle + offset, whole.bytes - offset);
}

FailureOr<GpuWeights> Gpu::share(std::span<const Weight> weights) {
  std::scoped_lock lock(uploading);
  std::erase_if(uploads, [](const auto &entry) { return entry.second.original.expired(); });
  GpuWeights copies;
  std::unique_ptr<GpuQueue> queue;
  for (const Weight &weight : weights) {
    // In a file, an empty weight has the address of the next one.
    Upload &upload = uploads[weight.bytes > 0 ? weight.data.get() : nullptr];
    std::shared_ptr<const GpuMemory> &copy = copies.emplace_back(upload.copy.lock());
    if (copy && copy->bytes >= weight.bytes)
      continue;
    if (!queue)
      queue = TW_RT_TRY(makeQueue());
    copy = TW_RT_TRY(allocate(weight.bytes));
    if (weight.bytes > 0)
      TW_RT_TRY(queue->upload(*copy, weight.data.get(), weight.bytes));
    TW_RT_TRY(queue->finish());
    upload = {weight.data, copy};
  }
  return copies;
}

} // namespace tw::rt
