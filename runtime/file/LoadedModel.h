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
  using Owned = std::unique_ptr<LoadedModel>;

  /// `mapped` is the file that `file` is mapped from, if any. `options.threads` is at least 1.
  /// Errors about the file start with `name`.
  static FailureOr<Owned> load(const Mapping &file, std::unique_ptr<MappedFile> mapped,
                               std::string_view name, const tw_load_options &options);

  LoadedModel(Mapping file, const Package &package, size_t threads, std::string deviceName)
      : Model({package.inputs, package.outputs}, threads, std::move(deviceName)),
        file(std::move(file)) {}

  Gpu *gpu() const override { return program->gpu(); }

  /// The bytes that the model was loaded from, in memory that cannot change.
  FailureOr<Mapping> contents() const;

private:
  static FailureOr<Owned> loadBytes(const Mapping &file, std::string_view name,
                                    const tw_load_options &options);
  Failure loadProgram(const Package &package, std::string_view name, DeviceName device);

  Failure dispatch(const Call &call) override;
  /// Loads the model again into memory of its own, for use once the mapped file may have changed.
  /// Fails if the file no longer holds the same model.
  FailureOr<const LoadedModel *> findCopy() const;

  const Mapping file;
  /// The checksum of the file's index, which holds the checksums of all the rest.
  uint64_t checksum = 0;
  /// Null if `file` cannot change.
  std::unique_ptr<MappedFile> mapped;
  /// Guards the next two.
  mutable std::mutex copying;
  mutable std::unique_ptr<LoadedModel> copy;
  /// The latest state of the file in which it was found to hold something else.
  mutable std::optional<FileStamp> rejected;

  /// If not, calls never read `file`, because a GPU has its own copy of the weights.
  bool usesCpu = false;
  /// Null unless both the CPU and a GPU are used.
  std::unique_ptr<Router> router;
  ProgramRef program;
};

} // namespace tw::rt
