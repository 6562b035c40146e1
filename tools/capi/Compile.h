// What the C functions that take a model's source have in common.

#pragma once

#include "codegen/driver/Bridge.h"
#include "codegen/driver/Headroom.h"
#include "runtime/core/Model.h"
#include "runtime/support/Arguments.h"
#include "tenweld/compiler.h"

namespace tw::jit {

using OpenSource = llvm::function_ref<Expected<Source>()>;

rt::FailureOr<tw_compile_options> readCompileOptions(const tw_compile_options *given);
Expected<std::unique_ptr<rt::Model>> compileOpened(const Source &source,
                                                   const tw_compile_options &options);

/// These refuse a null pointer.
Expected<Source> openFile(const char *path, ArrayRef<std::string> outputs = {});
Expected<Source> openOnnx(const void *bytes, size_t size, ArrayRef<std::string> outputs = {});

/// The whole of a C function that gives the caller a new object, which `make` returns as an
/// `Expected` of a `unique_ptr`. `name` is what an error calls the object.
template <typename Object, typename Make>
tw_error *createObject(Object **result, const char *name, const Make &make) {
  return atCompilersBoundary([&] {
    TW_RT_TRY(rt::clearResult(result, name));
    auto object = make();
    if (object)
      *result = object->release();
    return toFailure(object.takeError());
  });
}

/// The whole of a `tw_compile_` function whose source is not ONNX. It calls `open` once the options
/// are found to be good.
tw_error *compileSource(OpenSource open, const tw_compile_options *options, tw_model **model);

} // namespace tw::jit
