// What a `tw_machine` is.

#pragma once

#include "tenweld/runtime.h"

#include <deque>
#include <string>
#include <vector>

namespace tw::rt {

class Machine {
public:
  /// Opens the GPUs' drivers. `cores` is how many threads the process may run at once.
  explicit Machine(size_t cores);
  Machine(const Machine &) = delete;
  Machine &operator=(const Machine &) = delete;

  tw_cpu_info cpu;
  std::vector<tw_gpu_info> gpus;
  std::vector<tw_missing_api> missing;

private:
  const char *keep(std::string text) { return texts.emplace_back(std::move(text)).c_str(); }

  /// A deque never moves its elements.
  std::deque<std::string> texts;
};

} // namespace tw::rt
