// A model that is compiled in this process: once if it can be, and again for inputs that the first
// executable cannot serve.

#pragma once

#include "codegen/driver/Device.h"
#include "codegen/driver/ExecutableCache.h"
#include "codegen/driver/Source.h"
#include "runtime/core/Model.h"
#include "runtime/file/Format.h"

#include <map>

namespace tw::jit {

class JitModel final : public rt::Model {
  /// What a model has in common with its variants.
  struct Compiler {
    explicit Compiler(Device device) : device(std::move(device)) {}

    const Device device;
    std::atomic<size_t> compilations = 0;
    /// Guards the retained model's blobs. Calls that find their executable never take it.
    std::timed_mutex mutex;
  };

public:
  /// The result depends neither on `source` nor on the files or bytes behind it.
  static Expected<std::unique_ptr<JitModel>> create(const Source &source, Specialization fixed,
                                                    Device device, size_t threads);

  JitModel(rt::Signature signature, rt::Signature optional, std::shared_ptr<Compiler> compiler,
           size_t threads)
      : Model(std::move(signature), threads, compiler->device.name()),
        compiler(std::move(compiler)), optional(std::move(optional)) {}

  size_t compilations() const { return compiler->compilations; }
  /// The inputs that a call may give by name, in place of their initializers.
  std::span<const tw_tensor_info> optionalInputs() const { return optional.inputs(); }
  rt::Gpu *gpu() const override { return compiler->device.usedGpu(); }
  /// What a file needs to stand in for the model, wherever it would not compile again.
  Expected<rt::Package> toPackage() const;

private:
  static Expected<std::unique_ptr<JitModel>> create(const Source &source, Specialization fixed,
                                                    std::shared_ptr<Compiler> compiler,
                                                    size_t threads);

  rt::Failure dispatch(const rt::Call &call) override;
  rt::Failure runUnmatched(std::span<const tw_tensor> inputs, const rt::Request &request,
                           rt::Failure mismatch) override;
  /// Compiles for what the importer has to know of `inputs`, unless another thread just has. With
  /// `Sizing::ByAxis` it gives null in place of a program whose guards these inputs would fail.
  Expected<rt::ProgramRef> specializeFor(const onnx::Model &model, Inputs inputs, Sizing sizing);
  Expected<rt::ProgramRef> compile(ModuleOp module);

  /// For each optional input, whether a call gives it.
  using Choice = std::vector<bool>;
  JitModel *findVariant(const Choice &choice);
  /// Compiles the model that takes these optional inputs too, unless another thread just has.
  Expected<JitModel *> addVariant(const Source &source, const Choice &choice);

  const std::shared_ptr<Compiler> compiler;
  const rt::Signature optional;
  /// For all inputs that keep its guards. Null if the graph depends on the inputs.
  rt::ProgramRef general;
  /// What it depends on then, as an error's text.
  std::string dependence;
  ExecutableCache cache;

  /// An ONNX model, kept only if another executable may be needed.
  std::optional<Source> retained;
  Specialization fixed;

  /// They stay for as long as the model, since their runs may be in flight.
  std::map<Choice, std::unique_ptr<JitModel>> variants;
  rt::ForkSafeMutex variantsMutex;
};

} // namespace tw::jit
