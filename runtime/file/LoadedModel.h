// A model from a .twm file, with the executables that suit this machine best.

#pragma once

#include "runtime/Model.h"
#include "runtime/file/Reader.h"
#include "runtime/gpu/Router.h"

namespace tw::rt {

class LoadedModel final : public Model {
public:
  /// `options.threads` is at least 1. Errors about the file start with `name`.
  static Failure load(const Mapping &file, std::string_view name, const tw_load_options &options,
                      std::unique_ptr<LoadedModel> &model);

  LoadedModel(Mapping file, const Package &package, size_t threads, std::string deviceName)
      : Model({package.inputs, package.outputs}, threads, std::move(deviceName)),
        file(std::move(file)) {}

  Gpu *gpu() const override { return program->gpu(); }

  const Mapping file;

private:
  Failure dispatch(const Call &call) override { return program->run(call); }

  /// Null unless both the CPU and a GPU are used.
  std::unique_ptr<Router> router;
  ProgramRef program;
};

} // namespace tw::rt
