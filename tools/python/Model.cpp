// Making, describing and running a model.

#include "tools/python/Binding.h"
#include "tools/python/Exchange.h"
#include "tools/python/GraphHandles.h"
#include "tools/python/NumPy.h"
#include "tools/python/OpenMp.h"
#include "tools/python/Outputs.h"
#include "tools/python/StateHandle.h"

#include <nanobind/stl/string.h>

#include <bit>
#include <chrono>
#include <thread>

namespace tw::python {
namespace {

nb::tuple describeLaunch(const tw_launch_info &launch) {
  nb::list nodes;
  for (size_t index = 0; index < launch.node_count; ++index)
    nodes.append(toText(launch.nodes[index]));
  return nb::make_tuple(toText(launch.kernel), nb::tuple(nodes), launch.seconds, launch.flops,
                        launch.bytes);
}

/// A run in a stream, and all the memory that it uses. One thread at a time may use it.
class Pending {
public:
  Pending(tw_pending *handle, Inputs inputs, Outputs outputs, nb::dict results)
      : inputs(std::move(inputs)), outputs(std::move(outputs)), produced(std::move(results)),
        handle(handle) {}
  Pending(const Pending &) = delete;
  Pending &operator=(const Pending &) = delete;

  nb::dict results() const { return produced; }
  bool isDone() const { return tw_pending_is_done(handle.get()); }
  void precede(uintptr_t stream) const {
    check(callReleased(
        [&] { return tw_pending_precede(handle.get(), std::bit_cast<void *>(stream)); }));
  }
  /// Python's signal handlers run meanwhile. It spins, as CUDA's own wait does by default.
  void watchUntilDone() const {
    constexpr std::chrono::milliseconds betweenHandlers(50);
    for (bool isOver = isDone(); !isOver;) {
      if (PyErr_CheckSignals() != 0)
        throw nb::python_error();
      callReleased([&] {
        auto end = std::chrono::steady_clock::now() + betweenHandlers;
        for (isOver = isDone(); !isOver && std::chrono::steady_clock::now() < end;
             isOver = isDone())
          std::this_thread::yield();
        return nullptr;
      });
    }
  }
  void wait() {
    check(callReleased([&] { return tw_pending_wait(handle.release()); }));
  }

private:
  static void abandon(tw_pending *pending) { tw_error_free(tw_pending_wait(pending)); }

  Inputs inputs;
  Outputs outputs;
  nb::dict produced;
  /// It comes last, so that it waits before the memory is let go.
  Owned<tw_pending, abandon> handle;
};

class Model {
public:
  explicit Model(tw_model *model) : handle(model) {
    for (auto *inputAt : {tw_model_input, tw_model_optional_input})
      for (size_t index = 0; const tw_tensor_info *info = inputAt(model, index); ++index)
        inputTypes[toText(info->name)] = info->dtype;
    for (size_t index = 0; const tw_tensor_info *info = tw_model_output(model, index); ++index)
      outputTypes[outputNames.emplace_back(toText(info->name))] = info->dtype;
  }

  nb::list inputs() const { return describeAll(tw_model_input); }
  nb::list optionalInputs() const { return describeAll(tw_model_optional_input); }
  nb::list outputs() const { return describeAll(tw_model_output); }
  size_t threads() const { return tw_model_threads(handle.get()); }
  const char *device() const { return tw_model_device(handle.get()); }
  size_t compilations() const { return tw_model_compilations(handle.get()); }

  void save(const nb::bytes &path) const {
    const char *name = path.c_str();
    check(callReleased([&] { return tw_model_save(handle.get(), name); }));
  }

  nb::dict outputShapes(const nb::dict &named) {
    Inputs inputs(named);
    auto *shapes = callForObject<tw_shapes>(tw_model_output_shapes, handle.get(),
                                            inputs.views.data(), inputs.views.size());
    Owned<tw_shapes, tw_shapes_free> owner(shapes);
    nb::dict results;
    for (size_t index = 0; const tw_tensor *output = tw_shapes_output(shapes, index); ++index)
      results[outputNames[index]] = toTuple({output->shape, output->rank});
    return results;
  }

  State *makeState(const nb::dict &named) const {
    std::vector<tw_state_pair> pairs;
    for (auto [input, output] : named)
      pairs.push_back({nb::cast<const char *>(input),
                       output.is_none() ? nullptr : nb::cast<const char *>(output)});
    return new State{nb::find(this),
                     Owned<tw_state, tw_state_free>(callForObject<tw_state>(
                         tw_state_create, handle.get(), pairs.data(), pairs.size()))};
  }

  void setSeed(uint64_t seed) { tw_model_set_seed(handle.get(), seed); }

  void shareThreadsWith(const nb::bytes &library) {
    openMp = OpenMp::usedBy(library.c_str(), threads());
  }

  /// `state` is null for a plain call, here and below.
  nb::dict run(const nb::dict &named, const nb::dict &out, nb::handle isCancelled, State *state) {
    Outputs outputs(outputNames, out);
    return state ? call(tw_state_run, state->handle.get(), Inputs(named), outputs, isCancelled)
                 : call(tw_model_run, handle.get(), Inputs(named), outputs, isCancelled);
  }

  nb::object runIfPlain(nb::handle named, nb::handle out, State *state) {
    if (!arePlain(named, inputTypes, false) || !(out.is_none() || arePlain(out, outputTypes, true)))
      return nb::none();
    return run(nb::borrow<nb::dict>(named), out.is_none() ? nothing : nb::borrow<nb::dict>(out), {},
               state);
  }

  nb::tuple profile(const nb::dict &named, State *state) {
    Outputs outputs(outputNames, nothing);
    tw_profile *profile = nullptr;
    state ? call(tw_state_profile, state->handle.get(), Inputs(named), outputs, {}, &profile)
          : call(tw_model_profile, handle.get(), Inputs(named), outputs, {}, &profile);
    Owned<tw_profile, tw_profile_free> owner(profile);
    nb::list launches;
    for (size_t index = 0; index < tw_profile_launch_count(profile); ++index)
      launches.append(describeLaunch(*tw_profile_launch(profile, index)));
    return nb::make_tuple(launches, tw_profile_arena_bytes(profile));
  }

  Pending *enqueue(const nb::dict &named, const nb::dict &out, uintptr_t stream,
                   nb::handle isCancelled) {
    Inputs inputs(named);
    Outputs outputs(outputNames, out, handle.get());
    tw_pending *pending = nullptr;
    nb::dict results = call(tw_model_enqueue, handle.get(), inputs, outputs, isCancelled,
                            std::bit_cast<void *>(stream), &pending);
    return new Pending(pending, std::move(inputs), std::move(outputs), std::move(results));
  }

  Pending *enqueueIfPlain(nb::handle named, nb::handle out, uintptr_t stream) {
    nb::dict inputs;
    nb::dict outputs;
    if (!exchangeAll(named, inputTypes, stream, false, inputs) ||
        !(out.is_none() || exchangeAll(out, outputTypes, stream, true, outputs)) ||
        (inputs.empty() && outputs.empty()))
      return nullptr;
    return enqueue(inputs, outputs, stream, {});
  }

private:
  /// The type of the tensor that `name` stands for, or 0.
  static tw_dtype typeIn(const nb::dict &types, nb::handle name) {
    nb::handle type =
        PyUnicode_CheckExact(name.ptr()) ? PyDict_GetItem(types.ptr(), name.ptr()) : nullptr;
    return type ? nb::cast<tw_dtype>(type) : 0;
  }

  static bool exchangeAll(nb::handle tensors, const nb::dict &types, uintptr_t stream,
                          bool areWritten, nb::dict &capsules) {
    if (!PyDict_CheckExact(tensors.ptr()))
      return false;
    for (auto [name, value] : nb::borrow<nb::dict>(tensors)) {
      tw_dtype type = typeIn(types, name);
      nb::object capsule =
          type != 0 ? exchangeIfPlain(value, type, stream, areWritten) : nb::object();
      if (!capsule)
        return false;
      capsules[name] = capsule;
    }
    return true;
  }

  static bool arePlain(nb::handle arrays, const nb::dict &types, bool areWritten) {
    if (!PyDict_CheckExact(arrays.ptr()))
      return false;
    // NOLINTNEXTLINE(readability-use-anyofallof): nanobind's iterator is no standard one.
    for (auto [name, value] : nb::borrow<nb::dict>(arrays)) {
      tw_dtype type = typeIn(types, name);
      if (type == 0 || !numpy::isPlain(value, type, areWritten))
        return false;
    }
    return true;
  }

  nb::list describeAll(const tw_tensor_info *(*infoAt)(const tw_model *, size_t)) const {
    nb::list infos;
    for (size_t index = 0; const tw_tensor_info *info = infoAt(handle.get(), index); ++index)
      infos.append(describe(*info));
    return infos;
  }

  /// `function` is `tw_model_run`, or one that takes the `rest` besides.
  template <typename Function, typename... Rest>
  nb::dict call(Function function, auto *runner, const Inputs &inputs, Outputs &outputs,
                nb::handle isCancelled, Rest... rest) {
    ErrorHandle error = callReleased(
        [&] {
          OpenMp::Scope scope(openMp);
          return function(runner, inputs.views.data(), inputs.views.size(), Outputs::allocate,
                          &outputs, rest...);
        },
        isCancelled);
    outputs.explainRefusal(outputNames);
    check(error);
    return outputs.takeResults(outputNames);
  }

  Owned<tw_model, tw_model_free> handle;
  std::vector<nb::object> outputNames;
  nb::dict inputTypes, outputTypes, nothing;
  std::optional<OpenMp> openMp;
};

Model *makeModel(auto function, auto... arguments) {
  return new Model(callForObject<tw_model>(function, arguments...));
}

Model *compile(nb::handle source, bool isPath, const std::string &device, const std::string &arch,
               const std::string &precision, size_t threads, const nb::dict &dims,
               const nb::dict &bind, const nb::list &outputs, bool aheadOfTime) {
  std::vector<tw_fixed_dim> fixed;
  for (auto [name, size] : dims)
    fixed.push_back({nb::cast<const char *>(name), nb::cast<int64_t>(size)});
  Inputs bindings(bind);
  std::vector<const char *> names;
  for (nb::handle name : outputs)
    names.push_back(nb::cast<const char *>(name));
  tw_compile_options options{.struct_size = sizeof(tw_compile_options),
                             .device = device.c_str(),
                             .arch = arch.c_str(),
                             .threads = threads,
                             .dims = fixed.data(),
                             .dim_count = fixed.size(),
                             .bindings = bindings.views.data(),
                             .binding_count = bindings.views.size(),
                             .ahead_of_time = aheadOfTime,
                             .precision = precision.c_str(),
                             .outputs = names.data(),
                             .output_count = names.size()};
  if (nb::isinstance<Graph>(source))
    return makeModel(tw_compile_graph, nb::cast<const Graph &>(source).handle.get(), &options);
  auto data = nb::cast<nb::bytes>(source);
  return isPath ? makeModel(tw_compile_file, data.c_str(), &options)
                : makeModel(tw_compile_onnx, data.data(), data.size(), &options);
}

Model *load(const nb::bytes &source, bool isPath, const std::string &device, size_t threads) {
  tw_load_options options{.struct_size = sizeof(tw_load_options),
                          .device = device.empty() ? nullptr : device.c_str(),
                          .threads = threads};
  return isPath ? makeModel(tw_load_file, source.c_str(), &options)
                : makeModel(tw_load_memory, source.data(), source.size(), &options);
}

} // namespace

void bindModels(nb::module_ &module) {
  nb::class_<Pending>(module, "Pending")
      .def("results", &Pending::results)
      .def("is_done", &Pending::isDone)
      .def("watch_until_done", &Pending::watchUntilDone)
      .def("precede", &Pending::precede)
      .def("wait", &Pending::wait);
  nb::class_<Model>(module, "Model")
      .def("inputs", &Model::inputs)
      .def("optional_inputs", &Model::optionalInputs)
      .def("outputs", &Model::outputs)
      .def("threads", &Model::threads)
      .def("device", &Model::device)
      .def("compilations", &Model::compilations)
      .def("save", &Model::save)
      .def("output_shapes", &Model::outputShapes)
      .def("set_seed", &Model::setSeed)
      .def("share_threads_with", &Model::shareThreadsWith)
      .def("run", &Model::run, nb::arg(), nb::arg(), nb::arg().none(),
           nb::arg().none() = nb::none())
      .def("run_if_plain", &Model::runIfPlain, nb::arg().none(), nb::arg().none(),
           nb::arg().none() = nb::none())
      .def("profile", &Model::profile, nb::arg(), nb::arg().none() = nb::none())
      .def("make_state", &Model::makeState)
      .def("enqueue_if_plain", &Model::enqueueIfPlain, nb::arg().none(), nb::arg().none(),
           nb::arg())
      .def("enqueue", &Model::enqueue, nb::arg(), nb::arg(), nb::arg(), nb::arg().none());
  module.def("compile", compile);
  module.def("load", load);
}

} // namespace tw::python
