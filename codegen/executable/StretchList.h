// Cuts an executable into stretches while its sizes, guards and launches are appended.

#pragma once

#include "runtime/core/Executable.h"

namespace tw {

/// The last stretch is open: it takes all that is appended to the executable's lists.
class StretchList {
public:
  /// Opens the first stretch.
  explicit StretchList(rt::Executable &executable) : executable(executable) { open(); }

  /// Ends the open stretch with `jump` to a new one, and gives that one's position.
  uint32_t goOn(rt::Jump jump = {});
  /// Ends the open stretch with these jumps, whose targets `land` sets later. Gives its position.
  uint32_t leave(std::vector<rt::Jump> jumps, rt::SizeRef condition = 0);
  /// Ends the open stretch, and with it the call.
  void finish(std::vector<rt::TensorSpec> outputs);

  /// After `leave` or `finish`, opens a new stretch.
  void open();
  /// Makes the open stretch the target of a jump of the stretch at `from`.
  void land(uint32_t from, size_t jump = 0);

  /// The open stretch, or a new one if that is too late to read or draw at its start.
  rt::Stretch &atStart();

private:
  uint32_t position() const { return executable.stretches.size() - 1; }
  rt::Stretch &close();

  rt::Executable &executable;
};

} // namespace tw
