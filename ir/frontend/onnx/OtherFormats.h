// Recognises the files that are taken for ONNX models, such as those beside one on a model hub.

#pragma once

#include "llvm/ADT/StringRef.h"

#include <optional>
#include <string>

namespace tw::onnx {

/// What `bytes` are and what to do about it, in words that follow "this is". Nothing if they may be
/// an ONNX model.
std::optional<std::string> describeOtherFormat(llvm::StringRef bytes);

} // namespace tw::onnx
