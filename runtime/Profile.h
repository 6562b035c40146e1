// What a profiling run records.

#pragma once

#include "runtime/Executable.h"

#include <deque>

namespace tw::rt {

class Profile {
public:
  void add(const Launch &launch, double seconds, int64_t flops, int64_t bytes) {
    std::vector<const char *> &nodes = nodeLists.emplace_back();
    for (const std::string &node : launch.nodes)
      nodes.push_back(keep(node));
    launches.push_back({keep(launch.kernel), nodes.data(), nodes.size(), seconds, flops, bytes});
  }

  std::vector<tw_launch_info> launches;
  int64_t arenaBytes = 0;

private:
  const char *keep(const std::string &name) { return names.emplace_back(name).c_str(); }

  /// What `launches` point to. A deque never moves its elements.
  std::deque<std::string> names;
  std::deque<std::vector<const char *>> nodeLists;
};

} // namespace tw::rt
