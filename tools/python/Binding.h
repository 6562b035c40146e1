// The parts of the extension. Each adds its classes and functions to the module.

#pragma once

#include "tools/python/Calls.h"

namespace tw::python {

void bindModels(nb::module_ &module);
void bindStates(nb::module_ &module);
void bindGenerators(nb::module_ &module);
void bindMachine(nb::module_ &module);
void bindGraphs(nb::module_ &module);
void bindTransforms(nb::module_ &module);
void bindBorrowed(nb::module_ &module);

} // namespace tw::python
