// Building a graph.

#include "tools/python/GraphHandles.h"

#include "tools/python/Binding.h"
#include "tools/python/NumPy.h"
#include "tools/python/Tensors.h"

namespace tw::python {
namespace {

using Text = std::string;
using Slides = std::vector<tw_slide>;

template <typename Function, typename... Arguments>
Graph *makeGraph(Function function, Arguments... arguments) {
  return new Graph{decltype(Graph::handle)(callForObject<tw_graph>(function, arguments...))};
}

nb::object print(const Graph &graph) {
  Owned<char, tw_text_free> text(callForObject<char>(tw_graph_print, graph.handle.get()));
  return toText(text.get());
}

template <tw_value *(*At)(tw_graph *, size_t)>
Values portsOf(const Graph &graph) {
  Values ports;
  while (tw_value *port = At(graph.handle.get(), ports.size()))
    ports.push_back({port});
  return ports;
}

nb::object combineDims(const Graph &graph, const char *function, tw_dim lhs, tw_dim rhs) {
  tw_dim result{};
  check(ErrorHandle(tw_graph_combine_dims(graph.handle.get(), function, lhs, rhs, &result)));
  return result.name ? toText(result.name) : nb::cast(result.size);
}

void bindGraphClass(nb::module_ &module) {
  nb::class_<Value>(module, "Value").def("info", [](Value value) {
    return describe(*tw_value_info(value.handle));
  });
  nb::class_<Graph>(module, "Graph")
      .def("print", print)
      .def("inputs", portsOf<tw_graph_input>)
      .def("outputs", portsOf<tw_graph_output>)
      .def("combine_dims", combineDims)
      .def("set_label",
           [](const Graph &graph, const nb::bytes &label) {
             check(ErrorHandle(tw_graph_set_label(graph.handle.get(), label.c_str())));
           })
      .def("add_output", [](const Graph &graph, const char *name, Value value) {
        check(ErrorHandle(tw_graph_add_output(graph.handle.get(), name, value.handle)));
      });
  module.def("create_graph", [] { return makeGraph(tw_graph_create); });
  module.def("read_file",
             [](const nb::bytes &path) { return makeGraph(tw_graph_read_file, path.c_str()); });
  module.def("read_onnx", [](const nb::bytes &bytes) {
    return makeGraph(tw_graph_read_onnx, bytes.data(), bytes.size());
  });
  module.def("read_text", [](const nb::bytes &text) {
    return makeGraph(tw_graph_read_text, text.c_str(), text.size());
  });
}

void bindSources(nb::module_ &module) {
  module.def("dtype_number", numpy::fromDtype);
  defineOp<Graph, Text, tw_dtype, Dims>(module, "input", tw_graph_add_input);
  module.def("constant", [](const Graph &graph, nb::handle array) {
    tw_tensor tensor = numpy::viewOf(array);
    return callOp(tw_graph_constant, graph, &tensor);
  });
  defineOp<Graph, tw_dim>(module, "integer", tw_graph_integer);
  defineOp<Graph, double>(module, "real", tw_graph_real);
  defineOp<Value>(module, "as_number", tw_op_as_number);
  defineOp<Graph, tw_dim, tw_dim, int64_t>(module, "arange", tw_graph_arange);
}

void bindTensorOps(nb::module_ &module) {
  using Bound = std::optional<tw_dim>;
  defineOp<Text, Values>(module, "map", tw_op_map);
  defineOp<Value, tw_dtype>(module, "cast", tw_op_cast);
  defineOp<Text, Value, Integers, bool>(module, "reduce", tw_op_reduce);
  defineOp<Text, Value, int64_t>(module, "scan", tw_op_scan);
  defineOp<Value, int64_t, bool>(module, "argsort", tw_op_argsort);
  defineOp<Value, Value>(module, "matmul", tw_op_matmul);
  defineOp<Text, Values>(module, "einsum", tw_op_einsum);
  defineOp<Value, Dims>(module, "reshape", tw_op_reshape);
  defineOp<Value, Integers>(module, "transpose", tw_op_transpose);
  defineOp<Value, Dims>(module, "broadcast_to", tw_op_broadcast_to);
  defineOp<Values, int64_t>(module, "concatenate", tw_op_concatenate);
  defineOp<Value, Dims, Value>(module, "pad", tw_op_pad);
  defineOp<Value, int64_t, Bound, Bound, int64_t>(module, "slice", tw_op_slice);
  defineOp<Value, Values, int64_t>(module, "take", tw_op_take);
  defineOp<Value, Value, int64_t>(module, "take_along_axis", tw_op_take_along_axis);
  defineOp<Value, Value, Value, int64_t, std::optional<Text>>(module, "put_along_axis",
                                                              tw_op_put_along_axis);
}

void bindLayers(nb::module_ &module) {
  using Maybe = OptionalValue;
  defineOp<Value, Integers>(module, "softmax", tw_op_softmax);
  defineOp<Value, Integers>(module, "log_softmax", tw_op_log_softmax);
  defineOp<Value, Maybe, Maybe, Integers, double>(module, "layer_norm", tw_op_layer_norm);
  defineOp<Value, Maybe, Integers, double>(module, "rms_norm", tw_op_rms_norm);
  defineOp<Value, Maybe, Maybe, int64_t, double>(module, "group_norm", tw_op_group_norm);
  defineOp<Value, Maybe, Maybe, Maybe, Maybe, double>(module, "batch_norm", tw_op_batch_norm);
  defineOp<Value, Value, Value, Maybe, Maybe, bool>(module, "attention", tw_op_attention);

  nb::class_<tw_slide>(module, "Slide").def(nb::init<int64_t, int64_t, int64_t, int64_t>());
  defineOp<Value, Value, Maybe, Slides, int64_t>(module, "conv", tw_op_conv);
  defineOp<Value, Value, Maybe, Slides, int64_t>(module, "conv_transpose", tw_op_conv_transpose);
  module.def("max_pool", [](Value x, const Integers &sizes, const Slides &slides, bool ceilMode) {
    return callOp(tw_op_max_pool, x, sizes.data(), slides, ceilMode);
  });
  module.def("avg_pool", [](Value x, const Integers &sizes, const Slides &slides, bool ceilMode,
                            bool countPadding) {
    return callOp(tw_op_avg_pool, x, sizes.data(), slides, ceilMode, countPadding);
  });
}

} // namespace

void bindGraphs(nb::module_ &module) {
  bindGraphClass(module);
  bindSources(module);
  bindTensorOps(module);
  bindLayers(module);
}

} // namespace tw::python
