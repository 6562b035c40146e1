// The answer to a question for the outputs' shapes.

#pragma once

#include "tenweld/runtime.h"

#include <deque>
#include <string>
#include <vector>

namespace tw::rt {

class Shapes {
public:
  void add(tw_tensor output, size_t size) {
    output.name = names.emplace_back(output.name).c_str();
    output.shape = shapes.emplace_back(output.shape, output.shape + output.rank).data();
    outputs.push_back(output);
    bytes.push_back(size);
  }

  std::vector<tw_tensor> outputs;
  std::vector<size_t> bytes;

private:
  /// What `outputs` point to. A deque never moves its elements.
  std::deque<std::string> names;
  std::deque<std::vector<int64_t>> shapes;
};

} // namespace tw::rt
