#include "runtime/cpu/Processors.h"

#include "runtime/cpu/ThreadPool.h"

#include <sched.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <fstream>
#include <sstream>
#include <thread>

namespace tw::rt {
namespace {

/// A mounted hierarchy of control groups that can limit CPU time.
struct Mount {
  /// The group that is seen at `folder`, without a final slash. A container sees only its own.
  std::string group;
  std::string folder;
  bool isVersion2;
};

} // namespace

static bool namesCpu(const std::string &list) {
  return ("," + list + ",").find(",cpu,") != std::string::npos;
}

/// In a path in mountinfo, a blank or a backslash is a backslash and three octal digits.
static std::string unescape(std::string path) {
  constexpr size_t length = 4;
  for (size_t at = 0; at + length <= path.size(); ++at) {
    unsigned char code = 0;
    if (path[at] == '\\' &&
        std::from_chars(&path[at + 1], &path[at + length], code, 8).ec == std::errc())
      path.replace(at, length, 1, static_cast<char>(code));
  }
  return path;
}

/// From a line of mountinfo: "id parent device group folder ... - type source options".
static std::optional<Mount> parseMount(const std::string &line) {
  std::istringstream fields(line);
  std::string skipped;
  std::string group;
  std::string folder;
  std::string type;
  std::string options;
  fields >> skipped >> skipped >> skipped >> group >> folder;
  while (fields >> skipped && skipped != "-") {
  }
  fields >> type >> skipped >> options;
  if (type != "cgroup2" && (type != "cgroup" || !namesCpu(options)))
    return std::nullopt;
  return Mount{group == "/" ? "" : unescape(group), unescape(folder), type == "cgroup2"};
}

/// The process's group, from lines of "number:controllers:path". Version 2 lists no controllers.
static std::string ownGroup(const std::string &root, bool isVersion2) {
  std::ifstream groups(root + "/proc/self/cgroup");
  std::string number;
  std::string controllers;
  std::string path;
  while (std::getline(groups, number, ':') && std::getline(groups, controllers, ':') &&
         std::getline(groups, path))
    if (isVersion2 ? controllers.empty() : namesCpu(controllers))
      return path;
  return "";
}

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
  std::ifstream mounts(root + "/proc/self/mountinfo");
  for (std::string line; std::getline(mounts, line);) {
    std::optional<Mount> mount = parseMount(line);
    if (!mount)
      continue;
    std::string group = ownGroup(root, mount->isVersion2);
    if (!(group + "/").starts_with(mount->group + "/"))
      continue;
    // Every group on the way up limits this one.
    std::string top = root + mount->folder;
    std::string below = group.substr(mount->group.size());
    for (size_t end = below.size(); end != std::string::npos; end = below.rfind('/')) {
      below.resize(end);
      if (std::optional<size_t> quota = quotaOf(top + below, mount->isVersion2))
        lowest = std::min(*quota, lowest.value_or(*quota));
    }
  }
  return lowest;
}

static size_t allowedProcessors() {
  // The call fails unless the mask has a bit for every processor that the machine could have.
  constexpr size_t mostThatLinuxSupports = 8192;
  std::array<cpu_set_t, mostThatLinuxSupports / CPU_SETSIZE> mask{};
  if (::sched_getaffinity(0, sizeof(mask), mask.data()) != 0)
    return std::thread::hardware_concurrency();
  return CPU_COUNT_S(sizeof(mask), mask.data());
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
