#include "runtime/support/Failure.h"

namespace tw::rt {

Failure failWith(tw_error_kind kind, fmt::string_view format, fmt::format_args args) {
  return std::make_unique<tw_error>(tw_error{kind, fmt::vformat(format, args)});
}

Failure cancelled() { return fail(TW_ERROR_CANCELLED, "the call was cancelled"); }

tw_error *outOfMemory() {
  // The text is short enough to lie inside the string.
  static tw_error error{TW_ERROR_SYSTEM, "out of memory"};
  return &error;
}

} // namespace tw::rt
