// A model from a .twm file, with the executables that suit this machine best.

#pragma once

#include "runtime/core/Model.h"
#include "runtime/file/MappedFile.h"
#include "runtime/file/Reader.h"
#include "runtime/gpu/Devices.h"
#include "runtime/gpu/Router.h"

namespace tw::rt {

class LoadedModel final : public Model {
public:
  /// `mapped` is null unless `file` is its bytes. `options.threads` is at least 1. Errors about the
  /// file start with `name`.
  static Failure load(const Mapping &file, std::unique_ptr<MappedFile> mapped,
                      std::string_view name, const tw_load_options &options,
                      std::unique_ptr<LoadedModel> &model);

  LoadedModel(Mapping file, const Package &package, size_t threads, std::string deviceName)
      : Model({package.inputs, package.outputs}, threads, std::move(deviceName)),
        file(std::move(file)) {}

  Gpu *gpu() const override { return program->gpu(); }

  /// The bytes that the model was loaded from, in memory that cannot change.
  Failure contents(Mapping &bytes) const;

private:
  static Failure loadBytes(const Mapping &file, std::string_view name,
                           const tw_load_options &options, std::unique_ptr<LoadedModel> &model);
  static Failure loadPackage(const Mapping &file, const Package &package, std::string_view name,
                             DeviceName device, size_t threads,
                             std::unique_ptr<LoadedModel> &model);

  Failure dispatch(const Call &call) override;
  /// For when the mapped file may have changed: the same model in memory of its own, if the file
  /// still holds it.
  Failure findCopy(const LoadedModel *&found) const;

  const Mapping file;
  /// Of the file's index, which holds the checksums of all the rest.
  uint64_t checksum = 0;
  /// Null if `file` cannot change.
  std::unique_ptr<MappedFile> mapped;
  /// Guards the next two.
  mutable std::mutex copying;
  mutable std::unique_ptr<LoadedModel> copy;
  /// The latest state of the file in which it was found to hold something else.
  mutable std::optional<FileStamp> rejected;

  /// A GPU has its own copy of the weights.
  bool usesCpu = false;
  /// Null unless both the CPU and a GPU are used.
  std::unique_ptr<Router> router;
  ProgramRef program;
};

} // namespace tw::rt
