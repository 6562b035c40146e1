#include "runtime/Processors.h"

#include "runtime/ThreadPool.h"

#include <sched.h>

#include <algorithm>
#include <fstream>
#include <thread>

namespace tw::rt {

/// The limit that one group sets. Version 2 writes "max" for none, and version 1 writes -1.
static std::optional<size_t> quotaOf(const std::string &folder, bool isVersion2) {
  int64_t quota = 0;
  int64_t period = 0;
  if (isVersion2) {
    std::ifstream(folder + "/cpu.max") >> quota >> period;
  } else {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0)
    return std::nullopt;
  return (quota - 1) / period + 1;
}

std::optional<size_t> processorQuota(const std::string &root) {
  std::optional<size_t> lowest;
  // Each line is "number:controllers:path", with no controllers for version 2.
  std::ifstream groups(root + "/proc/self/cgroup");
  std::string number;
  std::string controllers;
  std::string path;
  while (std::getline(groups, number, ':') && std::getline(groups, controllers, ':') &&
         std::getline(groups, path)) {
    bool isVersion2 = controllers.empty();
    if (!isVersion2 && ("," + controllers + ",").find(",cpu,") == std::string::npos)
      continue;
    // Every group on the way up limits this one. A container sees only the last few of them.
    std::string mount = root + (isVersion2 ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu");
    for (size_t end = path.size(); end != std::string::npos; end = path.rfind('/')) {
      path.resize(end);
      if (std::optional<size_t> quota = quotaOf(mount + path, isVersion2))
        lowest = std::min(*quota, lowest.value_or(*quota));
    }
  }
  return lowest;
}

static size_t allowedProcessors() {
  cpu_set_t mask;
  // The call fails on a machine with more processors than the mask has bits.
  if (::sched_getaffinity(0, sizeof(mask), &mask) != 0)
    return std::thread::hardware_concurrency();
  return CPU_COUNT(&mask);
}

Failure resolveThreads(size_t &threads) {
  if (threads > maxThreads)
    return fail(TW_ERROR_USAGE, "cannot use {} threads; the most is {}", threads, maxThreads);
  if (threads == 0)
    threads = std::clamp<size_t>(
        std::min(allowedProcessors(), processorQuota("").value_or(maxThreads)), 1, maxThreads);
  return nullptr;
}

} // namespace tw::rt
