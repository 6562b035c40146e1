// Compiles examples/encoder.onnx, and runs it at two shapes.

#include <tenweld/compiler.hpp>

#include <iostream>

static void encode(const tenweld::Model &model, int64_t batch, int64_t length) {
  int64_t width = model.inputs()[0].dims[2].size;
  std::vector<float> x(batch * length * width);
  for (size_t i = 0; i < x.size(); ++i)
    x[i] = static_cast<float>(i % 7);

  tenweld::Outputs outputs = model.run({{"x", x, {batch, length, width}}});
  std::span<float> y = outputs["y"].elements<float>();
  std::cout << "y: " << y.front() << " ... " << y.back() << "\n";
}

int main(int argc, char **argv) {
  if (argc != 2) {
    std::cerr << "usage: " << argv[0] << " encoder.onnx\n";
    return 2;
  }
  try {
    tenweld::Model model = tenweld::compile(argv[1], {.threads = 2});
    encode(model, 1, 5);
    encode(model, 3, 100);
    std::cout << "compilations: " << tenweld::compilations(model) << "\n";
  } catch (const std::exception &error) {
    std::cerr << error.what() << "\n";
    return 1;
  }
}
