// What a profiling run records.

#pragma once

#include "runtime/core/Executable.h"

#include <deque>
#include <span>

namespace tw::rt {

class Profile {
public:
  /// `seconds` has an entry for each launch: in a loop, the sum over all steps.
  void add(const Executable &executable, std::span<const int64_t> sizes,
           std::span<const double> seconds) {
    for (size_t position = 0; position < seconds.size(); ++position) {
      const Launch &launch = executable.launches[position];
      if (launch.isVariant && sizes[launch.tasks] <= 0)
        continue;
      std::vector<const char *> &nodes = nodeLists.emplace_back();
      for (const std::string &node : launch.nodes)
        nodes.push_back(keep(node));
      launches.push_back({keep(launch.kernel), nodes.data(), nodes.size(), seconds[position],
                          sizes[launch.flops], sizes[launch.bytes]});
    }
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
