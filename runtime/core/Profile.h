// What a profiling run records.

#pragma once

#include "runtime/core/Executable.h"

#include <deque>
#include <span>

namespace tw::rt {

class Profile {
public:
  /// What one of the executable's launches has done so far, in all steps of any loop.
  struct Tally {
    double seconds = 0;
    int64_t flops = 0, bytes = 0;
    bool hasRun = false;
  };

  /// Forgets an earlier try at the call.
  void start(const Executable &executable) { tallies.assign(executable.launches.size(), {}); }

  /// Counts one pass through `span`. The device adds the seconds.
  void count(const Executable &executable, const Span &span, std::span<const int64_t> sizes) {
    for (size_t position = span.launches.begin; position < span.launches.end; ++position) {
      const Launch &launch = executable.launches[position];
      Tally &tally = tallies[position];
      tally.flops += sizes[launch.flops];
      tally.bytes += sizes[launch.bytes];
      tally.hasRun |= !launch.isVariant || sizes[launch.tasks] > 0;
    }
  }

  /// Sets `launches`.
  void finish(const Executable &executable) {
    launches.clear();
    for (size_t position = 0; position < tallies.size(); ++position) {
      const Launch &launch = executable.launches[position];
      auto [seconds, flops, bytes, hasRun] = tallies[position];
      if (!hasRun)
        continue;
      std::vector<const char *> &nodes = nodeLists.emplace_back();
      for (const std::string &node : launch.nodes)
        nodes.push_back(keep(node));
      launches.push_back({keep(launch.kernel), nodes.data(), nodes.size(), seconds, flops, bytes});
    }
  }

  std::vector<Tally> tallies;
  std::vector<tw_launch_info> launches;
  int64_t arenaBytes = 0;

private:
  const char *keep(const std::string &name) { return names.emplace_back(name).c_str(); }

  /// What `launches` point to. A deque never moves its elements.
  std::deque<std::string> names;
  std::deque<std::vector<const char *>> nodeLists;
};

} // namespace tw::rt

struct tw_profile : tw::rt::Profile {};
