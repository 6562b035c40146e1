// A model around one program, for tests that write their executables by hand.

#pragma once

#include "runtime/core/Model.h"

namespace tw::rt {

/// It has no other program to try, so a failed guard is an error.
class PlainModel final : public Model {
public:
  PlainModel(ProgramRef program, size_t threads, std::string deviceName)
      : Model(signatureOf(*program->executable), threads, std::move(deviceName)),
        program(std::move(program)) {}

  Gpu *gpu() const override { return program->gpu(); }

private:
  static TensorInfo::Dim describe(const Executable &executable, SizeRef size) {
    if (size < executable.symbols.size())
      return {.name = executable.symbols[size]};
    const SizeOp &op = executable.sizeOps[size - executable.symbols.size()];
    return {.size = op.kind == SizeOp::Constant ? op.constant : -1};
  }

  static std::vector<TensorInfo> describe(const Executable &executable,
                                          std::span<const TensorSpec> specs) {
    std::vector<TensorInfo> tensors;
    for (const TensorSpec &spec : specs) {
      std::vector<TensorInfo::Dim> dims;
      dims.reserve(spec.dims.size());
      for (SizeRef size : spec.dims)
        dims.push_back(describe(executable, size));
      tensors.push_back({spec.name, spec.dtype, std::move(dims)});
    }
    return tensors;
  }

  static Signature signatureOf(const Executable &executable) {
    return {describe(executable, executable.inputs), describe(executable, executable.outputs)};
  }

  Failure dispatch(const Call &call) override { return program->run(call); }

  ProgramRef program;
};

} // namespace tw::rt
