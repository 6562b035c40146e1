// A bias, an RMS norm and a SiLU, written out and run as one kernel.

#include <tenweld/graph.hpp>

#include <iostream>

int main() try {
  tenweld::Graph graph;
  tenweld::Value x = graph.input<float>("x", {"rows", 4});
  tenweld::Value bias = graph.input<float>("bias", {4});
  tenweld::Value total = x + bias;
  tenweld::Value normed = total * rsqrt(mean(total * total, -1, tenweld::keepAxes) + 1e-5);
  graph.output("y", silu(normed));
  tenweld::Model model = tenweld::compile(graph);

  std::vector<float> xs = {1, 2, 3, 4, 5, 6, 7, 8};
  std::vector<float> biases = {-1, 0, 1, 2};
  std::vector<tenweld::View> inputs = {{"x", xs, {2, 4}}, {"bias", biases, {4}}};
  tenweld::Outputs outputs = model.run(inputs);
  for (float y : outputs["y"].elements<float>())
    std::cout << y << " ";
  tenweld::Profile profile = model.profile(inputs);
  std::cout << "\nkernels: " << profile.launches().size() << "\n";
} catch (const std::exception &error) {
  std::cerr << error.what() << "\n";
  return 1;
}
