// A compiled model, run through the public C API as any other program would.

#pragma once

#include "codegen/driver/Source.h"
#include "tenweld/compiler.h"
#include "tools/cli/Options.h"

namespace tw::cli {

using NamedTensors = llvm::StringMap<Tensor>;
using Profile = std::unique_ptr<tw_profile, decltype(&tw_profile_free)>;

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
  Error run(const NamedTensors &inputs, SmallVector<Tensor> &outputs);
  Expected<Profile> profile(const NamedTensors &inputs, SmallVector<Tensor> &outputs);

private:
  explicit Model(tw_model *model) : handle(model, tw_model_free) {}

  static Expected<Model> compileFile(const Options &options, const Specialization &fixed);
  static Expected<Model> load(const Options &options);
  Error call(const NamedTensors &inputs, SmallVector<Tensor> &outputs, tw_profile **profile);

  std::unique_ptr<tw_model, decltype(&tw_model_free)> handle;
  /// Only the first time is reported.
  bool hasFallenBack = false;
};

} // namespace tw::cli
