// tenweld-many-threads FILE.twm...: eight threads run each model at different shapes while another
// loads, runs and drops it, and all must get the bits that one thread gets. It needs no compiler,
// so that `./dev sanitize` can build it.

#include "tenweld/runtime.hpp"

#include <cstring>
#include <fstream>
#include <future>
#include <iostream>
#include <random>
#include <thread>

using namespace tenweld;

namespace {

constexpr int callers = 8;
constexpr int rounds = 10;

/// Inputs in which every named dimension has one size, and their outputs.
class Case {
public:
  Case(const Model &model, int64_t size) {
    std::mt19937 random(size);
    for (const tw_tensor_info &info : model.inputs()) {
      std::vector<int64_t> shape;
      for (const tw_dim &dim : std::span(info.dims, info.rank))
        shape.push_back(dim.size < 0 ? size : dim.size);
      Tensor &input = tensors.emplace_back(View(info.name, info.dtype, nullptr, shape));
      if (info.dtype == TW_F32)
        for (float &element : input.elements<float>())
          element = std::normal_distribution<float>()(random);
      else
        for (int64_t &element : input.elements<int64_t>())
          element = std::bernoulli_distribution()(random);
      inputs.push_back(input);
    }
    expected = model.run(inputs);
  }

  void verify(const Model &model) const {
    Outputs outputs = model.run(inputs);
    for (const Tensor &each : expected) {
      const Tensor &actual = outputs[each.name()];
      if (actual.shape() != each.shape() ||
          std::memcmp(actual.data(), each.data(), each.bytes()) != 0)
        throw std::runtime_error("output " + each.name() + " differs from that of one thread");
    }
  }

private:
  std::vector<Tensor> tensors;
  std::vector<View> inputs;
  Outputs expected;
};

void loadAndDrop(const char *path, const Case &sample) {
  std::vector<char> bytes(std::filesystem::file_size(path));
  std::ifstream(path, std::ios::binary).read(bytes.data(), std::ssize(bytes));
  for (int round = 0; round < rounds; ++round) {
    sample.verify(load(path, {.threads = 2, .verifyWeights = true}));
    sample.verify(load(std::as_bytes(std::span(bytes)), {.threads = 4, .borrow = round % 2 == 0}));
  }
}

void runTogether(const char *path, const std::vector<Case> &cases) {
  Model shared = load(path, {.threads = 3});
  std::vector<std::future<void>> threads;
  threads.push_back(std::async(std::launch::async, [&] { loadAndDrop(path, cases.back()); }));
  for (int caller = 0; caller < callers; ++caller)
    threads.push_back(std::async(std::launch::async, [&, caller] {
      for (int round = 0; round < rounds; ++round)
        cases[(caller + round) % cases.size()].verify(shared);
    }));
  for (std::future<void> &thread : threads)
    thread.get();
}

void runOnNewThreads(size_t count, HostThreads::Work work) {
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (size_t index = 0; index < count; ++index)
    threads.emplace_back(work, index);
}

} // namespace

int main(int argc, char **argv) try {
  for (const char *path : std::span(argv + 1, argc - 1)) {
    Model alone = load(path, {.threads = 1});
    std::vector<Case> cases;
    cases.reserve(callers);
    for (int64_t caller = 0; caller < callers; ++caller)
      cases.emplace_back(alone, 1 + 4 * caller);
    runTogether(path, cases);
    HostThreads host(runOnNewThreads);
    runTogether(path, cases);
    std::cout << path << ": the same bits\n";
  }
} catch (const std::exception &error) {
  std::cerr << error.what() << "\n";
  return 1;
}
