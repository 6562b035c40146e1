// The extension `tenweld._native`: the C API in Python's terms, and nothing else. The package's
// Python code brings its arguments into the forms that `_native.pyi` states.

#include "tools/python/Binding.h"

#include "tools/python/NumPy.h"

NB_MODULE(_native, module) {
  // A model that a daemon thread or a traceback holds at exit is no reason to print.
  nb::set_leak_warnings(false);
  tw::python::numpy::initialize();
  tw::python::initializeCalls();
  tw::python::bindStates(module);
  tw::python::bindModels(module);
  tw::python::bindGenerators(module);
  tw::python::bindMachine(module);
  tw::python::bindGraphs(module);
  tw::python::bindTransforms(module);
  tw::python::bindBorrowed(module);
  module.def("version", tw_version);
}
