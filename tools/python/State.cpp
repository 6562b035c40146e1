#include "tools/python/StateHandle.h"

#include "tools/python/Binding.h"
#include "tools/python/Outputs.h"

namespace tw::python {
namespace {

State *copy(const State &state) {
  return new State{state.model, Owned<tw_state, tw_state_free>(
                                    callForObject<tw_state>(tw_state_copy, state.handle.get()))};
}

void truncate(State &state, int64_t length) {
  check(ErrorHandle(tw_state_truncate(state.handle.get(), length)));
}

void set(State &state, const nb::str &name, nb::handle value) {
  Tensor tensor(name, value, Tensor::Input);
  check(callReleased([&] { return tw_state_set(state.handle.get(), &tensor.view); }));
}

nb::object get(const State &state, const nb::str &name) {
  const nb::object names[] = {name}; // NOLINT(modernize-avoid-c-arrays): it makes a span.
  Outputs outputs(names, nb::dict());
  const char *text = name.c_str();
  ErrorHandle error = callReleased(
      [&] { return tw_state_get(state.handle.get(), text, Outputs::allocate, &outputs); });
  outputs.explainRefusal(names);
  check(error);
  return outputs.takeResults(names)[name];
}

} // namespace

void bindStates(nb::module_ &module) {
  nb::class_<State>(module, "State")
      .def("reset", [](State &state) { tw_state_reset(state.handle.get()); })
      .def("copy", copy)
      .def("truncate", truncate)
      .def("set", set)
      .def("get", get);
}

} // namespace tw::python
