// The tables in which GGUF's block formats look up their codes.

#pragma once

#include <cstdint>
#include <vector>

namespace tw::onnx {

/// A code stands for a row of `width` elements.
struct Codebook {
  int64_t width;
  std::vector<int8_t> elements;
};

Codebook iq1Codebook();
Codebook iq2xxsCodebook();
Codebook iq2xsCodebook();
Codebook iq2sCodebook();
Codebook iq3xxsCodebook();
Codebook iq3sCodebook();
Codebook iq4Codebook();
/// Twice the value of each 4-bit float.
Codebook fp4Codebook();

} // namespace tw::onnx
