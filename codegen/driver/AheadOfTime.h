// Compiling for a file. No driver is opened, and the targets need not be this machine's.

#pragma once

#include "codegen/driver/Targets.h"
#include "runtime/core/Model.h"
#include "runtime/file/Format.h"

namespace tw::jit {

/// What a file is to run on.
struct Destination {
  /// The names are as in `tw_compile_options`, and `archs` is a list with commas. OpenCL gets
  /// both of its languages, and "auto" code for every kind of device.
  static Expected<Destination> parse(StringRef device, StringRef archs, StringRef precision);

  /// Leaves `module` as it is.
  Expected<rt::Package> compile(ModuleOp module) const;

  rt::DeviceName device;
  /// GPUs come first, since packing a weight for a CPU may drop its plain bytes.
  SmallVector<Target> targets;
};

/// A package that has no executables yet.
rt::Package packageFor(const rt::Signature &signature, std::string device);

/// A model that can be described and saved, but not run.
class PackagedModel final : public rt::Model {
public:
  PackagedModel(rt::Package package, size_t threads)
      : Model({package.inputs, package.outputs}, threads, package.device),
        package(std::move(package)) {}

  rt::Gpu *gpu() const override { return nullptr; }

  const rt::Package package;

private:
  rt::Failure dispatch(const rt::Call &call) override;
};

} // namespace tw::jit
