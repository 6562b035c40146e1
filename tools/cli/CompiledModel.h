// A compiled model, run through the public C API as any other program would.

#pragma once

#include "codegen/driver/Source.h"
#include "tenweld/compiler.h"
#include "tools/cli/Options.h"

namespace tw::cli {

using NamedTensors = llvm::StringMap<Tensor>;

/// Frees `error`. Null is success.
Error fromApi(tw_error *error);

class Model {
public:
  /// Loads a .twm file, and compiles any other.
  static Expected<Model> open(const Options &options, const Specialization &fixed);
  /// Of a copy of `module`, in which whatever is to be fixed is fixed already.
  static Expected<Model> compile(const Options &options, ModuleOp module);

  SmallVector<tw_tensor_info> inputs() const;
  /// Those that have an initializer, and need not be given.
  SmallVector<tw_tensor_info> optionalInputs() const;
  SmallVector<std::string> outputNames() const;
  size_t threads() const { return tw_model_threads(handle.get()); }

  /// A tensor in `outputs` is written in place if its type and shape fit, and replaced if not.
  /// With a place for a `profile`, the launches are timed, and the caller frees the result.
  Error run(const NamedTensors &inputs, SmallVector<Tensor> &outputs,
            tw_profile **profile = nullptr);

  /// Every run starts from this seed, if there is one. The interpreter's is 0.
  std::optional<uint64_t> seed;

private:
  Model(tw_model *model, std::optional<uint64_t> seed) : seed(seed), handle(model, tw_model_free) {}

  std::unique_ptr<tw_model, decltype(&tw_model_free)> handle;
  /// Only the first time is reported.
  bool hasFallenBack = false;
};

} // namespace tw::cli
