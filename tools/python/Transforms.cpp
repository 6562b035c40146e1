// Gradients, functions of scalars, modules, and the caller's own OpenCL C.

#include "tenweld/elementwise.h"
#include "tenweld/gradient.h"
#include "tenweld/opencl.h"
#include "tools/python/Binding.h"
#include "tools/python/GraphHandles.h"
#include "tools/python/NumPy.h"

namespace tw::python {
namespace {

struct Module {
  Owned<tw_module, tw_module_free> handle;
};

tw_value *const *handlesOf(const Values &values) { return std::get<0>(expand(values)); }

/// The `count` values that `function` stores through its last argument.
template <typename Function, typename... Arguments>
Values callForMany(size_t count, Function function, Arguments... arguments) {
  Values results(count);
  check(ErrorHandle(function(arguments..., reinterpret_cast<tw_value **>(results.data()))));
  return results;
}

template <const char *(*At)(const tw_module *, size_t)>
nb::list namesOf(const Module &module) {
  nb::list names;
  while (const char *name = At(module.handle.get(), names.size()))
    names.append(toText(name));
  return names;
}

/// They point into the module, which they keep alive.
nb::list weightsOf(const Module &module) {
  nb::list weights;
  while (const tw_tensor *weight = tw_module_weight(module.handle.get(), weights.size()))
    weights.append(nb::make_tuple(toText(weight->name),
                                  numpy::wrap(const_cast<void *>(weight->data), weight->dtype,
                                              {weight->shape, weight->rank}, nb::find(module))));
  return weights;
}

void bindModules(nb::module_ &module) {
  nb::class_<Module>(module, "Module")
      .def("inputs", namesOf<tw_module_input_name>)
      .def("outputs", namesOf<tw_module_output_name>)
      .def("weights", weightsOf)
      .def("call",
           [](const Module &self, const std::vector<const char *> &names, const Values &values) {
             return callForMany(namesOf<tw_module_output_name>(self).size(), tw_module_call,
                                self.handle.get(), names.data(), handlesOf(values), values.size());
           });
  module.def("read_module", [](const nb::bytes &data, bool isPath) {
    tw_module *result =
        isPath ? callForObject<tw_module>(tw_module_read_file, data.c_str())
               : callForObject<tw_module>(tw_module_read_onnx, data.data(), data.size());
    return new Module{decltype(Module::handle)(result)};
  });
}

/// The lists of one call have one length.
void bindFunctions(nb::module_ &module) {
  defineOp<Value>(module, "element", tw_op_element);
  defineOp<Value, Value, const char *>(module, "require", tw_op_require);
  module.def("branch", [](Value condition, const Values &ifTrue, const Values &ifFalse) {
    return callForMany(ifTrue.size(), tw_op_if, condition.handle, handlesOf(ifTrue),
                       handlesOf(ifFalse), ifTrue.size());
  });
  module.def("loop", [](const Values &carried, const Values &initial, Value condition,
                        const Values &next) {
    return callForMany(carried.size(), tw_op_while, handlesOf(carried), handlesOf(initial),
                       condition.handle, handlesOf(next), carried.size());
  });
  module.def("elementwise", [](const Values &elements, const Values &operands, Value value) {
    return callOp(tw_op_elementwise, handlesOf(elements), operands, value);
  });
}

/// `arrays` are dense and writable. One without axes passes by value.
void runOpenCl(const char *source, const nb::list &arrays, const char *device,
               const std::optional<std::string> &kernel, const char *buildOptions, size_t workItems,
               size_t groupSize) {
  std::vector<tw_opencl_argument> arguments;
  for (nb::handle array : arrays) {
    tw_tensor tensor = numpy::viewOf(array);
    arguments.push_back({tensor.dtype, const_cast<void *>(tensor.data),
                         nb::cast<size_t>(array.attr("size")), tensor.rank == 0});
  }
  tw_opencl_options options{sizeof(options), device,    kernel ? kernel->c_str() : nullptr,
                            buildOptions,    workItems, groupSize};
  check(callReleased(
      [&] { return tw_run_opencl(source, arguments.data(), arguments.size(), &options); }));
}

} // namespace

void bindTransforms(nb::module_ &module) {
  defineOp<Value>(module, "variable", tw_op_variable);
  defineOp<Value>(module, "stop_gradient", tw_op_stop_gradient);
  module.def("gradients", [](Value output, OptionalValue cotangent, const Values &inputs) {
    return callForMany(inputs.size(), tw_op_gradients, output.handle,
                       cotangent ? cotangent->handle : nullptr, handlesOf(inputs), inputs.size());
  });
  bindModules(module);
  bindFunctions(module);
  module.def("run_opencl", runOpenCl);
}

} // namespace tw::python
