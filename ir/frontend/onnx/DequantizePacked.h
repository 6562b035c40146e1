// The operator that decodes GGUF's block formats.

#pragma once

#include "ir/frontend/onnx/Operator.h"

namespace tw::onnx {

Operator dequantizePacked();

} // namespace tw::onnx
