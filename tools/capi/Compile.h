// What the C functions that take a model's source have in common.

#pragma once

#include "codegen/driver/Source.h"
#include "tenweld/compiler.h"

namespace tw::jit {

using OpenSource = llvm::function_ref<Expected<std::unique_ptr<Source>>()>;

/// These refuse a null pointer.
Expected<std::unique_ptr<Source>> openFile(const char *path);
Expected<std::unique_ptr<Source>> openOnnx(const void *bytes, size_t size);

/// The whole of a `tw_compile_` function. It calls `open` once the options are found to be good.
tw_error *compileSource(OpenSource open, const tw_compile_options *options, tw_model **model);

} // namespace tw::jit
