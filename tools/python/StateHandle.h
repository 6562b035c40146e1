// A model's state. The model runs it.

#pragma once

#include "tools/python/Calls.h"

namespace tw::python {

struct State {
  /// It comes first, so that it outlives the state.
  nb::object model;
  Owned<tw_state, tw_state_free> handle;
};

} // namespace tw::python
