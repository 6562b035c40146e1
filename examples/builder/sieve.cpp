// Keeps the primes of 2 to 1,000,001 and zeroes the rest, by trial division.
//
//   sieve [cpu | cuda | opencl]

#include <tenweld/elementwise.hpp>

#include <iostream>

using tenweld::Value;

static Value keepPrime(const Value &n) {
  Value last = tenweld::whileLoop([&](const Value &d) { return d * d <= n && n % d != 0; },
                                  [](const Value &d) { return d + 1; }, 2);
  return where(last * last > n, n, 0);
}

int main(int argc, char **argv) try {
  tenweld::Graph graph;
  Value kept = elementwise(keepPrime, tenweld::cast<int32_t>(graph.arange(2, 1'000'002)));
  graph.output("primes", kept);
  graph.output("count", sum(kept != 0));

  tenweld::Model model = tenweld::compile(graph, {.device = argc > 1 ? argv[1] : "cpu"});
  std::vector<tenweld::Tensor> outputs = model.run({});
  std::cout << outputs[1].elements<int64_t>()[0] << " primes\n";
} catch (const tenweld::Error &error) {
  std::cerr << error.what() << '\n';
  return 1;
}
