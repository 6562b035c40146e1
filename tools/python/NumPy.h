// NumPy's arrays through its C API, which takes a tenth of the time of Python's protocols.

#pragma once

#include "tools/python/Calls.h"

#include <span>

namespace tw::python::numpy {

/// Call it once, before the others.
void initialize();

/// 0 for a type that the C API lacks. Of NumPy's many types of kind 'V', the package passes only
/// bfloat16.
tw_dtype fromDtype(nb::handle dtype);

/// The view has no name. Its shape is valid until another Python thread runs.
tw_tensor viewOf(nb::handle array);

/// Whether kernels can use `value` as a tensor of type `dtype` just as it is.
bool isPlain(nb::handle value, tw_dtype dtype, bool isWritten);

/// The address of the lowest byte of any array, and of the one after its highest.
nb::tuple boundsOf(nb::handle array);

/// An array over `data`, which keeps `owner` alive.
nb::object wrap(void *data, tw_dtype dtype, std::span<const int64_t> shape, nb::object owner);

} // namespace tw::python::numpy
