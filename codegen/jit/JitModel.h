// A model that is compiled in this process: once if it can be, and again for inputs that the first
// executable cannot serve.

#pragma once

#include "codegen/jit/Device.h"
#include "codegen/jit/ExecutableCache.h"
#include "codegen/jit/Source.h"
#include "runtime/Model.h"
#include "runtime/file/Format.h"

namespace tw::jit {

class JitModel final : public rt::Model {
public:
  /// The result depends neither on `source` nor on the files or bytes behind it.
  static Expected<std::unique_ptr<JitModel>> create(const Source &source, Specialization fixed,
                                                    Device device, size_t threads);

  JitModel(rt::Signature signature, Device device, size_t threads)
      : Model(std::move(signature), threads, device.name()), device(std::move(device)) {}

  size_t compilations() const { return numCompilations; }
  rt::Gpu *gpu() const override { return device.usedGpu(); }
  /// What a file needs to stand in for the model, wherever it would not compile again.
  Expected<rt::Package> toPackage() const;

private:
  rt::Failure dispatch(const rt::Call &call) override;
  /// Compiles for what the importer has to know of `inputs`, and with `isConcrete` for all their
  /// shapes, unless another thread just has.
  Expected<rt::ProgramRef> specializeFor(const onnx::Model &model, Inputs inputs, bool isConcrete);
  Expected<rt::ProgramRef> compile(ModuleOp module);

  const Device device;
  /// For all inputs that keep its guards. Null if the graph depends on the inputs.
  rt::ProgramRef general;
  /// What it depends on then, as an error's text.
  std::string dependence;
  ExecutableCache cache;
  std::atomic<size_t> numCompilations = 0;

  /// Kept only if another executable may be needed.
  std::optional<onnx::Model> retained;
  Specialization fixed;
  /// Guards the retained model's blobs. Calls that find their executable never take it.
  std::timed_mutex compiling;
};

} // namespace tw::jit
