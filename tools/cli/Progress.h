// A line on the terminal that shows long work going on.

#pragma once

#include <string>
#include <thread>

namespace tw::cli {

/// While it lives, standard error shows `activity` and the seconds so far. It leaves nothing
/// behind, and shows nothing if the work is quick or standard error is no terminal.
class Progress {
public:
  explicit Progress(const std::string &activity);

private:
  std::jthread ticker;
};

template <typename Work>
auto withProgress(const std::string &activity, Work work) {
  Progress progress(activity);
  return work();
}

} // namespace tw::cli
